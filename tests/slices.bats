# compare --run with real commands that take turns in slices. simulation-gate.bats has the verdicts.
# bats file_tags=not:new-ucx
load helpers
load group
load reports

BENCH='"$UCXTOOL" bench'
export UCXTOOL BUILD

in_slices() { # ROUNDS COMMAND_A COMMAND_B
    steady_times
    ucxtool 0 compare --run --rounds "$@"
    holds '.comparison | .interleaved and .whole_because == null'
}

ran_whole_because() {
    holds ".comparison | (.interleaved | not) and (.whole_because | test(\"$1\"))"
}

# bats test_tags=slow
@test "every mode and test takes turns, behind env and a script, and leaves nothing" {
    mkdir tmp
    printf '#!/bin/sh\necho banner\n"$UCXTOOL" bench "$@"\n' >wrapper
    chmod +x wrapper
    TMPDIR=$PWD/tmp in_slices 2 './wrapper -m all -t all -s 8 --tls tcp' "env A=1 $BENCH -m all -t all -s 8"
    holds '(.results | length) == 18 and all(.results[]; .base.repeats == 2 and .new.repeats == 2
        and .change == 0 and .base.route == "tcp/lo")'
    holds '[.comparison.overall[] | .test, .rows] == ["lat", 6, "bw", 6, "bibw", 6]'
    rmdir tmp
}

# bats test_tags=slow
@test "rows under a load take turns" {
    in_slices 2 "$BENCH --load 1MB/s --wait sleep" "$BENCH --load 1MB/s --wait sleep"
    holds '[.results[].id] == ["tag/lat/host-host/8" + ("/load0", "/load1000000")] and all(.results[]; .new.repeats == 2)'
}

@test "rows of blocks take turns" {
    in_slices 2 "$BENCH -m get,tag --batch 8 -s 1K --scatter" "$BENCH -m get,tag --batch 8 -s 1K --scatter"
    holds '[.results[].id] == [("get", "tag") + "/batch/host-host/1024/b8/scatter"] and all(.results[]; .new.repeats == 2)'
}

# bats test_tags=alone,not:sanitized
@test "one row that is really four times slower fails the gate" {
    local slowed="LD_PRELOAD=\"\$BUILD/tests/slow-row.so\" SLOW_ROW=65536 $BENCH -t lat -s 4K,64K"
    ucxtool 1 compare --run --threshold 50% "SLOW_BY=0 $slowed" "SLOW_BY=3 $slowed"
    fails_with check '^1 row regressed: tag/lat/64 KiB by'
    holds '.comparison.interleaved'
}

# bats test_tags=slow,not:sanitized
@test "the figures are those that a command prints, and a decided row is measured no more" {
    steady_times
    # Row 8 is made steady, and row 64 ever noisier.
    echo 'echo >>runs; jq "(.results[] | select(.size_bytes == 8).repeats[].latency_us.p50) = 1
        | (.results[] | select(.size_bytes == 64).repeats[].latency_us.p50) = pow(9; $1 * ($(wc -l <runs) % 3 - 1))" |
        tee -a printed' >filter
    ucxtool 0 compare --run --rounds 16 --threshold 60% --allow-inconclusive \
        "$BENCH -t lat -s 8,64 | sh filter 0" "$BENCH -t lat -s 8,64 | sh filter 1"
    holds '.comparison.interleaved and .results[0].verdict == "unchanged" and .results[0].base.value == 1'
    holds '.results[1] | .verdict == "inconclusive" and .base.repeats == 16'
    holds '.results[0].base.repeats as $rounds | $rounds == 8
        and ([$printed[].results[] | select(.size_bytes == 8)] | length) == 2 * $rounds' --slurpfile printed printed
    holds '.comparison.advice | test("compare --run --threshold 60% --rounds [0-9]+ .*sh filter 1.$")'
}

@test "rows of one command alone are missing or new, and both commands' warnings are shown" {
    steady_times
    ucxtool 1 compare --run --rounds 2 "$BENCH -t lat -s 8,16" "UCX_RNDV_TRESH=inf $BENCH -t lat -s 8,32"
    fails_with check '1 row is missing: tag/lat/16 B'
    row_holds /32 '.verdict == "new"'
    holds '.comparison.interleaved'
    warns 'command B warns: .*UCX_RNDV_TRESH'
}

