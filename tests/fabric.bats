# Namespaces with shaped links and real faults: that the simulation matches the world. Each fault is
# so large that noise cannot hide it.
# bats file_tags=alone,not:sanitized,not:new-ucx
load simulation
load fabric

LOAD=(-s 16K -w 4 --time 700ms --wait sleep)
# In bytes a second: 40 Mbit/s, less the headers, and 3% for a message at each end.
BOTTLENECK_BOUND=$((SOUND * 125000 * 1448 * 103 / 1514 / 100))

VERDICT='[.ok, [.suspects[] | [.kind, .rank, .from, .to, .device, .cause]], .congestion.groups]'

# agrees STATUS SCENARIO ARGUMENT...: the nodes and the simulation give one verdict. $REPORT is the
# real one. The coordinator's machine is node0 in the one, and head in the other.
agrees() {
    simulate "$1" "devices=rail0 port=${SOUND}Mb/s latency=50us; $2" "${@:3}" --ssh --hosts "head,node[1-$((${#NODE[@]} - 1))]"
    local simulated=$REPORT
    on_nodes "$1" "${@:3}"
    diff <(jq -c "$VERDICT" "$simulated") <(jq -c "$VERDICT" "$REPORT")
}

@test "four sound nodes have no suspects, and one shaped link or host is found" {
    shaped_nodes 4
    agrees 0 '' "${BANDWIDTH[@]}"
    holds ".results[0].id == \"node0/node1/tag/bw/host-host/16384/w1\" and (.results | length == 12)
        and all(.results[]; .bandwidth_bytes_per_s < $SOUND_BOUND)"
    shape 1 "$SOUND" rail0 3 "$SLOW"
    agrees 1 "from=node1 to=node3 rate=${SLOW}Mb/s" "${BANDWIDTH[@]}"
    suspects_are '[{kind: "link", from: 1, to: 3}]'
    holds ".results[] | select(.from == 1 and .to == 3) | .alone and .bandwidth_bytes_per_s < $SLOW_BOUND"
    shape 1 "$SLOW"
    agrees 1 "from=node1 rate=${SLOW}Mb/s" "${BANDWIDTH[@]}"
    suspects_are '[{kind: "host", rank: 1, hostname: "node1"}]'
}

@test "a dead link is found" {
    shaped_nodes 3
    firewall "${NODE[2]}" 'ip saddr 10.0.0.2 drop'
    agrees 1 'from=node1 to=node2 stall' "${BANDWIDTH[@]}" --timeout 3
    suspects_are '[{kind: "link", from: 1, to: 2}]'
}

@test "--per-device finds a slow rail of one host, and a port that is down" {
    shaped_nodes 3 2
    shape 1 "$SLOW" rail1
    agrees 1 "devices=rail0,rail1; from=node1 device=rail1 rate=${SLOW}Mb/s" "${BANDWIDTH[@]}" --per-device
    suspects_are '[{kind: "host", rank: 1, hostname: "node1", device: "rail1"}]'
    holds '(.results | length == 12) and all(.results[]; .transports == ["tcp/\(.device)"])'
    ip -n "${NODE[1]}" link set rail1 down
    agrees 1 'devices=rail0,rail1; host=node1 device=rail1 down' "${BANDWIDTH[@]}" --per-device
}

@test "a soak names a host that was cut off, and dates that" {
    local before after
    shaped_nodes 4
    start_on_nodes mesh --duration 8s --interval 200ms -s 16K -w 1 --wait sleep --tolerance 75%
    eventually has_sent 2 2000000
    before=$EPOCHREALTIME
    cut_off 2
    after=$EPOCHREALTIME
    sleep 5.5 # the cut, which outlasts a link's timeout
    reconnect 2
    nodes_end_with 1
    holds '[.suspects[] | .rank, .cause] == [2, "unsteady"] and .hosts[2].outages[0].seconds > 5
        and (.suspects[0].first_bad_at | (.[:19] + "Z" | fromdate) + (.[19:23] | tonumber) | $before - 1 < . and . < $after + 1)' \
        --argjson before "$before" --argjson after "$after"
}

