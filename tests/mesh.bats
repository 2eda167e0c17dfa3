# mesh with real processes on this machine. simulation-mesh.bats has its verdicts.
load helpers
load fabric

has_every_pair() { # RANKS ROWS_OF_A_LINK
    holds '[.results[] | [.from, .to, .test, .size_bytes]]
        == [range($n) as $from | range($n) | select(. != $from) | [$from, .] + $rows[]]
        and (any(.results[]; .repeats | length != 1) | not)' --argjson n "$1" --argjson rows "$2"
}

@test "every pair is measured both ways on 1, 2, 3 and 4 ranks" {
    local ranks
    steady_times
    for ranks in 1 2 3 4; do
        ucxtool $((ranks > 1 ? 0 : 7)) mesh --ranks "$ranks" --time 2ms --wait sleep
        has_every_pair "$ranks" '[["lat", 8], ["bw", 1048576]]'
        ((ranks > 1)) || fails_with unsettled 'single rank'
    done
    holds '.results[0].id == "\($host)#0/\($host)#1/tag/lat/host-host/8"' --arg host "$HOSTNAME"
}

@test "a rank whose runners are slow is named, and every rank gets the status" {
    local rank
    steady_times
    for rank in 0 1 2 3; do
        STEADY_NS=$((rank == 2 ? 10000000 : 1000000)) start_rank "$rank" 4 mesh -t lat --time 2ms --wait sleep
    done
    for rank in 0 1 2 3; do
        ends_with 1 "${RANK_PID[rank]}"
    done
    holds '[.suspects[] | .kind, .rank, .cause] == ["host", 2, "slow"]'
}

# bats test_tags=not:new-ucx
@test "a rank that never confirms the end of a failed link is a suspect" {
    own_clock
    start_rank 0 2 mesh --timeout 10 --no-auth
    eventually is_listening "$PORT"
    AFTER=abort in_a_hurry run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" unconfirming-rank "$PORT"
    [[ $output == outcome ]]
    ends_with 1 "${RANK_PID[0]}"
    holds '[.suspects[] | .rank, (.reason | test("did not end its worker"))] == [1, true]'
}

# bats test_tags=not:new-ucx
@test "a listener's port and a rendezvous port are told apart, and a rank's wrong key is named" {
    start_listener
    own_clock
    MEETING=127.0.0.1:$PORT start_rank 1 2 mesh --timeout 10
    await_retries "$PID"
    in_a_hurry ends_with 3 "${RANK_PID[1]}"
    grep -q 'the port of a listener' rank1.err
    start_rank 0 2 mesh --timeout 20
    run -3 "$UCXTOOL" info "$MEETING"
    [[ $output == *'meet on this port'* ]]
    UCXTOOL_KEY=wrong start_rank 1 2 mesh
    ends_with 4 "${RANK_PID[1]}"
    in_a_hurry ends_with 1 "${RANK_PID[0]}"
    holds '.suspects[0].reason | test("turned away: wrong key")'
}

@test "wrong data gives status 5, and a bad device or no GPU their own" {
    ucxtool 2 mesh --ranks 3 --device nosuch0
    fails_with usage 'rank [0-2] .*has no usable network device'
    ucxtool 7 mesh --ranks 1 --expect-transport rdma
    ucxtool 6 mesh --ranks 2 --mem rocm:99
    with_fault flip
    ucxtool 5 mesh --ranks 2 --time 1ms
    fails_with integrity 'from .* rank [01] .*differs'
}

@test "--per-device takes an empty UCX_NET_DEVICES as no list" {
    steady_times
    UCX_NET_DEVICES='' ucxtool 0 mesh --ranks 2 --per-device -t bw -s 64K --iters 4 --wait sleep
    holds '[.results[].device] == ["lo", "lo"]'
}

@test "many ranks are summed up in text, and drawn whole" {
    jq '.ranks = 40 | .results[0] as $row | .results = [range(40) as $from | range(40) | select(. != $from) as $to
        | $row | .id = "\($from)/\($to)" | .from = $from | .to = $to]' "$ROOT/tests/samples/mesh-schema1.json" >large.json
    "$UCXTOOL" report large.json >text
    grep -A 99 'the worst 10 of 1560 links' text >summary
    has_lines 12 summary
    "$UCXTOOL" report large.json --format html >page.html
    grep '<rect' page.html >cells
    has_lines $((40 * 39)) cells
}

