# Nothing that a server writes, and nothing that a stranger sends, stops it serving.
# bats file_tags=not:new-ucx,not:sanitized
load transfer

# Makes a FIFO that is full, and that nobody reads until drain() is called.
full_pipe() { # NAME
    mkfifo "$1"
    exec 5<>"$1"
    run ! dd if=<(yes '') of="$1" oflag=nonblock bs=4K status=none
}

drain() { # NAME FILE
    background cat "$1" >"$2"
}

start_with_output() { # STDOUT STDERR COMMAND [OPTION...]
    rm -f port
    background "${LISTENER_IN[@]}" "$UCXTOOL" "${@:3}" --bind 127.0.0.1 -p 0 --port-file port >"$1" 2>"$2"
    LISTENER=$PID
    eventually test -e port
    PORT=$(<port)
    HOST=127.0.0.1:$PORT
}

as_peer() {
    "$PYTHON" "$ROOT/tests/tools/peer.py" "$@" "$PORT"
}

@test "a listener and a recv serve while nobody reads their stderr" {
    echo data >file
    mkdir served
    full_pipe stuck
    start_with_output /dev/null stuck listen --dir served --no-auth --max-clients 2
    as_peer strangers
    ucxtool 4 get "$HOST" missing -o copy --no-auth
    ucxtool 0 send "$HOST" file --no-auth --ucx LOG_LEVEL=debug
    cmp file served/file
    eventually is_idle
    kill "$LISTENER"
    ends_with 0 "$LISTENER"

    start_with_output /dev/null stuck recv -o copy
    as_peer strangers
    ucxtool 0 send "$HOST" file
    ends_with 0 "$LISTENER"
    cmp file copy
}

@test "refusals past a rate are counted, and not logged" {
    start_listener
    as_peer strangers
    kill "$LISTENER"
    ends_with 0 "$LISTENER"
    (($(wc -l <listener.err) < 100))
    (($(awk '/refused 127/ { n++ } /more connections/ { n += $3 } END { print n }' listener.err) == 1000))
}

@test "reports that nobody reads wait, are then dropped and counted, and flow again" {
    local dropped
    full_pipe stuck
    start_with_output stuck listener.err listen --max-clients 2
    for _ in {1..6}; do
        as_peer large-report
    done
    ucxtool 0 info "$HOST"
    grep -q 'reports are being dropped: its reader is not keeping up' listener.err
    drain stuck log
    eventually grep -q '"command":"info"' log
    ucxtool 0 info "$HOST"
    kill "$LISTENER"
    ends_with 0 "$LISTENER"
    dropped=$(grep -oP 'in all, \K\d+(?= reports were dropped)' listener.err)
    eventually has_reports $((8 - dropped))
    REPORT=log holds "any(.[].warnings[]; . == \"reports that were dropped just before this one: $dropped\")" --slurp
}

has_reports() {
    (($(grep -c '^{' log) == $1))
}

@test "a full disk, a limit on file size and a closed pipe lose only reports, which are counted" {
    local row
    mkfifo closed
    background sh -c ': <closed'
    for row in '/dev/full:No space left' 'closed:Broken pipe' 'log:File too large'; do
        [[ $row != log:* ]] || LISTENER_IN=(prlimit --fsize=600:unlimited)
        start_with_output "${row%:*}" listener.err listen
        as_peer large-report
        as_peer large-report
        kill "$LISTENER"
        ends_with 0 "$LISTENER"
        grep -q "in all, 2 reports were dropped and not written to stdout: ${row#*:}" listener.err
    done
}

@test "reports that are still waiting at SIGTERM are counted" {
    full_pipe stuck
    start_with_output stuck listener.err listen
    ucxtool 0 info "$HOST"
    kill "$LISTENER"
    ends_with 0 "$LISTENER"
    grep -q 'in all, 1 report was dropped' listener.err
}

@test "a host that floods the listener does not push out a slow client of another" {
    start_listener
    run -0 as_peer flooded
    [[ $output == welcome ]]
}

@test "a list of files that is longer than its sender said is refused, and the limit is named" {
    mkdir tree
    touch tree/{1..400}
    serve_dir --no-auth
    background "$PYTHON" "$ROOT/tests/tools/peer.py" understate "$PORT" >relay
    eventually test -s relay
    ucxtool 4 send "127.0.0.1:$(<relay)" tree --no-auth
    fails_with refused 'the list of files is over the limit of 15099 B'
    eventually has_no_partial
}