@test "a cut is a stall of bench" {
    shaped_nodes 2
    CLIENT_IN=(ip netns exec "${NODE[0]}") LISTENER_IN=(ip netns exec "${NODE[1]}") BIND=10.0.0.2
    start_listener
    start_bench "$HOST" --tls tcp -s 16K --duration 4s --interval 250ms --max-stall 1s --wait sleep
    eventually has_sent 0 4000000
    cut_off 1
    sleep 2 # the cut
    reconnect 1
    ends_with 1 "$CLIENT"
    fails_with check 'stalled for .* above the limit of 1.00 s'
}

# 8 MiB, in frames of 1,514 bytes that each carry 1,448, take 175 ms. Noise only adds to a request.
@test "256 blocks of 32 KiB take the time of a 400 Mbit/s link" {
    make_nodes 2
    limit_port port00 400
    limit_port port01 400
    CLIENT_IN=(ip netns exec "${NODE[0]}") LISTENER_IN=(ip netns exec "${NODE[1]}") BIND=10.0.0.2
    start_listener
    ucxtool 0 bench "$HOST" --tls tcp -m all --batch 256 -s 32K --scatter --iters 5 --warmup 0 -r 1 --wait sleep
    holds '(.results | length == 4) and all(.results[]; .latency_us.min / 175000 - 1 | fabs < 0.05)'
}

# The bytes that have left the switch for a node.
port_bytes() { # NODE
    tc -n "$SWITCH" -s -j qdisc show dev "port0$1" | jq '.[0].bytes'
}

port_has_passed() { # NODE BYTES
    (($(port_bytes "$1") >= $2))
}

# Sets $SHARE to the share of a port's rate that it carries in the next two seconds.
watch_port() { # NODE
    local bytes began
    bytes=$(port_bytes "$1") began=$EPOCHREALTIME
    sleep 2 # the span of the count
    SHARE=$(jq -n "($(port_bytes "$1") - $bytes) / ($EPOCHREALTIME - $began) / ($SOUND * 125000)")
}

limited_pair() { # [RATE_TO_CLIENT]
    make_nodes 2
    limit_port port00 "${1:-$SOUND}"
    limit_port port01 "$SOUND"
    CLIENT_IN=(ip netns exec "${NODE[0]}") LISTENER_IN=(ip netns exec "${NODE[1]}") BIND=10.0.0.2
    start_listener
}

@test "--load 50% carries half of the link" {
    limited_pair
    start_bench "$HOST" --tls tcp --load 50% --time 3s -r 1 --wait sleep
    eventually has_event load "$CLIENT"
    watch_port 1
    ends_with 0 "$CLIENT"
    holds '.results[1] | (.background_bytes_per_s / ($port * 1448 / 1514) - 0.5 | fabs) < 0.03
        and ($share - 0.5 | fabs) < 0.04' \
        --argjson share "$SHARE" --argjson port $((SOUND * 125000))
}

@test "a share of the link is one of the direction that the load takes" {
    limited_pair $((SOUND / 4))
    ucxtool 0 bench "$HOST" --tls tcp -m put,get --load 50% --time 1s -r 1 --wait sleep
    holds '[.results[1, 3].background_bytes_per_s] | max / min > 2'
}

@test "twice the p50 under a full load is the round trip of a ping beside it" {
    limited_pair
    start_bench "$HOST" --tls tcp --load 100% --time 4s -r 1 --wait sleep
    eventually has_event load "$CLIENT"
    "${CLIENT_IN[@]}" ping -n -c 20 -i 0.2 10.0.0.2 | sed -n 's/.*time=\([0-9.]*\) ms/\1/p' >pings
    ends_with 0 "$CLIENT"
    holds '.results[1] | .latency_over_idle > 5
        and (2 * .latency_us.p50 / 1000 / ($pings | sort[length / 2 | floor]) - 1 | fabs) < 0.2' --slurpfile pings pings
}