@test "one listener admits both commands, and keeps a third waiting" {
    steady_times
    start_listener
    new_report
    background "$UCXTOOL" compare --run --rounds 2 "$BENCH $HOST -t bw -s 64K" \
        "FAULT=pause PAUSE_AT=2 $BENCH $HOST -t bw -s 64K" >"$REPORT" 2>stderr
    local compare=$PID
    eventually test -e paused
    background "$UCXTOOL" bench "$HOST" "${QUICK[@]}" -s 8 >third.json 2>third.err
    eventually grep -q queued third.err
    touch go
    ends_with 0 "$PID"
    ends_with 0 "$compare"
    holds '.comparison | .interleaved and .rounds == 2'
}

# bats test_tags=alone
@test "the command that waits for its turn uses no processor" {
    local runner before
    new_report
    background "$UCXTOOL" compare --run --rounds 1 "echo \$\$ >waiting; exec $BENCH -t bw -s 64K" \
        "LD_PRELOAD=\"\$BUILD/tests/fault.so\" FAULT=pause $BENCH -t bw -s 64K" >"$REPORT" 2>stderr
    eventually test -e paused
    runner=$(runners_of "$(<waiting)")
    before=$(ps -o times= -p "$runner")
    sleep 3 # the time in which it could spin
    (($(ps -o times= -p "$runner") - before <= 1))
    touch go
    ends_with 0 "$PID"
}

# bats test_tags=fabric
@test "commands take turns through ssh, with several pairs, and asleep" {
    steady_times
    start_sshd
    # The total time of several pairs includes the real delay between their starts.
    in_slices 2 --allow-inconclusive "$BENCH --ssh 127.0.0.1 -s 8 -P 2" "$BENCH -s 8 -P 2 --wait sleep"
    holds '[.results[].id] == ["tag/lat/host-host/8/p2", "tag/bw/host-host/8/p2"]'
    eventually has_no_sessions
}

# bats test_tags=fabric
@test "collectives take turns, under a launcher too, and keep their limits" {
    command -v mpirun.openmpi >/dev/null || skip "needs Open MPI"
    needs_namespaces
    local coll='"$UCXTOOL" coll --op all_reduce,broadcast -s 64 --max-latency'
    CLIENT_IN=(unshare --net sh -c 'ip link set lo up && exec "$@"' sh)
    in_slices 2 "$coll 1m --ranks 2" "mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 $coll 1m"
    holds '[.results[] | .test, .new.repeats] == ["coll", 2, "coll", 2]'
    ucxtool 1 compare --run "$coll 1m --ranks 2" "$coll 1ns --ranks 2"
    fails_with check 'command B is of a run that failed: .*above the limit'
}

# bats test_tags=slow
@test "commands that cannot take turns run whole, and the report says why" {
    local quick="$BENCH -t lat -s 8 -r 1 --time 2ms" options=(--rounds 2)
    steady_times
    ucxtool 0 compare --run "${options[@]}" "$quick" "env -u UCXTOOL_TURNS $quick"
    ran_whole_because 'command B is no bench or coll'
    holds '.results[0].base.repeats == 2 and (any(.warnings[]; test("ran whole")) | not)'
    ucxtool 0 compare --run "${options[@]}" --whole "$quick" "$quick"
    ran_whole_because 'whole was given'
    ucxtool 0 compare --run "${options[@]}" "$quick" "$quick -m am | jq '.results[].id |= sub(\"am\"; \"tag\")'"
    ran_whole_because 'no row in common'
    ucxtool 0 compare --run "${options[@]}" "$quick; $quick -t bw" "$quick -t lat,bw"
    ran_whole_because 'command B runs fewer'
    ucxtool 0 compare --run "${options[@]}" --rounds 1 "$quick" "$quick -q & $quick; wait"
    ran_whole_because 'command B runs several'
    TMPDIR=$PWD/nosuch ucxtool 0 compare --run "${options[@]}" "$quick" "$quick"
    warns 'ran whole .*nosuch'
    # Only one of them can have this directory at a time.
    local locked="mkdir lock || exit; $quick; rmdir lock"
    ucxtool 0 compare --run "${options[@]}" "$locked" "$locked"
    warns 'ran whole .*command B could not take turns.*File exists'
}

