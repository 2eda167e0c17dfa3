# am, and a listener's handlers.
load transfer

@test "a handler gets the payload and the header, and its stdout is the reply" {
    random_file file 5M
    FROM_OWNER=yes start_listener --handler 'upper=tr a-z A-Z' --handler 'sum=xxhsum -H2' \
        --handler 'header=printf %s "$UCXTOOL_HEADER"' --handler 'cat=cat' --handler 'env=env'
    [[ $(piped 0 am "$HOST" upper --data hello) == HELLO ]]
    piped 0 am "$HOST" sum file >reply
    [[ xxh128:$(<reply) == "$(digest_of file)  stdin" ]]
    piped 0 am "$HOST" cat file --tls tcp >copy
    cmp file copy
    holds '.results[0] | .iterations == 1 and .size_bytes == 5242880'
    [[ $(piped 0 am "$HOST" header file --header $'a\nb\xff') == $'a\nb\xff' ]]
    [[ $(piped 0 am "$HOST" header --data '' --header "$(printf '%8000s' .)" | wc -c) == 8000 ]]
    run -2 "$UCXTOOL" am "$HOST" header --header "$(printf '%8001s' .)"
    piped 0 am "$HOST" env --data '' --ucx MAX_RNDV_RAILS=1 >variables
    grep -qx FROM_OWNER=yes variables
    grep -qx UCXTOOL_HEADER= variables
    run ! grep -E 'UCXTOOL_KEY|RNDV' variables
}

# bats test_tags=not:new-ucx
@test "the client's text never becomes a command" {
    local text='$(touch ran); `touch ran`"; touch ran #'
    start_listener --handler 'show=echo "$UCXTOOL_HEADER"; cat'
    [[ $(piped 0 am "$HOST" show --header "$text" --data "$text") == "$text"$'\n'"$text" ]]
    piped 4 am "$HOST" "show; $text" --data ''
    fails_with refused 'no handler .*has: echo, show'
    [[ ! -e ran ]]
}

# bats test_tags=not:new-ucx
@test "a handler that fails gives status 4, with its exit code and its stderr" {
    start_listener --handler 'fail=echo so far; seq 100000 >&2; echo the cause >&2; exit 7' \
        --handler 'die=kill -SEGV $$' --handler 'typo=no-such-program'
    piped 4 am "$HOST" fail --data x >reply
    fails_with refused "handler 'fail' exited with status 7.*100000 the cause$"
    [[ $(<reply) == 'so far' ]]
    piped 4 am "$HOST" die </dev/zero
    fails_with refused 'signal 11'
    piped 4 am "$HOST" typo --data x
    fails_with refused 'status 127.*not found'
}

@test "--lines sends each line as a message, with the replies in order" {
    start_listener --handler 'count=wc -c' --handler 'stop=read -r n; echo "$n" >>seen; echo "$n"; [ "$n" != 20 ]'
    { seq 20000; head -c 2M /dev/zero | tr '\0' x; printf '\n\nlast'; } >lines
    piped 0 am "$HOST" echo lines --lines >replies
    cmp lines replies
    holds '.results[0] | .iterations == 20003 and .latency_us.p50 > 0'
    [[ $(tail -n 4 lines | piped 0 am "$HOST" count --lines | xargs) == '6 2097153 1 4' ]]
    [[ -z $(piped 0 am "$HOST" count --lines </dev/null) ]]
    piped 4 am "$HOST" stop lines --lines >replies
    seq 20 | cmp - replies
    cmp seen replies
}

@test "--lines answers a line before the next is written" {
    local answer
    start_listener --handler 'upper=tr a-z A-Z'
    mkfifo ask hear
    "$UCXTOOL" am "$HOST" upper --lines <ask >hear 2>stderr 3>&- &
    local client=$!
    exec 5>ask 6<hear
    echo one >&5
    read -r -t "$DEADLINE" answer <&6
    [[ $answer == ONE ]]
    exec 5>&-
    ends_with 0 "$client"
}

# bats test_tags=not:new-ucx
@test "--handler-timeout ends a handler and what it started" {
    local handler
    own_clock
    start_listener --handler-timeout 10 --handler 'hang=sleep 300 & echo $! >pid; wait' \
        --handler 'leave=sleep 300 & echo $! >pid' --handler 'flood=sleep 300 & echo $! >pid; yes'
    for handler in hang leave flood; do
        rm -f pid
        start_client am "$HOST" "$handler" --data x --timeout 10m >/dev/null
        eventually test -s pid
        in_a_hurry ends_with 4 "$CLIENT"
        fails_with refused 'killed after 10.0 s.*--handler-timeout'
        eventually are_gone "$(<pid)"
    done
}

# bats test_tags=not:new-ucx
@test "the time in which a handler waits for the client does not count" {
    own_clock
    start_listener --handler-timeout 10 --handler 'cat=cat'
    random_file file 30M
    mkfifo input output
    exec 5<>output
    start_client am "$HOST" cat --timeout 10m <>input >output
    head -c 1M file >input
    head -c 1M <&5 >copy
    pass_time 12
    background sh -c 'tail -c 29M file >input'
    head -c 1M <&5 >>copy
    pass_time 12
    head -c 28M <&5 >>copy
    cmp file copy
}

@test "a handler may take longer than --timeout" {
    own_clock
    mkfifo gate
    start_listener --timeout 10 --handler 'slow=touch started; cat gate; wc -c'
    start_client am "$HOST" slow --timeout 10 < <(head -c 30M /dev/zero) >reply
    eventually test -e started
    pass_time 12
    : >gate
    ends_with 0 "$CLIENT"
    [[ $(<reply) == 31457280 ]]
}

@test "a handler never sees the end of a payload that is cut off or damaged" {
    head -c 12M /dev/zero | tr '\0' A >file
    serve_dir --handler 'echo=echo $$ >pid; cat >/dev/null; touch acted'
    start_paused am file
    eventually test -s pid
    kill -KILL "$CLIENT"
    eventually is_idle
    are_gone "$(<pid)"
    with_fault flip-payload
    piped 5 am "$SERVED" echo file
    eventually is_idle
    [[ ! -e acted ]]
    printf '%s\n' "$(head -c 5000 file)" second >lines
    piped 5 am "$SERVED" echo lines --lines
    eventually is_idle
    [[ ! -e acted ]]
}

# bats test_tags=not:new-ucx
@test "a killed listener takes all of a handler with it, but not what an earlier one left running" {
    random_file file 12M
    serve_dir --handler 'echo=(sh -c "echo \$\$ >pid; exec cat" >/dev/null; touch acted); true' \
        --handler 'start=(timeout 300 sh -c "until [ -e killed ]; do sleep 0.02; done"; touch later) >/dev/null 2>&1 &'
    piped 0 am "$SERVED" start --data ''
    start_paused am file
    eventually test -s pid
    kill -KILL "$LISTENER"
    eventually are_gone "$(<pid)"
    touch killed
    eventually test -e later
    [[ ! -e acted ]]
}
