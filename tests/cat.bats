# cat: against itself, against UCX's own example, and against a double of UCXX.
load helpers

# Starts `cat --listen`, and sets $SERVER and $HOST.
start_cat() {
    rm -f port
    background "$UCXTOOL" cat --listen -p 0 --port-file port "$@" 2>server.err
    SERVER=$PID
    eventually test -e port
    HOST=127.0.0.1:$(<port)
}

start_double() { # HELLO MODE [USER_TAG]
    rm -f port
    background "$BUILD/tests/ucxx-double" listen "$1" "$2" 0 "${@:3}" >double.out
    SERVER=$PID
    eventually test -e port
    HOST=127.0.0.1:$(<port)
}

cat_gives() { # STATUS ARGUMENT...
    local actual=0
    new_report
    rm "$REPORT"
    timeout -k 5 "$DEADLINE" "$UCXTOOL" cat --report "$REPORT" "${@:2}" 2>stderr || actual=$?
    exited_with "$actual" "$@" >&2
}

# The same with a timeout, which passes once it is connected.
cat_times_out() { # ARGUMENT...
    own_clock
    : >"$EVENTS"
    AFTER=cat_move in_a_hurry cat_gives 3 "$@" --timeout 10
}

# Makes a named pipe that never ends.
open_pipe() {
    local held
    mkfifo "$1"
    # shellcheck disable=SC2034
    exec {held}<>"$1"
}

@test "data crosses both ways in each mode, in messages of any size" {
    random_bytes 5000000 >left
    random_bytes 3000000 >right
    for mode in stream tag am; do
        for size in 1000 1000000; do
            start_cat -m "$mode" --message-size "$size" --replies $((5000000 / size)) <right >got-left
            cat_gives 0 "$HOST" -m "$mode" --message-size "$size" --replies $((3000000 / size)) <left >got-right
            ends_with 0 "$SERVER"
            cmp left got-left
            cmp right got-right
            holds '.connection | .sent_messages * $size == 5000000 and .received_bytes == 3000000' --argjson size "$size"
        done
    done
}

@test "with no count of replies, the end that sends closes, whichever end that is" {
    seq 1000 >lines
    start_cat </dev/null >got
    [[ $(ss -Hltn "sport = ${HOST#*:}") == *' 127.0.0.1:'* ]]
    cat_gives 0 "${HOST%:*}" "${HOST#*:}" <lines
    ends_with 0 "$SERVER"
    cmp lines got

    printf 'no newline' >>lines
    start_cat -m tag --lines <lines
    cat_gives 0 "ucx://$HOST" -m tag </dev/null >got
    ends_with 0 "$SERVER"
    cmp lines got
    holds '.connection.received_messages == 1001'
}

@test "a tag that does not match is named and fails, and so does a reply that never comes" {
    start_cat -m tag --tag 0x10/0xf0 </dev/null >got
    echo first | cat_gives 0 "$HOST" -m tag --tag 0x1f --replies 0
    ends_with 0 "$SERVER"
    [[ $(<got) == first ]]

    start_cat -m tag --tag 1 </dev/null >got
    cat_gives 3 "$HOST" -m tag --tag 2 --replies 1 <<<second
    fails_with peer 'did not reply'
    ends_with 3 "$SERVER"
    [[ ! -s got ]]
    grep -q 'ignored, the last with the tag 0x2' server.err

    open_pipe silent
    start_cat <silent >got
    cat_times_out "$HOST" --replies 1 <<<third
    fails_with peer 'timed out.*did not reply'
}

@test "an early reply does not cut piped input, and an active message that nothing takes is named" {
    start_cat <<<early >got
    # shellcheck disable=SC2094
    (echo one; eventually test -s reply; echo two) | cat_gives 0 "$HOST" --replies 1 >reply
    ends_with 0 "$SERVER"
    [[ $(<got) == $'one\ntwo' ]]

    start_cat </dev/null
    cat_gives 0 "$HOST" -m am --am-id 3 --replies 0 <<<lost
    ends_with 3 "$SERVER"
    grep -q '1 active message was ignored; check -m' server.err
}

@test "messages of another kind or id fail both ends" {
    local listener client message
    while IFS='|' read -r listener client message; do
        read -ra listener <<<"$listener"
        read -ra client <<<"$client"
        start_cat "${listener[@]}" </dev/null >got
        cat_gives 3 "$HOST" "${client[@]}" <<<lost
        ends_with 3 "$SERVER"
        grep -q "$message" server.err
    done <<'END'
-m stream|-m tag|1 tagged message was ignored
-m tag|-m stream|by stream, which was ignored
-m am|-m am --am-id 1000|1 active message was ignored
-m am --am-id 7|-m am --am-id 65535|1 active message was ignored
END
}

