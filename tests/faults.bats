# Signals, and ends that die, stop or hang.
load helpers

# The process that attends to the listener's one client.
supervisor() {
    pgrep -P "$LISTENER"
}

has_segment_of() { # PID
    "${INSIDE[@]}" awk -v "maker=$1" '$5 == maker { found = 1 } END { exit !found }' /proc/sysvipc/shm
}

@test "SIGINT, SIGTERM and SIGHUP leave a report of the rows so far, and no process" {
    local signal family
    # It pauses at the first message of 1 KiB, when the smaller sizes have their rows.
    CLIENT_IN=(env --default-signal=HUP PAUSE_AT=1)
    with_fault pause
    for signal in INT:130 TERM:143 HUP:129; do
        rm -f paused go
        new_report
        background "${CLIENT_IN[@]}" "$UCXTOOL" bench -t lat -s 256:8K --time 100ms -r 100 >"$REPORT" 2>stderr
        CLIENT=$PID
        eventually test -e paused
        mapfile -t family < <(descendants "$CLIENT")
        touch go
        kill "-${signal%:*}" "$CLIENT"
        ends_with "${signal#*:}" "$CLIENT"
        fails_with interrupted "SIG${signal%:*}"
        holds '.results | length > 0 and all(.verified)'
        eventually are_gone "${family[@]}"
    done
}

@test "Ctrl-C, which reaches every process, is an interruption and no lost peer" {
    CLIENT_IN=(setsid)
    start_bench "${ENDLESS[@]}" --tls tcp
    kill -INT -- "-$CLIENT"
    ends_with 130 "$CLIENT"
    fails_with interrupted SIGINT
}

# bats test_tags=alone,not:new-ucx
@test "a repeat that was paused, for longer than the timeout, is measured again" {
    CLIENT_IN=(setsid)
    start_bench -t lat -s 8 --time 1s -r 1 --timeout 2
    eventually is_measuring "$CLIENT" 50
    kill -STOP -- "-$CLIENT"
    sleep 3 # It outlasts the timeout.
    kill -CONT -- "-$CLIENT"
    ends_with 0 "$CLIENT"
    holds '.results[0].latency_us.max < 1e6'
}