@test "it goes on without a rank that is killed" {
    local rank
    steady_times
    for rank in 0 1 2 3; do
        # Rank 2 pauses in its first measurement, so that the signal cannot come too late.
        FAULT=$( ((rank != 2)) || echo pause) start_rank "$rank" 4 mesh -t bw -s 64K --iters 20 --wait sleep --timeout 10m
    done
    eventually test -e paused
    kill -KILL "${RANK_PID[2]}"
    for rank in 0 1 3; do
        ends_with 1 "${RANK_PID[rank]}"
    done
    suspects_are "[{kind: \"host\", rank: 2, hostname: \"$HOSTNAME\"}]"
    holds '[.results[] | select(.from != 2 and .to != 2)] | length == 6'
}

@test "each pattern works on 1, 2, 3 and 5 ranks" {
    local ranks options=(-s 4K --time 20ms --wait sleep)
    steady_times
    for ranks in 1 2 3 5; do
        ucxtool $((ranks > 1 ? 0 : 7)) mesh --ranks "$ranks" --pattern quick -t bw "${options[@]}"
        holds '.results | length == if $n == 1 then 0 else $n end' --argjson n "$ranks"
        ucxtool $((ranks > 1 ? 0 : 7)) mesh --ranks "$ranks" --pattern incast "${options[@]}"
        holds '[.results[].from] == [range(1; $n)]' --argjson n "$ranks"
    done
    # Its figures are of a span of real time, so two links could differ by chance.
    for ranks in 1 2 3; do
        ucxtool $((ranks > 1 ? 0 : 7)) mesh --ranks "$ranks" --pattern bisection "${options[@]}"
        holds '[.results[].alone] == [[], [false], [false, true]][$n - 1]' --argjson n "$ranks"
    done
}

@test "many clients put and get on one server, and the rows name the way of the data" {
    local mode options=(--ranks 3 --root 1 -s 4K --time 20ms --wait sleep)
    steady_times
    for mode in put get; do
        ucxtool 0 mesh "${options[@]}" --pattern incast -m "$mode"
        holds '[.results[] | .from, .to] == [0, 1, 2, 1] and ([.results[].share] | add - 1 | fabs) < 0.001'
        ucxtool 0 mesh "${options[@]}" --pattern fanout -m "$mode" --like nixl --batch 8 --scatter
        holds '[.results[] | .from, .to] == [1, 0, 1, 2] and ([.results[].share] | add - 1 | fabs) < 0.001
            and all(.results[]; (.id | endswith("/batch/host-host/4096/b8/scatter/like-nixl/fanout"))
                and .checked_bytes >= 8 * 4096 and .latency_us.p50 > 0)'
    done
}

@test "a pattern refuses by name what it cannot do" {
    local line
    while IFS='|' read -ra line; do
        # shellcheck disable=SC2086 # The options are several words.
        run -2 "$UCXTOOL" mesh ${line[0]}
        [[ $output == *"${line[1]}"* ]]
    done <<'END'
--pattern ring|is not pairs, quick, incast, fanout or bisection
--root 1|--root needs --pattern incast
--ranks 2 --pattern incast --root 2|the ranks are 0 to 1
--pattern incast -t lat|measures bandwidth one way
--pattern bisection -s 8,1M|takes one size
--pattern bisection --iters 5|takes no --iters
--pattern incast --max-stall 1s|takes no --max-stall
--pattern fanout -P 2|takes no --pairs
--pattern fanout -m atomic|takes one mode
--pattern fanout --batch 4,8|takes one count
--pattern bisection -m get|tag, stream or am
--batch 4|needs --pattern incast or fanout
--ranks 257|limit of 256
--ranks 4097 --pattern quick|4096
END
}

@test "the links of a large ring are summed up in text" {
    jq '.ranks = 400 | .plan.pattern = "quick" | .results[0] as $row | .results = [range(400) as $from
        | $row | .id = "\($from)" | .from = $from | .to = ($from + 1) % 400 | .test = "bw" | .latency_us = null
        | .bandwidth_bytes_per_s = 1e9 - $from * 1e6]' "$ROOT/tests/samples/mesh-schema1.json" >large.json
    "$UCXTOOL" report large.json >text
    grep -A 99 'the worst 10 of 400 links; the median is 6.4[01] Gb/s and the best 8.00 Gb/s' text >list
    has_lines 12 list
    grep -Eq '^rank 399 .* 4.81 Gb/s' <(sed -n 3p list)
}