@test "a reply is awaited through its pauses, and one that outlasts the timeout fails" {
    # The pause is the input under test: it is longer than any that cat takes for an end.
    own_clock
    # shellcheck disable=SC2094
    start_cat < <(echo one; eventually test -s request; pass_time 3; echo two) >request
    cat_gives 0 "$HOST" <<<request >got
    ends_with 0 "$SERVER"
    [[ $(<got) == $'one\ntwo' ]]

    open_pipe reply
    echo one >reply
    start_cat <reply >request
    cat_times_out "$HOST" <<<request >got
    fails_with peer 'did not close.*--replies'
    ends_with 3 "$SERVER"
}

@test "with --replies, further messages are printed, and input that stays open fails" {
    random_bytes 5000000 >reply
    start_cat <reply
    cat_gives 0 "$HOST" --replies 1 </dev/null >got
    ends_with 0 "$SERVER"
    cmp reply got

    seq 3 >reply
    start_cat -m tag --lines <reply
    cat_gives 0 "$HOST" -m tag --replies 1 </dev/null >got
    ends_with 0 "$SERVER"
    cmp reply got

    open_pipe input
    start_cat -m tag <<<answer
    cat_times_out "$HOST" -m tag --replies 1 <input >got
    fails_with peer 'the input did not end'
}

@test "a cat that dies between messages, or cannot write them, fails its peer" {
    open_pipe input
    echo first >input
    start_cat </dev/null >got
    background "$UCXTOOL" cat "$HOST" <input
    eventually grep -q first got
    # The client has answered the listener's first note by the time that it sends more.
    echo second >input
    eventually grep -q second got
    kill -KILL "$(runners_of "$PID")"
    ends_with 3 "$SERVER"
    grep -q 'died before it had sent all of its input' server.err

    start_cat </dev/null >/dev/full
    cat_gives 3 "$HOST" <<<lost
    ends_with 6 "$SERVER"
}

@test "input from a terminal ends with the input of the other cat" {
    command -v script >/dev/null || skip "needs script(1)"
    open_pipe keyboard
    start_cat <<<hello
    timeout -k 5 "$DEADLINE" script -qec "$(printf '%q ' "$UCXTOOL" cat "$HOST")" /dev/null <keyboard >screen
    ends_with 0 "$SERVER"
    grep -q hello screen
}

@test "neither end keeps a port open once it is connected" {
    open_pipe left
    open_pipe right
    start_cat <left >got-right
    background "$UCXTOOL" cat "$HOST" <right >got-left
    echo ready | tee left >right
    eventually test -s got-left -a -s got-right
    ss -Hltnp >ports
    run -1 grep -E "pid=($(runners_of "$SERVER")|$(runners_of "$PID"))," ports
}

@test "a peer that dies or stops gives status 3" {
    local client
    own_clock
    # A death must show by itself, and not by a timeout.
    for signal in KILL:1h STOP:10; do
        start_cat </dev/null >/dev/null
        background "$UCXTOOL" cat "$HOST" --timeout "${signal#*:}" </dev/zero 2>stderr
        client=$PID
        eventually has_event cat_move "$client"
        kill -s "${signal%:*}" "$(runners_of "$SERVER")"
        in_a_hurry ends_with 3 "$client"
        kill -KILL "$SERVER" 2>/dev/null || true
        wait "$SERVER" || true
    done
}

# bats test_tags=not:sanitized
@test "a slow reader holds the sender back, and a message that is too large is refused" {
    mkfifo slow
    for mode in stream tag am; do
        # Reads this small are far slower than the sender.
        background bash -c 'exec <slow; dd bs=256 count=100K iflag=fullblock status=none >/dev/null
            grep VmHWM "/proc/$(<runner)/status" >peak; wc -c >count'
        start_cat -m "$mode" </dev/null >slow
        runners_of "$SERVER" >runner
        head -c 200000000 /dev/zero | cat_gives 0 "$HOST" -m "$mode" --message-size 4K --replies 0
        ends_with 0 "$SERVER"
        eventually grep -qx $((200000000 - (25 << 20))) count
        echo "$mode: $(<peak)"
        (($(tr -dc 0-9 <peak) < 60000))
        rm count
    done
    run -2 "$UCXTOOL" cat "$HOST" --message-size 257M
    [[ $output == *'256 MiB'* ]]
}

