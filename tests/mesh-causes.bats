# Faults that are not plain slowness: each on a fabric whose truth is known, with a sound control.
load helpers
load fabric

# bats file_tags=not:sanitized,not:new-ucx

causes_are() {
    holds "[.suspects[] | [.rank // [.from, .to], .cause]] == $1"
}

# bats test_tags=alone
@test "a host that is cut off for 1.5 s in every 4 is unsteady, and none is once that ends" {
    shaped_nodes 5
    on_nodes 0 mesh -t bw -s 16K -w 1 --wait sleep --tolerance 75%
    flap 3
    on_nodes 1 mesh -t bw -s 16K -w 1 --wait sleep --tolerance 75%
    causes_are '[[3, "unsteady"]]'
    holds '(.results | length == 20) and .suspects[0].first_bad_s > 0
        and (.hosts[3].outages | length > 0) and ([.hosts[] | select(.outages)] | length == 1)'
    "$UCXTOOL" report "$REPORT" >text
    grep -q 'suspect host: rank 3 (node3), unsteady: it was cut off' text
    grep -q 'it first went bad at 20' text
}

# bats test_tags=timed
@test "a host that is cut off is named even if its link to the coordinator's host is a suspect" {
    shaped_nodes 4
    shape 3 "$SOUND" rail0 0 "$SLOW"
    flap 3
    on_nodes 1 mesh -t bw -s 16K -w 1 --wait sleep --tolerance 75%
    holds '[.suspects[] | select(.kind == "host") | [.rank, .cause]] == [[3, "unsteady"]]'
}

# bats test_tags=alone
@test "a soak outlives a host that is cut off for longer than a link's timeout, and dates it" {
    local cut_at
    shaped_nodes 4
    start_on_nodes mesh --duration 12s --interval 200ms -s 16K -w 1 --wait sleep --tolerance 75%
    eventually has_sent 2 4000000
    cut_at=$EPOCHREALTIME
    cut_off 2
    sleep 5.5 # a link is given up after 5 s
    reconnect 2
    nodes_end_with 1
    causes_are '[[2, "unsteady"]]'
    holds '.suspects[0].first_bad_at | (.[:19] + "Z" | fromdate) + (.[19:23] | tonumber) - $cut | fabs < 0.25' \
        --argjson cut "$cut_at"
    holds '(.results | length == 12) and .hosts[2].outages[0].seconds > 5
        and (.hosts[2].intervals[-1] | .start_s > 10 and .bandwidth_bytes_per_s > 0)'
    "$UCXTOOL" report "$REPORT" --format html >page.html
    grep -q 'class="cut".*rank 2 (node2) was cut off' page.html
}

# bats test_tags=alone
@test "a soak says when a host became slow, and Ctrl-C gives the rows so far" {
    shaped_nodes 3
    start_on_nodes mesh --duration 6s --interval 50ms -s 16K -w 1 --wait sleep --tolerance 75%
    eventually has_sent 1 2500000
    shape 1 4
    nodes_end_with 1
    causes_are '[[1, "slow"]]'
    holds '.suspects[0].first_bad_s | 0.5 < . and . < 4'

    shape 1 "$SOUND"
    start_on_nodes mesh --duration 1h --interval 100ms -s 16K -w 1 --wait sleep --tolerance 75%
    eventually has_sent 1 $(($(ip netns exec "${NODE[1]}" cat /sys/class/net/rail0/statistics/tx_bytes) + 3000000))
    kill -TERM "${RANK_PID[0]}"
    ends_with 143 "${RANK_PID[0]}"
    holds '.error.kind == "interrupted" and .suspects == [] and (.results | length == 6)
        and all(.results[]; (.intervals | length > 0) and .stalls == [])'
}

