load transfer

served() {
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -s 8 "$@"
}

# bats test_tags=slow
@test "a listener with no options measures every mode, over both transports" {
    start_listener
    measures_everything '/memory$' "$HOST"
    measures_everything '^tcp/lo$' 127.0.0.1 -p "$PORT" --tls tcp -P 2
}

# bats test_tags=not:new-ucx
@test "it prints one report a line, with the client's rows" {
    start_listener
    ucxtool 0 info "$HOST"
    served
    has_lines 2 "$LOG"
    holds '[$log[] | .ok, .client.command] == [true, "info", true, "bench"]
        and $log[1].results == .results and $log[1].hosts == .hosts' --slurpfile log "$LOG"
}

@test "it is reached by name and over IPv6" {
    start_listener
    ucxtool 0 info "localhost:$PORT"
    grep -q '^0*1 ' /proc/net/if_inet6 || skip_even_in_ci "lo has no IPv6 address"
    BIND=::1 start_listener
    served --tls tcp
}

# bats test_tags=not:new-ucx
@test "a client that starts first retries until the listener is there" {
    closed_port
    trace_events
    new_report
    background "$UCXTOOL" bench "$HOST" "${QUICK[@]}" -s 8 >"$REPORT" 2>stderr
    CLIENT=$PID
    await_retries "$CLIENT"
    start_listener --port "$PORT"
    ends_with 0 "$CLIENT"
}

# bats test_tags=not:new-ucx
@test "--once serves one client who has the key, and ends as that session did" {
    start_listener --once
    UCXTOOL_KEY=other ucxtool 4 info "$HOST"
    served
    ends_with 0 "$LISTENER"
    start_listener --once
    start_bench "$HOST" "${ENDLESS[@]}"
    rm "$REPORT"
    kill -KILL "$CLIENT"
    ends_with 3 "$LISTENER"
}

@test "SIGINT and SIGTERM end it with status 0, and its client is told" {
    local signal
    for signal in INT TERM; do
        start_listener
        start_bench "$HOST" "${ENDLESS[@]}" --timeout 10m
        kill "-$signal" "$LISTENER"
        ends_with 0 "$LISTENER"
        ends_with 3 "$CLIENT"
        fails_with peer interrupted
    done
}

# bats test_tags=not:new-ucx
@test "a port that is taken gives status 6, a report and no port file" {
    start_listener
    ucxtool 6 listen --bind 127.0.0.1 -p "$PORT" --port-file second
    fails_with system 'already in use'
    [[ ! -e second ]]
}

# bats test_tags=not:new-ucx
@test "while idle it waits with no deadline, and keeps nothing of past clients" {
    local descriptors
    trace_events
    start_listener
    eventually has_event idle "$LISTENER"
    descriptors=$(find "/proc/$LISTENER/fd" | wc -l)
    : >"$EVENTS"
    served
    eventually is_at_rest "$descriptors"
}

is_at_rest() { # DESCRIPTORS
    has_event idle "$LISTENER" && [[ -z $(descendants "$LISTENER") && $(find "/proc/$LISTENER/fd" | wc -l) == "$1" ]]
}

@test "measurements queue and say so, for longer than the timeout, while info does not wait" {
    local first waiting
    own_clock
    start_listener --timeout 10
    start_bench "$HOST" "${ENDLESS[@]}"
    first=$CLIENT
    ucxtool 0 info "$HOST"
    new_report
    background "$UCXTOOL" bench "$HOST" "${QUICK[@]}" -s 8 --timeout 10 >"$REPORT" 2>waiting.err
    waiting=$PID
    eventually grep -q queued waiting.err
    pass_time 12
    run -1 runners_of "$waiting"
    kill "$first"
    ends_with 143 "$first"
    ends_with 0 "$waiting"
    holds '.queued_seconds >= 12 and any(.warnings[]; test("queued"))'
}

# bats test_tags=not:new-ucx
@test "clients that come all at once are all served" {
    local clients=() pid
    start_listener
    for _ in {1..8}; do
        new_report
        background "$UCXTOOL" bench "$HOST" "${QUICK[@]}" -s 8,64K >"$REPORT" 2>stderr
        clients+=("$PID")
    done
    for pid in "${clients[@]}"; do
        ends_with 0 "$pid"
    done
    has_lines 8 "$LOG"
}