# bats test_tags=not:sanitized
@test "commands that start a listener on one port, or go on to use its queue, neither mislead nor hang" {
    local options=(--rounds 2) quick='-t lat -s 8 -r 1 --time 2ms'
    steady_times
    start_listener
    local queued="$BENCH $HOST $quick; env -u UCXTOOL_TURNS UCX_RNDV_TRESH=inf $BENCH $HOST $quick -t bw"
    ucxtool 0 compare --run "${options[@]}" "$queued" "$queued"
    holds '.comparison.interleaved and (.results | length) == 2'
    warns 'command A warns: .*UCX_RNDV_TRESH'
    warns 'fewer than 7 rounds'
    kill "$LISTENER"
    wait "$LISTENER" || true
    closed_port
    local serving="rm -f said; \"\$UCXTOOL\" listen --bind 127.0.0.1 -p $PORT >said 2>&1 &
        timeout $DEADLINE sh -c 'until [ -s said ]; do sleep 0.01; done'; $BENCH $HOST $quick"
    ucxtool 0 compare --run "${options[@]}" "$serving" "$serving"
    ran_whole_because 'command B starts a listener on a port that is in use'
}

# bats test_tags=slow
@test "a file that the first command to start writes for both is noticed" {
    local first="mkdir lock && echo \$NS >ns; STEADY_NS=\$(cat ns) $BENCH -t lat -s 8; rm -rf lock"
    steady_times
    ucxtool 1 compare --run "NS=1000000; $first" "NS=2000000; $first"
    ran_whole_because 'one command changes what the other measures'
    row_holds /8 '.verdict == "regressed" and .change == 1'
}

@test "a command of another release runs whole" {
    local quick="$BENCH -t lat -s 8 -r 1 --time 2ms"
    cat >offer.py <<'END'
import os, socket
if "UCXTOOL_TURNS" in os.environ:
    with socket.socket(socket.AF_UNIX) as compare:
        compare.connect(os.environ["UCXTOOL_TURNS"])
        frame = b'{"type":"offer","protocol":1}'
        compare.sendall(b"UCXT" + len(frame).to_bytes(4, "big") + frame)
        compare.recv(1)
END
    steady_times
    ucxtool 0 compare --run --rounds 2 "$quick" "'$PYTHON' offer.py; env -u UCXTOOL_TURNS $quick"
    ran_whole_because 'command B runs another release'
}

@test "a failure in slices is never cured by running whole" {
    ucxtool 1 compare --run "$BENCH -t bw -s 64K" \
        "[ -e once ] && export LD_PRELOAD=\"\$BUILD/tests/fault.so\" FAULT=flip; touch once; $BENCH -t bw -s 64K"
    fails_with check 'command B is of a run that failed: .*differs.*round 2'
    holds '.comparison.interleaved and .comparison.rounds == 1'
}

@test "a signal ends both commands" {
    mkdir tmp
    new_report
    trace_events
    TMPDIR=$PWD/tmp background "$UCXTOOL" compare --run "echo \$\$ >a; exec $BENCH -s 8 --time 1h" \
        "echo \$\$ >b; exec $BENCH -s 8" >"$REPORT" 2>stderr
    eventually has_event sliced '' 2
    kill -TERM "$PID"
    ends_with 143 "$PID"
    eventually are_gone "$(<a)" "$(<b)"
    rmdir tmp
}

# bats test_tags=alone,not:sanitized
@test "slices do not live off a shaper's bucket, and a command that shapes the link is noticed" {
    two_hosts
    export UCX_NET_DEVICES=lo
    local shape='tc qdisc replace dev lo root tbf burst 256kb latency 50ms rate' bench="$BENCH --tls tcp -t bw -s 16K -w 4"
    # shellcheck disable=SC2086
    "${CLIENT_IN[@]}" $shape 200mbit
    ucxtool 0 compare --run --rounds 1 --allow-inconclusive "$bench" "$bench"
    # A slice that fits in the bucket would read more than ten times the rate.
    holds '.comparison.interleaved and (.results[0] | [.base.value, .new.value] | all(. < 2 * 25e6))'
    ucxtool 1 compare --run --threshold 30% "$shape 200mbit && $bench" "$shape 50mbit && $bench"
    ran_whole_because 'one command changes what the other measures'
    fails_with check '1 row regressed'
}
