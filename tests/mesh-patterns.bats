# The patterns of mesh other than all pairs. A figure is held only to a bound that a shaper enforces.
load helpers
load fabric

LOAD=(-s 16K -w 4 --time 700ms --wait sleep)
# In bytes a second: the bottleneck of 40 Mbit/s, less the headers, and 3% for a message at each end.
BOTTLENECK_BOUND=$((SOUND * 125000 * 1448 * 103 / 1514 / 100))

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "an incast adds up to no more than the receiver's link, and gives each sender's share" {
    shaped_nodes 4
    limit_port port02 "$SOUND"
    shape 3 4
    on_nodes 0 mesh --pattern incast --root 2 "${LOAD[@]}"
    holds '[.results[] | [.from, .to]] == [[0, 2], [1, 2], [3, 2]] and .load.pattern == "incast"'
    holds ".load.bandwidth_bytes_per_s | . < $BOTTLENECK_BOUND and . > $BOTTLENECK_BOUND / 2"
    holds '([.results[].share] | add - 1 | fabs < 1e-5) and .results[2].share < 0.2
        and ([.results[].bandwidth_bytes_per_s] | add) / .load.bandwidth_bytes_per_s > 0.9999'
    "$UCXTOOL" report "$REPORT" >text
    grep -Eq '^incast: [0-9.]+ MB/s \([0-9.]+ Mb/s\) in all$' text
    grep -Eq '^rank 3 \(node3\) +rank 2 \(node2\) +[0-9.]+ kB/s +[0-9.]+% +tcp/rail0$' text
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "a bisection adds up to no more than the link between the halves" {
    shaped_nodes 6
    behind_uplink "$SOUND" 3 4 5
    on_nodes 0 mesh --pattern bisection "${LOAD[@]}"
    holds '[.results[] | [.from, .to]] == [[0, 3], [1, 4], [2, 5]] and .congestion.groups == [[0, 1, 2], [3, 4, 5]]'
    holds ".load.bandwidth_bytes_per_s | . < $BOTTLENECK_BOUND and . > $BOTTLENECK_BOUND / 2"
}

# bats test_tags=timed,not:new-ucx
@test "an incast goes on without a sender that cannot reach the receiver" {
    shaped_nodes 4
    firewall "${NODE[1]}" 'ip saddr 10.0.0.4 drop'
    on_nodes 1 mesh --pattern incast --root 1 -s 16K --time 100ms --wait sleep --timeout 2
    holds '[.suspects[] | [.from, .to, .cause]] == [[3, 1, "dead"]] and [.results[].from] == [0, 2]
        and .load.bandwidth_bytes_per_s > 0'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "quick measures a ring of 12 sound hosts, and more only around a slow one" {
    local options=(mesh --pattern quick -t bw -s 16K -w 1 --warmup 1 --wait sleep --tolerance 75%)
    shaped_nodes 12
    on_nodes 0 "${options[@]}"
    holds '[.results[] | [.from, .to]] == [range(12) | [., (. + 1) % 12]]'
    shape 7 "$SLOW"
    on_nodes 1 "${options[@]}"
    suspects_are '[{kind: "host", rank: 7, hostname: "node7"}]'
    holds '.results | length > 12 and length < 36'
}

@test "each pattern works on 1, 2, 3 and 5 ranks" {
    local ranks options=(-s 4K --time 5ms --wait sleep --tolerance 99.99%)
    for ranks in 1 2 3 5; do
        ucxtool 0 mesh --ranks "$ranks" --pattern quick -t bw "${options[@]}"
        holds '.results | length == if $n == 1 then 0 else $n end' --argjson n "$ranks"
        ucxtool 0 mesh --ranks "$ranks" --pattern incast "${options[@]}"
        holds '[.results[].from] == [range(1; $n)]' --argjson n "$ranks"
        ucxtool 0 mesh --ranks "$ranks" --pattern bisection "${options[@]}"
        holds '.results | length == ($n / 2 | floor)' --argjson n "$ranks"
    done
}

@test "a pattern refuses by name what it cannot do" {
    local line
    while IFS='|' read -ra line; do
        # shellcheck disable=SC2086 # The options are several words.
        run -2 "$UCXTOOL" mesh ${line[0]}
        [[ $output == *"${line[1]}"* ]]
    done <<'END'
--pattern ring|is not pairs, quick, incast or bisection
--root 1|--root needs --pattern incast
--ranks 2 --pattern incast --root 2|the ranks are 0 to 1
--pattern incast -t lat|measures bandwidth one way
--pattern bisection -s 8,1M|takes one size
--pattern bisection --iters 5|takes no --iters
--pattern incast --max-stall 1s|takes no --max-stall
--ranks 257|limit of 256
--ranks 4097 --pattern quick|4096
END
}

@test "the links of a large ring are summed up in text" {
    jq '.ranks = 400 | .plan.pattern = "quick" | .results[0] as $row | .results = [range(400) as $from
        | $row | .id = "\($from)" | .from = $from | .to = ($from + 1) % 400 | .test = "bw" | .latency_us = null
        | .bandwidth_bytes_per_s = 1e9 - $from * 1e6]' "$ROOT/tests/samples/mesh-schema1.json" >large.json
    "$UCXTOOL" report large.json >text
    grep -A 99 'the worst 10 of 400 links; the median is 80[01] MB/s and the best 1.00 GB/s' text >list
    has_lines 12 list
    grep -Eq '^rank 399 .* 601 MB/s' <(sed -n 3p list)
}

# bats test_tags=timed,not:new-ucx
@test "quick names the one slow host of 300 simulated ones, in a report that grows with the ranks" {
    export UCXTOOL_SSH=$BUILD/tests/simulated-node
    BAD_HOSTS=,node77, BAD_HOW=slow ucxtool 1 mesh --pattern quick --ssh --hosts 'node[1-300]'
    holds '[.suspects[] | [.hostname, .cause]] == [["node77", "slow"]] and (.results | length | . >= 600 and . < 640)'
}

# bats test_tags=timed,not:new-ucx
@test "a soak thins the intervals of its links to a fixed number" {
    export UCXTOOL_SSH=$BUILD/tests/simulated-node
    ucxtool 0 mesh --pattern quick --ssh --hosts 'node[1-600]' --duration 4s --interval 10ms
    holds '(.results | length == 600) and all(.hosts[].intervals; length > 0 and length <= 16384 / 600)
        and all(.results[]; ([.intervals[].seconds] | add) / .seconds - 1 | fabs < 1e-3)'
}

# bats test_tags=timed,not:new-ucx
@test "an incast that fails once does not pass because it worked the second time" {
    local supervisor
    new_report
    background "$UCXTOOL" mesh --ranks 3 --pattern incast --duration 4s --interval 2s --wait sleep >"$REPORT" 2>stderr
    eventually pgrep -P "$PID"
    eventually sh -c '[ "$(pgrep -c -P "$0")" = 3 ]' "$PID"
    supervisor=$(pgrep -n -P "$PID")
    eventually is_measuring "$supervisor" 2
    pkill -KILL -P "$supervisor" -f -- --runner
    ends_with 1 "$PID"
    holds 'any(.results[]; .first_fault) and (.error.message | test("failed at once"))'
}