# bats test_tags=not:new-ucx
@test "a client past --max-clients is refused at once" {
    start_listener --max-clients 1
    start_bench "$HOST" "${ENDLESS[@]}"
    rm "$REPORT"
    ucxtool 4 info "$HOST" --timeout 10m
    fails_with refused 'max-clients'
}

@test "a killed or stopped client does not block the next" {
    local signal tls
    own_clock
    start_listener --timeout 1h
    # A death must show by itself, and not by a timeout.
    for signal in KILL:1h STOP:10; do
        for tls in shm tcp; do
            start_bench "$HOST" "${ENDLESS[@]}" --tls "$tls" -m get --timeout "${signal#*:}"
            rm "$REPORT"
            kill "-${signal%:*}" "$CLIENT"
            in_a_hurry eventually is_idle
            served
            kill -KILL "$CLIENT" 2>/dev/null || true
        done
    done
    REPORT=$LOG holds '[.[].error.kind] == [range(4) | "peer", null]' --slurp
}

@test "a stalled client with a long timeout of its own does not block the next" {
    own_clock
    start_listener --timeout 10
    start_bench "$HOST" "${ENDLESS[@]}" --timeout 1h
    kill -STOP "$(runners_of "$CLIENT")"
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'no progress'
    served
}

# bats test_tags=not:new-ucx
@test "strangers that talk nonsense or say nothing do not harm it" {
    local bytes
    own_clock
    start_listener --timeout 10
    for bytes in '' 'GET / HTTP/1.0\r\n\r\n' 'UCXT\xff\xff\xff\xff' 'UCXT\0\0\0\2{}' 'UCXT\0\0\1\0{'; do
        exec 9<>"/dev/tcp/127.0.0.1/$PORT"
        # In one write, since the listener may hang up after the first.
        printf '%b' "$bytes" >nonsense
        cat nonsense >&9
        # The listener hangs up, at the latest after its timeout.
        in_a_hurry run timeout "$DEADLINE" cat <&9
        ((status != 124))
        exec 9>&-
    done
    served
    has_lines 1 "$LOG"
}

@test "a client with the key that talks nonsense is told so, and does not harm it" {
    local act
    start_listener
    for act in no-request:unexpected unknown-frame:unexpected no-such-runner:'no worker process' \
        too-many-runners:limit out-of-turn:'out of turn' unknown-mode:smoke not-an-address:address \
        mistyped:"'count' of the 'start'" \
        preload:LD_PRELOAD; do
        run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" "${act%%:*}" "$PORT"
        echo "$act: $output"
        [[ $output == *"${act#*:}"* ]]
    done
    served
}

# bats test_tags=not:new-ucx
@test "it takes no setting that names a file or a module" {
    local setting
    start_listener
    for setting in LOG_FILE=log MODULE_DIR=. MODULES=all POSIX_DIR=x MEMTRACK_DEST=file:x \
        GDB_COMMAND=x PLUGIN_PATH=x HANDLE_ERRORS=debug NEW_THING=/x; do
        ucxtool 4 bench "$HOST" --ucx "$setting"
        fails_with refused "UCX_${setting%%=*}"
    done
}

@test "its log tells a fault of its own end as its own" {
    start_listener
    ucxtool 2 bench "$HOST" --peer-device nosuch0
    eventually has_lines 1 "$LOG"
    REPORT=$LOG holds '.error | .side == "local" and (.message | test("this end has no usable"))'
}

@test "its own settings apply to its end alone, and a client overrides them" {
    needs_two_cpus
    start_listener --ucx RNDV_THRESH=2K --cpu "$CPU_B"
    served
    holds "[.hosts[].ucx_config.UCX_RNDV_THRESH] == [null, \"2K\"] and .hosts[1].affinity == \"$CPU_B\""
    served --ucx RNDV_THRESH=4K
    holds '[.hosts[].ucx_config.UCX_RNDV_THRESH] == ["4K", "4K"]'
}

@test "a client with the key that stays silent, or only sends heartbeats, is dropped" {
    local act
    own_clock
    start_listener
    for act in silence:silent heartbeats-only:'no progress'; do
        : >"$EVENTS"
        AFTER=accepted in_a_hurry run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" "${act%%:*}" "$PORT"
        [[ $output == *"${act#*:}"* ]]
    done
}