@test "a killed client leaves no process behind" {
    local family
    start_bench "${ENDLESS[@]}" -P 2
    rm "$REPORT"
    mapfile -t family < <(descendants "$CLIENT")
    ((${#family[@]} == 5))
    kill -KILL "$CLIENT"
    eventually are_gone "${family[@]}"
}

@test "a killed peer is noticed in every mode, long before the timeout" {
    local tls mode
    start_listener
    for tls in shm tcp; do
        for mode in tag stream am put get atomic; do
            start_bench "$HOST" "${ENDLESS[@]}" --tls "$tls" -m "$mode" --timeout 10m
            kill -KILL "$(supervisor)"
            ends_with 3 "$CLIENT"
            holds '.error.kind == "peer"'
        done
    done
}

@test "a killed measuring process is named with its end" {
    local tls
    start_listener
    for tls in shm tcp; do
        start_bench "$HOST" "${ENDLESS[@]}" --tls "$tls" -m get --timeout 10m
        kill -KILL "$(runners_of "$(supervisor)")"
        ends_with 3 "$CLIENT"
        fails_with peer 'signal 9'

        start_bench "$HOST" "${ENDLESS[@]}" --tls "$tls" -m get --timeout 10m
        kill -KILL "$(runners_of "$CLIENT")"
        ends_with 6 "$CLIENT"
        fails_with system 'signal 9'
        holds '.error.side == "local"'
    done
}

@test "a killed listener takes its processes along, and its client exits 3" {
    local family
    start_listener
    start_bench "$HOST" "${ENDLESS[@]}" --timeout 10m
    mapfile -t family < <(descendants "$LISTENER")
    kill -KILL "$LISTENER"
    ends_with 3 "$CLIENT"
    eventually are_gone "${family[@]}"
}

# bats test_tags=timed
@test "a stopped peer times out, and the listener then frees its turn" {
    start_listener --timeout 2
    start_bench "$HOST" "${ENDLESS[@]}" -m put --timeout 1
    kill -STOP "$(supervisor)"
    ends_with 3 "$CLIENT"
    fails_with peer 'silent for 1.00 s'
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -s 8
}

# bats test_tags=timed
@test "a stopped measuring process is a stall" {
    start_listener
    start_bench "$HOST" "${ENDLESS[@]}" --timeout 1
    kill -STOP "$(runners_of "$(supervisor)")"
    ends_with 3 "$CLIENT"
    fails_with peer 'no progress for 1.00 s'
    holds '.error.side == "peer"'

    start_bench "$HOST" "${ENDLESS[@]}" --timeout 1
    kill -STOP "$(runners_of "$CLIENT")"
    ends_with 3 "$CLIENT"
    fails_with peer 'a worker process on this end is stopped'
    holds '.error.side == "local"'
}

# bats test_tags=timed,not:sanitized
@test "a row that lasts longer than the timeout is no stall" {
    ucxtool 0 bench -m tag,put,get -t lat,bw -s 8 --time 1.5s -r 1 --timeout 1
}

# bats test_tags=timed
@test "a hang or an abort inside UCX ends in a message" {
    with_fault hang
    ucxtool 3 bench --timeout 1
    fails_with peer 'no progress.*tag lat at 8 B'
    with_fault abort
    ulimit -c 0
    ucxtool 6 bench
    fails_with system 'signal 6'
    has_lines 1 stderr
}

# bats test_tags=not:new-ucx
@test "a closed port gives status 3 after the timeout" {
    closed_port
    ucxtool 3 bench "$HOST" --json --timeout 1
    fails_with peer "127.0.0.1:$PORT within 1.00 s: Connection refused"
    holds '.results == []'
}

# bats test_tags=not:new-ucx
@test "a listener that accepts and says nothing times out" {
    start_listener
    kill -STOP "$LISTENER"
    ucxtool 3 info "$HOST" --timeout 500ms
    fails_with peer 'said nothing'
}

@test "a process that is killed as UCX makes a segment leaves none behind" {
    local kind inside
    own_shared_memory
    inside=("${CLIENT_IN[@]}")
    for kind in posix sysv; do
        CLIENT_IN=("${inside[@]}")
        with_fault "die-in-$kind"
        start_listener --once
        ucxtool 6 bench "$HOST" --tls "$kind"
        fails_with system 'signal 9'
        ends_with 3 "$LISTENER"
        eventually has_no_strays
    done
}

@test "the segment of a killed process is removed even if nothing has reaped that process" {
    local runner
    own_shared_memory
    start_listener
    # The client's runner stops in shmget(), and the stopped client cannot reap it.
    background "${CLIENT_IN[@]}" env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=stop-in-sysv \
        "$UCXTOOL" bench "$HOST" --tls sysv -q
    eventually pgrep -P "$PID" --runstates T
    runner=$(pgrep -P "$PID" --runstates T)
    kill -STOP "$PID"
    eventually grep -q '^State:.T' "/proc/$PID/status"
    has_segment_of "$runner"
    ucxtool 0 info
    has_segment_of "$runner"
    kill -KILL "$runner"
    eventually are_gone "$runner"
    ucxtool 0 info
    [[ -e /proc/$runner ]]
    run -1 has_segment_of "$runner"
}

@test "the segments of other programs are left alone" {
    own_shared_memory
    "${INSIDE[@]}" ipcmk -M 4096
    "${INSIDE[@]}" "$PYTHON" -c 'import ctypes; ctypes.CDLL(None).shmget(0, 4096, 0o600)'
    ucxtool 0 bench "${QUICK[@]}" -s 8
    [[ $(strays | wc -l) == 2 ]]
}

@test "POSIX segments keep their names where UCX is told to share them so" {
    ucxtool 0 bench "${QUICK[@]}" -m tag,put -s 8 --tls posix --ucx POSIX_USE_PROC_LINK=n
}