@test "--rate holds its rate, in the direction of --reverse" {
    limited_pair
    start_bench "$HOST" --tls tcp -R --rate "$((SOUND / 2))Mb/s" -s 16K --duration 4s --wait sleep
    eventually port_has_passed 0 2000000
    watch_port 0
    ends_with 0 "$CLIENT"
    holds '(.results[0].bandwidth_bytes_per_s / $rate - 1 | fabs) < 0.05 and (2 * $share * 1448 / 1514 - 1 | fabs) < 0.08' \
        --argjson share "$SHARE" --argjson rate $((SOUND * 62500))
}

@test "a fanout adds up to the sender's link, with puts, gets and blocks" {
    local options
    shaped_nodes 3
    for options in '-m put -w 4' '-m get -w 4' '-m get --like nixl --batch 4'; do
        # shellcheck disable=SC2086 # The options are several words.
        on_nodes 0 mesh --pattern fanout --root 1 -s 16K --time 700ms --wait sleep $options
        holds ".load.bandwidth_bytes_per_s | . < $BOTTLENECK_BOUND and . > $BOTTLENECK_BOUND / 2"
    done
}

@test "two groups behind one link are congestion, and a bisection adds up to that link" {
    local uplink="from=node[345] to=[hn]*[d12] rate=${SOUND}Mb/s; from=[hn]*[d12] to=node[345] rate=${SOUND}Mb/s"
    shaped_nodes 6
    behind_uplink "$SOUND" 3 4 5
    agrees 0 "$uplink" mesh --pattern bisection "${LOAD[@]}" --tolerance 40%
    holds '.congestion.groups == [[0, 1, 2], [3, 4, 5]]'
    holds ".load.bandwidth_bytes_per_s | . < $BOTTLENECK_BOUND and . > $BOTTLENECK_BOUND / 2"
}

@test "an incast adds up to the receiver's link" {
    shaped_nodes 4
    limit_port port02 "$SOUND"
    shape 3 4
    agrees 0 'from=node3 rate=4Mb/s' mesh --pattern incast --root 2 "${LOAD[@]}"
    holds ".load.bandwidth_bytes_per_s | . < $BOTTLENECK_BOUND and . > $BOTTLENECK_BOUND / 2"
    holds '.results | min_by(.share).from == 3'
}

jumbo_nodes() { # COUNT
    local node
    make_nodes "$1"
    for node in "${!NODE[@]}"; do
        ip -n "${NODE[node]}" link set rail0 mtu 9000 gso_max_segs 1
        ip -n "$SWITCH" link set "port0$node" mtu 9000
    done
}

@test "a switch port with a small MTU is named with the largest size that passes" {
    jumbo_nodes 3
    steady_times
    ip -n "$SWITCH" link set port02 mtu 1500
    agrees 1 'host=node2 largest=1435' mesh --iters 20 --warmup 1 -w 1 --wait sleep -s 8,64K
    holds '.suspects[0] | .cause == "mtu" and (.reason | test("up to 14[0-9]{2} bytes pass.*about 15[0-9]{2},"))'
}

@test "an adapter's MTU and its counters are read from the system" {
    jumbo_nodes 3
    steady_times
    ip -n "${NODE[1]}" link set rail0 mtu 1500
    FAULT=pause PAUSE_AT=run start_on_nodes mesh -t bw -s 1K --iters 4 --wait sleep --timeout 1m
    eventually test -e paused
    ip -n "$SWITCH" -batch - <<<$'link set port02 down\nlink set port02 up'
    eventually link_is_up "${NODE[2]}" rail0
    touch go
    nodes_end_with 1
    holds '[.hosts[] | [.findings[].id]] == [[], ["mtu-differs"], []] and [.suspects[].rank] == [2]
        and any(.suspects[0].counters[]; . == {device: "rail0", counter: "carrier_down_count", increase: 1, rank: 2})'
}

@test "with one host at half rate, coll --split shows only its group as slow" {
    shaped_nodes 4
    shape 3 $((SOUND / 2))
    on_nodes 0 coll --split mod:2 --op all_reduce -s 256K -n 5 --warmup 1 -r 3 --wait sleep
    # No group can beat its slowest shaper, so the first is faster than half the rate allows.
    holds "[.results[] | [.group, .busbw_bytes_per_s > $SOUND * 125000 * 0.55]] == [[[0, 2], true], [[1, 3], false]]"
}
