# bench over time. simulation-bench.bats has stalls and their limits.
load helpers

# Starts an endless bench, and waits for its first interval, which only a terminal is shown.
# Sets $CLIENT, and $TERMINAL, which ends with the client's status.
start_intervals() {
    command -v script >/dev/null || skip "needs script(1)"
    new_report
    : >stderr
    background script -qefc "exec $(printf '%q ' "$UCXTOOL" bench "$@" --duration 1h --interval 20ms) >$REPORT" \
        /dev/null </dev/null >stderr
    TERMINAL=$PID
    eventually grep -Eq '[0-9.]+ - +[0-9.]+ s .*B/s' stderr
    CLIENT=$(pgrep -P "$TERMINAL")
}

@test "the intervals follow each other, and their bytes add up to the total" {
    ucxtool 0 bench --duration 600ms --interval 100ms
    holds '[.results[] | [.test, .size_bytes]] == [["bw", 1048576]] and .plan.duration_s == 0.6'
    holds '.results[0] | (.intervals | length > 0)
        and (([.intervals[] | .seconds * .bandwidth_bytes_per_s] | add) / (.bandwidth_bytes_per_s * .seconds) - 1 | fabs < 1e-4)
        and all(.intervals | [.[:-1], .[1:]] | transpose[]; .[0].start_s + .[0].seconds <= .[1].start_s + 1e-5)'
    "$UCXTOOL" report "$REPORT" >text
    grep -q '^tag/bw/1 MiB' <(grep -A 1 -E '^row +intervals +best +median +worst' text)
    "$UCXTOOL" report "$REPORT" --format html >page.html
    grep -q '<figcaption>tag/bw/1 MiB' page.html
}

@test "every mode and test runs for a duration" {
    ucxtool 0 bench --duration 400ms --interval 20ms --mode all --test all --sizes 8
    holds '(.results | length == 18) and all(.results[]; .intervals | length > 0)'
    holds 'all(.results[] | select(.test == "lat"); any(.intervals[]; .latency_us | .p50 > 0 and .p50 <= .p99))'
}

@test "--max-p99 and --max-stall are limits" {
    ucxtool 0 bench --duration 100ms -t lat -s 8 --max-p99 1h --max-stall 1h
    holds '[.results[0].limits[] | [.option, .met]] | sort == [["max-p99", true], ["max-stall", true]]'
    ucxtool 1 bench "${QUICK[@]}" -t lat -s 8,1K --max-p99 1ns@1K
    fails_with check '1 KiB has a p99 .* above the limit'
}

@test "a signal, or a peer that dies, leaves the intervals so far" {
    start_intervals
    kill -TERM "$CLIENT"
    ends_with 143 "$TERMINAL"
    holds '.error.kind == "interrupted" and (.results[0].intervals | length > 0)'
    start_listener
    start_intervals "$HOST"
    kill -KILL "$LISTENER"
    ends_with 3 "$TERMINAL"
    holds '.results[0].intervals | length > 0'
}

@test "options that do not go with a duration are refused" {
    run -2 "$UCXTOOL" bench --interval 1s
    [[ $output == *--duration* ]]
    run -2 "$UCXTOOL" bench --duration 1s --iters 5
    [[ $output == *--iters* ]]
    run -2 "$UCXTOOL" bench --duration 0
}
