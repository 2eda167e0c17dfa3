# stream: both ways, half-close, and input that is idle.
load transfer

@test "large inputs cross both ways at once, even through one pipe" {
    random_file left 9M
    random_file right 7M
    start_server stream --listen <right >got-left
    piped 0 stream "$HOST" <left >got-right
    server_ends 0
    cmp left got-left
    cmp right got-right
    holds '.results[0] | .checksum == null and .size_bytes == 16777216
        and [.directions[].checksum] == [$left, $right]' \
        --arg left "$(digest_of left)" --arg right "$(digest_of right)"

    mkfifo forth back
    cat <forth >back 3>&- &
    local filter=$!
    start_server stream --listen >forth <back
    piped 0 stream "$HOST" --tls tcp <left >echoed
    cmp left echoed
    server_ends 0
    ends_with 0 "$filter"
}

@test "the end of one input reaches the other side while the answer is still to come" {
    mkfifo forth back
    sort -rn <forth >back 3>&- &
    local filter=$!
    start_server stream --listen >forth <back
    seq 100000 | piped 0 stream "$HOST" | cmp - <(seq 100000 -1 1)
    server_ends 0
    ends_with 0 "$filter"
}

@test "a dialogue gets each answer before it asks again" {
    local turn answer
    mkfifo forth back ask hear
    (while read -r turn; do echo "re: $turn"; done) <forth >back 3>&- &
    local filter=$!
    start_server stream --listen >forth <back
    "$UCXTOOL" stream "$HOST" <ask >hear 2>stderr 3>&- &
    local client=$!
    exec 5>ask 6<hear
    for turn in {1..50}; do
        echo "$turn" >&5
        read -r -t "$DEADLINE" answer <&6
        [[ $answer == "re: $turn" ]]
    done
    exec 5>&-
    ends_with 0 "$client"
    server_ends 0
    ends_with 0 "$filter"
}

@test "a reader that is stuck one way does not hold up the other" {
    random_file file 20M
    mkfifo stuck
    exec 5<>stuck
    start_server stream --listen <file >stuck
    start_client stream "$HOST" <file >copy
    eventually cmp -s file copy
    head -c 20M <&5 | cmp - file
    ends_with 0 "$CLIENT"
    server_ends 0
}

@test "a terminal that only receives needs no Ctrl-D" {
    command -v script >/dev/null || skip "needs script(1)"
    random_file file 1M
    mkfifo keyboard
    exec 5<>keyboard
    background script -qec "$(printf %q "$UCXTOOL") stream -l --bind 127.0.0.1 -p 0 --port-file port >copy" \
        /dev/null <keyboard >screen
    eventually test -e port
    piped 0 stream "127.0.0.1:$(<port)" <file
    ends_with 0 "$PID"
    cmp file copy
}

@test "a listener and a stream each say when the other is wanted" {
    start_listener
    piped 4 stream "$HOST" </dev/null
    fails_with refused 'stream --listen'
    start_server stream --listen </dev/null
    ucxtool 4 send "$HOST" </dev/null
    piped 0 stream "$HOST" </dev/null
    server_ends 0
}
