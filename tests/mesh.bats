# All pairs, and the suspects among them. Every link is shaped, so that noise is far from any verdict.
load helpers
load group

# shape NODE MBITS [DEVICE [TO_NODE MBITS]]: what the node sends, and what it sends to one other.
shape() {
    local tc=(tc -n "${NODE[$1]}") device=${3:-rail0}
    "${tc[@]}" qdisc del dev "$device" root 2>/dev/null || true
    "${tc[@]}" qdisc add dev "$device" root handle 1: htb default 1
    "${tc[@]}" class add dev "$device" parent 1: classid 1:1 htb rate "$2mbit" burst 64k quantum 60000
    (($# > 3)) || return 0
    "${tc[@]}" class add dev "$device" parent 1: classid 1:2 htb rate "$5mbit" burst 64k quantum 60000
    "${tc[@]}" filter add dev "$device" parent 1: u32 match ip dst "10.0.0.$(($4 + 1))" flowid 1:2
}

four_nodes() { # [RAILS]
    local node rail
    make_nodes 4 "${1:-1}"
    for node in 0 1 2 3; do
        for ((rail = 0; rail < ${1:-1}; rail++)); do
            shape "$node" 400 "rail$rail"
        done
    done
}

# Four ranks that spin on fewer cores take up to a third of a link's rate from each other.
BANDWIDTH=(mesh -t bw -s 256K --wait sleep)

suspects_are() {
    holds "[.suspects[] | del(.reason) | with_entries(select(.value != null))] == $1"
}

@test "every pair is measured both ways on 1, 2, 3, 4 and 7 ranks" {
    local ranks
    for ranks in 1 2 3 4 7; do
        new_report
        # Ranks that outnumber the cores may well be slow.
        "$UCXTOOL" mesh --ranks "$ranks" --time 2ms --tolerance 99% >"$REPORT" 2>stderr ||
            holds '.error.kind == "check" and all(.suspects[]; .reason | test("slow: tag latency"))'
        holds '[.results[] | [.from, .to, .test, .size_bytes]]
            == [range($n) as $from | range($n) | select(. != $from) | [$from, ., "lat", 8], [$from, ., "bw", 1048576]]
            and all(.results[]; .verified and (.repeats | length == 1))' --argjson n "$ranks"
        ((ranks > 1)) || warns 'single rank'
    done
    holds '.results[0].id == "\($host)#0/\($host)#1/tag/lat/host-host/8"' --arg host "$HOSTNAME"
}

@test "four sound nodes have no suspects, but can miss a limit" {
    four_nodes
    on_nodes 0 "${BANDWIDTH[@]}"
    suspects_are '[]'
    holds '.results[0].id == "node0/node1/tag/bw/host-host/262144" and all(.results[]; .bandwidth_bytes_per_s < 55e6)'
    on_nodes 1 "${BANDWIDTH[@]}" --min-bandwidth 1Gb/s
    fails_with check 'node0/node1/.* below the limit'
    holds '.suspects == [] and all(.results[]; .alone)'
}

@test "one shaped link is found, drawn, and is a regression" {
    four_nodes
    # Of fewer repeats, compare sets none aside, and a single slow one leaves the row inconclusive.
    on_nodes 0 "${BANDWIDTH[@]}" -r 5
    local base=$REPORT
    shape 1 400 rail0 3 100
    on_nodes 1 "${BANDWIDTH[@]}" -r 5
    suspects_are '[{kind: "link", from: 1, to: 3}]'
    fails_with check 'link from rank 1 .node1. to rank 3 .node3.'
    holds '.results[] | select(.from == 1 and .to == 3) | .alone and .bandwidth_bytes_per_s < 14e6'
    "$UCXTOOL" report "$REPORT" >text
    grep -Eq '^ +node1 1 +[0-9.]+ MB/s +\. +[0-9.]+ MB/s +1[0-3]\.. MB/s$' text
    grep -q 'suspect link: from rank 1' text
    "$UCXTOOL" report "$REPORT" --format html >page.html
    [[ $(grep -c '<rect' page.html) == 12 && $(grep -E 'class="h[5-7]"' page.html) == *'node1 (1) to node3 (3)'* ]]
    jq '.ok = true | .error = null' "$REPORT" >new.json
    ucxtool 1 compare "$base" new.json --threshold 30%
    holds '[.results[] | select(.verdict == "regressed").id] == ["node1/node3/tag/bw/host-host/262144"]'
}

@test "one shaped host is found, and the only sound one is not blamed" {
    four_nodes
    shape 2 100
    on_nodes 1 "${BANDWIDTH[@]}"
    suspects_are '[{kind: "host", rank: 2, hostname: "node2"}]'
    shape 1 100
    shape 3 100
    on_nodes 1 "${BANDWIDTH[@]}"
    holds '(.suspects | length == 3) and all(.suspects[]; .rank != 0 and .from != 0)'
}

@test "a dead link, and a host that only the control connection reaches, are found" {
    four_nodes
    firewall "${NODE[3]}" 'ip saddr 10.0.0.3 drop'
    on_nodes 1 "${BANDWIDTH[@]}" --timeout 2
    suspects_are '[{kind: "link", from: 2, to: 3}]'
    holds '(.suspects[0].reason | startswith("dead")) and (.results | length == 10)'
    firewall "${NODE[3]}" 'tcp sport != 13371 drop'
    on_nodes 1 "${BANDWIDTH[@]}" --timeout 2
    suspects_are '[{kind: "host", rank: 3, hostname: "node3"}]'
}

@test "--per-device finds a slow rail of one host, and a port that is down" {
    four_nodes 2
    shape 1 100 rail1
    on_nodes 1 "${BANDWIDTH[@]}" --per-device
    suspects_are '[{kind: "host", rank: 1, hostname: "node1", device: "rail1"}]'
    holds '(.results | length == 24) and all(.results[]; .transports == ["tcp/\(.device)"])
        and .results[-1].id == "node3:rail1/node2:rail1/tag/bw/host-host/262144"'
    ip -n "${NODE[1]}" link set rail1 down
    on_nodes 1 "${BANDWIDTH[@]}" --per-device
    holds '[.suspects[] | .rank, .device, (.reason | test("rail1 of rank 1 .* is down"))] == [1, "rail1", true]'
}

@test "a host that lacks the device is a suspect, and links within a host are no model for the others" {
    local rank
    four_nodes
    for rank in 0 1 2 3; do
        on_node $((rank / 2))
        start_rank "$rank" 4 "${BANDWIDTH[@]}" --per-device
    done
    eventually are_gone "${RANK_PID[@]}"
    holds '(.results | length == 12) and all(.suspects[]; .kind == "link" and (.from < 2) == (.to < 2))'
    ip -n "${NODE[3]}" link set rail0 down
    ip -n "${NODE[3]}" link set rail0 name other up
    on_nodes 1 "${BANDWIDTH[@]}" --device rail0
    suspects_are '[{kind: "host", rank: 3, hostname: "node3"}]'
    holds '.suspects[0].reason | test("no usable network device")'
}

@test "it goes on without a rank that is missing, killed or stopped" {
    local rank signal options=(mesh -t bw -s 64K --time 400ms --tolerance 99% --timeout 2)
    for rank in 0 1 3; do
        start_rank "$rank" 4 "${options[@]}"
    done
    ends_with 1 "${RANK_PID[0]}"
    suspects_are '[{kind: "host", rank: 2}]'
    holds '.results | length == 6'
    for signal in KILL STOP; do
        for rank in 0 1 2 3; do
            start_rank "$rank" 4 "${options[@]}"
        done
        eventually has_grandchildren "${RANK_PID[2]}"
        kill "-$signal" "${RANK_PID[2]}"
        for rank in 0 1 3; do
            ends_with 1 "${RANK_PID[rank]}"
        done
        suspects_are "[{kind: \"host\", rank: 2, hostname: \"$HOSTNAME\"}]"
        holds '[.results[] | select(.from != 2 and .to != 2)] | length == 6'
    done
}

has_grandchildren() {
    (($(descendants "$1" | wc -l) > 1))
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

@test "many ranks are summed up in text, and drawn whole" {
    jq '.ranks = 40 | .results[0] as $row | .results = [range(40) as $from | range(40) | select(. != $from) as $to
        | $row | .id = "\($from)/\($to)" | .from = $from | .to = $to]' "$ROOT/tests/samples/mesh-schema1.json" >large.json
    [[ $("$UCXTOOL" report large.json | grep -A 99 'median out' | wc -l) == 41 ]]
    [[ $("$UCXTOOL" report large.json --format html | grep -c '<rect') == $((40 * 39)) ]]
}
