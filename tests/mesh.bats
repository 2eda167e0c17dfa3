# All pairs, and the way from a fault on the wire to a suspect in the report. The rules that
# choose suspects are tested in tests/unit/suspects_*.c. These tests must pass on a busy machine, so
# they compare a figure only with an upper bound, which the shaper enforces.
load helpers
load fabric

status_fits_suspects() { # STATUS
    holds "[$1, .error.kind] == if .suspects == [] then [0, null] else [1, \"check\"] end"
}

has_every_pair() { # RANKS ROWS_OF_A_LINK
    holds '[.results[] | [.from, .to, .test, .size_bytes]]
        == [range($n) as $from | range($n) | select(. != $from) | [$from, .] + $rows[]]
        and (any(.results[]; (.verified | not) or (.repeats | length != 1)) | not)' --argjson n "$1" --argjson rows "$2"
}

@test "every pair is measured both ways on 1, 2, 3, 4 and 7 ranks" {
    local ranks status
    for ranks in 1 2 3; do
        new_report
        status=0
        timeout -k 5 120 "$UCXTOOL" mesh --ranks "$ranks" --time 2ms --tolerance 99.99% >"$REPORT" 2>stderr ||
            status=$?
        # No option widens the rule for latency, and ranks that outnumber the cores may well be slow.
        holds 'any(.suspects[]; .reason | test("slow: tag latency") | not) | not'
        status_fits_suspects "$status"
        has_every_pair "$ranks" '[["lat", 8], ["bw", 1048576]]'
        ((ranks > 1)) || warns 'single rank'
    done
    holds '.results[0].id == "\($host)#0/\($host)#1/tag/lat/host-host/8"' --arg host "$HOSTNAME"
    # With more ranks, noisy latencies would have many links measured again.
    for ranks in 4 7; do
        ucxtool 0 mesh --ranks "$ranks" -t bw --iters 4 --warmup 1 --wait sleep --tolerance 99.99%
        has_every_pair "$ranks" '[["bw", 1048576]]'
    done
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "four sound nodes have no suspects, but can miss a limit" {
    shaped_nodes 4
    on_nodes 0 "${BANDWIDTH[@]}" -r 2
    suspects_are '[]'
    holds '.results[0].id == "node0/node1/tag/bw/host-host/16384/w1"'
    holds "(.results | length == 12) and all(.results[]; .bandwidth_bytes_per_s < $SOUND_BOUND and (.repeats | length == 2))"
    on_nodes 1 "${BANDWIDTH[@]}" --min-bandwidth 1Gb/s
    fails_with check 'node0/node1/.* below the limit'
    holds '.suspects == [] and all(.results[]; .alone)'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "one shaped link is found, drawn, and is a regression" {
    shaped_nodes 4
    shape 1 "$SOUND" rail0 3 "$SLOW"
    on_nodes 1 "${BANDWIDTH[@]}"
    suspects_are '[{kind: "link", from: 1, to: 3}]'
    fails_with check 'link from rank 1 .node1. to rank 3 .node3.'
    holds ".results[] | select(.from == 1 and .to == 3) | .alone and .bandwidth_bytes_per_s < $SLOW_BOUND"
    "$UCXTOOL" report "$REPORT" >text
    grep -Eq '^ +node1 1 +[0-9.]+ [kM]B/s +\. +[0-9.]+ [kM]B/s +([12][0-9]{2}|[0-9.]{4}) kB/s$' text
    grep -q 'suspect link: from rank 1' text
    "$UCXTOOL" report "$REPORT" --format html >page.html
    grep '<rect' page.html >cells
    has_lines 12 cells
    grep -Eq 'class="h[5-7]".*node1 \(1\) to node3 \(3\)' cells

    # A second run would differ by its noise too. So the baseline is this run with the fastest link's
    # figures in place of the slow link's, and each row gets enough repeats for a verdict.
    jq '.ok = true | .error = null | .plan.repeats = 5 | .results[].repeats |= [.[0], .[0], .[0], .[0], .[0]]' \
        "$REPORT" >new.json
    jq '(.results | max_by(.bandwidth_bytes_per_s) | {bandwidth_bytes_per_s, repeats}) as $fastest
        | (.results[] | select(.from == 1 and .to == 3)) += $fastest | .suspects = []' new.json >base.json
    ucxtool 1 compare base.json new.json --threshold 30%
    holds '[.results[] | select(.verdict == "regressed").id] == ["node1/node3/tag/bw/host-host/16384/w1"]'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "one shaped host is found" {
    shaped_nodes 3
    shape 2 "$SLOW"
    on_nodes 1 "${BANDWIDTH[@]}"
    suspects_are '[{kind: "host", rank: 2, hostname: "node2"}]'
    fails_with check '1 suspect: rank 2 .node2.'
    holds '.suspects[0].cause == "slow" and .congestion == null
        and all(.results[] | select(.alone); .loaded.bandwidth_bytes_per_s > 0)
        and all(.results[]; [.from_host, .to_host] == ["node\(.from)", "node\(.to)"])'
}

# bats test_tags=timed,not:new-ucx
@test "a dead link, and a host that only the control connection reaches, are found" {
    shaped_nodes 3
    firewall "${NODE[2]}" 'ip saddr 10.0.0.2 drop'
    on_nodes 1 "${BANDWIDTH[@]}" --timeout 2
    suspects_are '[{kind: "link", from: 1, to: 2}]'
    holds '(.suspects[0].reason | startswith("dead")) and (.results | length == 4)'
    firewall "${NODE[2]}" 'tcp sport != 13371 drop'
    on_nodes 1 "${BANDWIDTH[@]}" --timeout 2
    suspects_are '[{kind: "host", rank: 2, hostname: "node2"}]'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "--per-device finds a slow rail of one host, and a port that is down" {
    shaped_nodes 3 2
    shape 1 "$SLOW" rail1
    on_nodes 1 "${BANDWIDTH[@]}" --per-device
    suspects_are '[{kind: "host", rank: 1, hostname: "node1", device: "rail1"}]'
    holds '(.results | length == 12) and all(.results[]; .transports == ["tcp/\(.device)"])
        and .results[-1].id == "node2:rail1/node1:rail1/tag/bw/host-host/16384/w1"'
    ip -n "${NODE[1]}" link set rail1 down
    on_nodes 1 "${BANDWIDTH[@]}" --per-device
    holds '[.suspects[] | .rank, .device, (.reason | test("rail1 of rank 1 .* is down"))] == [1, "rail1", true]'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "a host that lacks the device is a suspect, and links within a host are no model for the others" {
    local rank status=0
    shaped_nodes 3
    for rank in 0 1 2 3; do
        on_node $((rank / 2))
        start_rank "$rank" 4 "${BANDWIDTH[@]}" --per-device
    done
    PATIENCE=120 eventually are_gone "${RANK_PID[0]}"
    wait "${RANK_PID[0]}" || status=$?
    for rank in 1 2 3; do
        ends_with "$status" "${RANK_PID[rank]}"
    done
    # The links within a host are not shaped, so noise may make one of those a suspect.
    holds '(.results | length == 12) and (any(.suspects[]; .kind != "link" or (.from < 2) != (.to < 2)) | not)'
    status_fits_suspects "$status"
    ip -n "${NODE[2]}" link set rail0 down
    ip -n "${NODE[2]}" link set rail0 name other up
    on_nodes 1 "${BANDWIDTH[@]}" --device rail0
    suspects_are '[{kind: "host", rank: 2, hostname: "node2"}]'
    holds '.suspects[0].reason | test("no usable network device")'
}

# bats test_tags=timed,not:new-ucx
@test "it goes on without a rank that is missing, killed or stopped" {
    local rank signal options=(mesh -t bw -s 64K --iters 20 --wait sleep --tolerance 99.99% --timeout 2)
    for rank in 0 1 3; do
        start_rank "$rank" 4 "${options[@]}"
    done
    for rank in 0 1 3; do
        ends_with 1 "${RANK_PID[rank]}"
    done
    suspects_are '[{kind: "host", rank: 2}]'
    holds '.results | length == 6'
    # Rank 2 pauses in its first measurement, so that the signal cannot come too late.
    with_fault pause
    for signal in KILL STOP; do
        rm -f paused
        for rank in 0 1 2 3; do
            RANK_IN=()
            ((rank != 2)) || RANK_IN=("${CLIENT_IN[@]}")
            start_rank "$rank" 4 "${options[@]}"
        done
        eventually test -e paused
        kill "-$signal" "${RANK_PID[2]}"
        for rank in 0 1 3; do
            ends_with 1 "${RANK_PID[rank]}"
        done
        suspects_are "[{kind: \"host\", rank: 2, hostname: \"$HOSTNAME\"}]"
        holds '[.results[] | select(.from != 2 and .to != 2)] | length == 6'
    done
}

# bats test_tags=timed,not:new-ucx,not:sanitized
@test "a link gets the whole of a --timeout that equals the default" {
    with_fault pause
    new_report
    background "${CLIENT_IN[@]}" "$UCXTOOL" mesh --ranks 2 -t bw -s 64K --iters 20 --wait sleep \
        --tolerance 99.99% --timeout 30s >"$REPORT" 2>stderr
    eventually test -e paused
    sleep 7.5 # without --timeout, the link would be given up after 5 s
    touch go
    ends_with 0 "$PID"
    holds '(.results | length == 2) and all(.results[]; .alone | not)'
}

# bats test_tags=timed,not:new-ucx
@test "a rank that never confirms the end of a failed link is a suspect" {
    start_rank 0 2 mesh --timeout 2 --no-auth
    eventually grep -q "$(printf ':%04X ' "$PORT")" /proc/net/tcp
    run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" unconfirming-rank "$PORT"
    [[ $output == outcome ]]
    ends_with 1 "${RANK_PID[0]}"
    holds '[.suspects[] | .rank, (.reason | test("did not end its worker"))] == [1, true]'
}

# bats test_tags=timed,not:new-ucx
@test "a listener's port and a rendezvous port are told apart, and a rank's wrong key is named" {
    start_listener
    MEETING=127.0.0.1:$PORT start_rank 1 2 mesh --timeout 1
    ends_with 3 "${RANK_PID[1]}"
    grep -q 'the port of a listener' rank1.err
    start_rank 0 2 mesh --timeout 4
    run -3 "$UCXTOOL" info "$MEETING"
    [[ $output == *'meet on this port'* ]]
    UCXTOOL_KEY=wrong start_rank 1 2 mesh
    ends_with 4 "${RANK_PID[1]}"
    ends_with 1 "${RANK_PID[0]}"
    holds '.suspects[0].reason | test("turned away: wrong key")'
}

@test "wrong data gives status 5, and a bad device or no GPU their own" {
    ucxtool 2 mesh --ranks 3 --device nosuch0
    fails_with usage 'rank [0-2] .* has no usable network device'
    ucxtool 1 mesh --ranks 1 --expect-transport rdma
    ucxtool 6 mesh --ranks 2 --mem rocm:99
    with_fault flip
    ucxtool 5 mesh --ranks 2 --time 1ms
    fails_with integrity 'from rank [01] .*differs'
}

@test "--per-device takes an empty UCX_NET_DEVICES as no list" {
    UCX_NET_DEVICES='' ucxtool 0 mesh --ranks 2 --per-device -t bw -s 64K --iters 4 --wait sleep --tolerance 99.99%
    holds '[.results[].device] == ["lo", "lo"]'
}

@test "many ranks are summed up in text, and drawn whole" {
    jq '.ranks = 40 | .results[0] as $row | .results = [range(40) as $from | range(40) | select(. != $from) as $to
        | $row | .id = "\($from)/\($to)" | .from = $from | .to = $to]' "$ROOT/tests/samples/mesh-schema1.json" >large.json
    "$UCXTOOL" report large.json >text
    grep -A 99 'median out' text >summary
    has_lines 41 summary
    "$UCXTOOL" report large.json --format html >page.html
    grep '<rect' page.html >cells
    has_lines $((40 * 39)) cells
}