# bats test_tags=alone
@test "two groups behind one link are congestion and no failure, and a wide link is none" {
    local options=(mesh -t bw -s 16K -w 4 --time 60ms --warmup 1 --wait sleep --tolerance 75%)
    shaped_nodes 6
    behind_uplink "$SOUND" 1 2 5
    on_nodes 0 "${options[@]}"
    holds '.suspects == [] and .congestion.groups == [[0, 3, 4], [1, 2, 5]]
        and (.congestion.loaded_over_alone | 0.25 < . and . < 0.45)'
    "$UCXTOOL" report "$REPORT" >text
    grep -q 'group 2: rank 1 (node1), rank 2 (node2), rank 5 (node5)' text
    limit_port up0 1000
    limit_port up1 1000
    on_nodes 0 "${options[@]}"
    holds '.suspects == [] and .congestion == null'
}

jumbo_nodes() { # COUNT
    local node
    make_nodes "$1"
    for node in "${!NODE[@]}"; do
        ip -n "${NODE[node]}" link set rail0 mtu 9000 gso_max_segs 1
        ip -n "$SWITCH" link set "port0$node" mtu 9000
    done
}

# bats test_tags=timed
@test "a switch port with a small MTU is named with the largest size that passes" {
    local options=(mesh --iters 20 --warmup 1 -w 1 --wait sleep --tolerance 99.99% -s '8,64K')
    jumbo_nodes 3
    on_nodes 0 "${options[@]}" -t bw
    holds 'all(.hosts[]; .findings == [] and [.devices[] | select(.name == "rail0").mtu] == [9000])'
    ip -n "$SWITCH" link set port02 mtu 1500
    on_nodes 1 "${options[@]}"
    # No option widens the rule for latency, so noise may make the sound link a suspect too.
    holds '[.suspects[] | select(.cause != "slow") | [.rank, .cause]] == [[2, "mtu"]]'
    holds '.suspects[0].reason | test("up to 14[0-9]{2} bytes pass.*MTU of the path is about 15[0-9]{2},")'
    holds '[.results[] | select(.from == 2 or .to == 2).size_bytes] | unique == [8]'
}

# bats test_tags=timed
@test "bench names the MTU of the path, and keeps the small rows" {
    jumbo_nodes 2
    ip -n "$SWITCH" link set port01 mtu 4000
    CLIENT_IN=(ip netns exec "${NODE[0]}") LISTENER_IN=(ip netns exec "${NODE[1]}") BIND=10.0.0.2
    start_listener
    ucxtool 3 bench "$HOST" "${QUICK[@]}" --tls tcp -t lat -s 8,1K,1M --wait sleep
    fails_with peer 'MTU of the path is about 40[0-9]{2}, while .* 9000'
    holds '[.results[].size_bytes] == [8, 1024]'
}

@test "an adapter whose MTU differs from the rest is a finding, and no failure" {
    jumbo_nodes 3
    ip -n "${NODE[1]}" link set rail0 mtu 1500
    on_nodes 0 mesh -t bw -s 64K --iters 4 --warmup 1 --wait sleep --tolerance 99.99%
    holds '[.hosts[] | [.findings[].id]] == [[], ["mtu-differs"], []]'
    warns 'rank 1 .node1., rail0 has an MTU of 1500, and 2 of 3 hosts have 9000'
}

# bats test_tags=timed
@test "a link that went down during a run is told by its counter" {
    shaped_nodes 3
    start_on_nodes mesh --duration 2s --interval 100ms -s 16K -w 1 --wait sleep --tolerance 99.99%
    eventually has_sent 1 500000
    ip -n "$SWITCH" -batch - <<<$'link set port01 down\nlink set port01 up'
    nodes_end_with 1
    holds '[.suspects[].rank] == [1] and (.suspects[0].cause | IN("errors", "unsteady"))
        and any(.suspects[0].counters[]; . == {device: "rail0", counter: "carrier_down_count", increase: 1, rank: 1})'
    "$UCXTOOL" report "$REPORT" >text
    grep -q 'on rank 1 (node1), carrier_down_count of rail0 rose by 1' text
}