@test "it talks to UCX's own example, in both roles and all three modes" {
    local example=$BUILD/tests/ucp_client_server replies=0
    [[ -x $example ]] || skip_even_in_ci "this UCX has not installed ucp_client_server.c"
    # The server of UCX 1.13 does not reply.
    [[ $("$UCXTOOL" --version) == *'UCX 1.13'* ]] || replies=1
    for mode in stream tag am; do
        closed_port
        background stdbuf -oL "$example" -l 127.0.0.1 -p "$PORT" -c "$mode" >example.out
        eventually is_listening "$PORT"
        cat_gives 0 "127.0.0.1:$PORT" -m "$mode" --replies "$replies" < <(printf 'from ucxtool...\0') >got
        eventually grep -q 'from ucxtool' example.out
        (($(wc -c <got) == 16 * replies))
        if ((replies == 0)); then
            warns 'a server on a newer UCX may exit'
        else
            # This server waits for the close, so only --replies can tell that it has said all.
            cat_times_out "127.0.0.1:$PORT" -m "$mode" < <(printf 'from ucxtool...\0') >got
        fi
        end_process "$PID"

        head -c $((16 * replies)) /dev/zero >reply
        start_cat -m "$mode" <reply >got
        timeout "$DEADLINE" "$example" -a 127.0.0.1 -p "${HOST#*:}" -c "$mode" >example.out
        ends_with 0 "$SERVER"
        [[ $(head -c 15 got) == ABCDEFGHIJKLMNO ]]
    done
}

@test "the ucxx dialect speaks both hellos in both roles, and takes multi-buffer messages" {
    local tag
    echo plain >expected
    seq -w 150 >>expected
    for hello in short long; do
        tag=()
        [[ $hello == short ]] || tag=(7)
        start_double "$hello" tag "${tag[@]}"
        cat_gives 0 "$HOST" --dialect ucxx "${tag[@]/#/--tag=}" --replies 2 <<<question >got
        ends_with 0 "$SERVER"
        cmp expected got
        [[ $(<double.out) == question ]]
        holds '.connection | .hello == $hello and .received_messages == 2' --arg hello "$hello"

        start_cat --dialect ucxx "${tag[@]/#/--tag=}" <<<answer >got
        [[ $("$BUILD/tests/ucxx-double" connect "$hello" tag "${HOST#*:}" "${tag[@]}") == answer ]]
        ends_with 0 "$SERVER"
        cmp expected got
    done
    start_double short am
    cat_gives 0 "$HOST" --dialect ucxx -m am --replies 1 <<<question >got
    ends_with 0 "$SERVER"
    [[ $(<got) == plain && $(<double.out) == question ]]

    # This looks like the header of a multi-buffer message, which a cat never sends.
    (printf '\0\1'; head -c 1207 /dev/zero) >header
    start_cat --dialect ucxx <header >got-left
    cat_gives 0 "$HOST" --dialect ucxx <header >got-right
    ends_with 0 "$SERVER"
    cmp header got-left
    cmp header got-right

    start_cat </dev/null
    cat_gives 3 "$HOST" --dialect ucxx </dev/null
    fails_with peer 'sent no hello'
}

@test "a probe reports the time, the dialect and the transports, or why it failed" {
    start_cat --dialect ucxx </dev/null
    ucxtool 0 cat --probe "$HOST"
    holds '.connection | .dialect == "ucxx" and .transports == ["tcp/lo"] and .connect_seconds > 0'
    start_cat </dev/null
    [[ $("$UCXTOOL" cat --probe "$HOST" --format text) == *'dialect: raw'* ]]

    closed_port
    ucxtool 3 cat --probe "$HOST"
    fails_with peer 'nothing listens there'
}

# The probe waits only a moment for a greeting.
# bats test_tags=alone
@test "a probe knows ucxtool's own listener" {
    start_listener
    ucxtool 3 cat --probe "$HOST" --timeout 1s
    fails_with peer "ucxtool's own listener"
}

@test "another command that reaches a ucp_listener points to the probe" {
    start_cat </dev/null
    ucxtool 3 bench "$HOST" --timeout 500ms
    fails_with peer 'cat --probe'
}

@test "options that do not fit together are refused" {
    local words
    while IFS='|' read -r line message; do
        read -ra words <<<"$line"
        run -2 "$UCXTOOL" cat "${words[@]}"
        [[ $output == *"$message"* ]]
    done <<'END'
127.0.0.1|give HOST:PORT
--listen|give -p PORT
--listen -p 1 127.0.0.1|--bind
127.0.0.1:1 --tag 1|needs -m tag
127.0.0.1:1 -m put|not stream, tag or am
127.0.0.1:1 --lines --message-size 1|together
127.0.0.1:1 --dialect ucxx -m stream|only for its hello
127.0.0.1:1 --dialect ucxx --tag 1/1|no mask
127.0.0.1:1 --key-file key|cat has no key
127.0.0.1:1 --no-auth|cat has no key
END
    run -0 "$UCXTOOL" cat --help
    [[ $output == *--timeout* && $output != *--key-file* && $output != *--no-auth* ]]
}
