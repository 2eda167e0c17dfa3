# Signals, and ends that die, stop or hang.
load transfer

# The process that attends to the listener's one client.
supervisor() {
    pgrep -P "$LISTENER"
}

is_stopped() { # PID
    read_stat "$1" && [[ ${STAT[0]} == T ]]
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
        background "${CLIENT_IN[@]}" "$UCXTOOL" bench -t lat -s 256:8K --time 1ms -r 100 >"$REPORT" 2>stderr
        CLIENT=$PID
        eventually test -e paused
        mapfile -t family < <(descendants "$CLIENT")
        kill "-${signal%:*}" "$CLIENT"
        ends_with "${signal#*:}" "$CLIENT"
        fails_with interrupted "SIG${signal%:*}"
        holds '[.results[].size_bytes] == [256, 512]'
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

# bats test_tags=not:new-ucx
@test "a repeat that was paused is measured again" {
    local row=(bench -t lat -s 1K -n 20 --warmup 0 -r 1) usual
    with_fault trace
    ucxtool 0 "${row[@]}"
    usual=$(wc -l <calls)
    rm calls
    CLIENT_IN=(setsid)
    with_fault trace,pause
    start_bench "${row[@]:1}"
    eventually test -e paused
    kill -STOP -- "-$CLIENT"
    kill -CONT -- "-$CLIENT"
    touch go
    ends_with 0 "$CLIENT"
    has_lines $((usual + 2 * 20)) calls
    holds '.results[0].iterations == 20'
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

@test "a killed peer is noticed in every mode, without waiting for the timeout" {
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

@test "a stopped peer times out, and the listener then frees its turn" {
    own_clock
    start_listener --timeout 20
    start_bench "$HOST" "${ENDLESS[@]}" -m put --timeout 10
    kill -STOP "$(supervisor)"
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'silent for 10.0 s'
    in_a_hurry eventually is_idle
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -s 8
}

@test "a stopped measuring process is a stall" {
    own_clock
    start_listener
    start_bench "$HOST" "${ENDLESS[@]}" --timeout 10
    kill -STOP "$(runners_of "$(supervisor)")"
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'no progress for 10.0 s'
    holds '.error.side == "peer"'

    start_bench "$HOST" "${ENDLESS[@]}" --timeout 10
    kill -STOP "$(runners_of "$CLIENT")"
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'a worker process on this end is stopped'
    holds '.error.side == "local"'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "every loop of a runner shows its progress" {
    local mode test
    own_clock
    for mode in tag put get; do
        for test in lat bw; do
            start_bench -m "$mode" -t "$test" -s 8 -n 1000000000 --warmup 0 -r 1 --timeout 10
            pass_time 12
            kill "$CLIENT"
            ends_with 143 "$CLIENT"
        done
    done
}

@test "a hang or an abort inside UCX ends in a message" {
    own_clock
    with_fault hang
    AFTER=hang in_a_hurry ucxtool 3 bench --timeout 10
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
    ucxtool 3 bench "$HOST" --json --timeout 300ms
    fails_with peer "127.0.0.1:$PORT within 300 ms: Connection refused"
    holds '.results == []'
}

# bats test_tags=not:new-ucx
@test "a listener that accepts and says nothing times out" {
    start_listener
    kill -STOP "$LISTENER"
    own_clock
    AFTER=dial in_a_hurry ucxtool 3 info "$HOST" --timeout 10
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
    eventually is_stopped "$PID"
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
