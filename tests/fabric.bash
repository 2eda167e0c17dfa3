# Fabrics of network namespaces with known faults, for the tests and for scripts/bench-mesh.

load "$ROOT/tests/group"

# In Mbit/s. A sound link needs almost no CPU time at its rate. It is a suspect only if it runs at
# under a quarter of that three times in a row, and it hides a slow link only at under a tenth.
SOUND=40
SLOW=1
BANDWIDTH=(mesh -t bw -s 16K -w 1 --time 40ms --warmup 1 --wait sleep --tolerance 75%)
# In bytes a second: twice each rate, since one burst may come on top of a single message.
SOUND_BOUND=$((2 * SOUND * 125000))
SLOW_BOUND=$((2 * SLOW * 125000))

# shape NODE MBITS [DEVICE [TO_NODE MBITS]]: what the node sends, and what it sends to one other.
shape() {
    local tc=(tc -n "${NODE[$1]}") device=${3:-rail0} bucket=(burst 3k cburst 3k quantum 1514)
    "${tc[@]}" class replace dev "$device" parent 1: classid 1:1 htb rate "$2mbit" "${bucket[@]}"
    (($# > 3)) || return 0
    "${tc[@]}" class add dev "$device" parent 1: classid 1:2 htb rate "$5mbit" "${bucket[@]}"
    "${tc[@]}" filter add dev "$device" parent 1: u32 match ip dst "10.0.0.$(($4 + 1))" flowid 1:2
}

shaped_nodes() { # COUNT [RAILS]
    local node rail
    make_nodes "$@"
    for node in "${!NODE[@]}"; do
        for ((rail = 0; rail < ${2:-1}; rail++)); do
            # The shaper would otherwise pass a whole message at once, as one large packet.
            ip -n "${NODE[node]}" link set "rail$rail" gso_max_segs 1
            tc -n "${NODE[node]}" qdisc add dev "rail$rail" root handle 1: htb default 1
            shape "$node" "$SOUND" "rail$rail"
        done
    done
}

suspects_are() {
    holds "[.suspects[] | {kind, rank, hostname, from, to, device} | with_entries(select(.value != null))] == $1"
}

# Takes a node's port out of the switch. The node keeps its carrier, so only its traffic tells.
cut_off() { # NODE
    ip -n "$SWITCH" link set "port0$1" nomaster
}

reconnect() { # NODE
    ip -n "$SWITCH" link set "port0$1" master switch0
}

# Cuts a node off for 1.5 s in every 4, from a moment in the first 2.5 s, until the test ends.
flap() { # NODE [DELAY]
    background sh -c 'sleep "$3" # the phase
        for _ in $(seq 60); do
            ip -n "$1" link set "$2" nomaster && sleep 1.5 # the cut
            ip -n "$1" link set "$2" master switch0 && sleep 2.5 # until the next
        done' sh "$SWITCH" "port0$1" "${2:-1}"
}

# Moves these nodes to a second switch, which one link of that rate joins to the first.
behind_uplink() { # MBITS NODE...
    local node end
    ip -n "$SWITCH" link add far up type bridge
    ip -n "$SWITCH" link add up0 type veth peer name up1
    ip -n "$SWITCH" link set up0 master switch0 up
    ip -n "$SWITCH" link set up1 master far up
    for end in up0 up1; do
        limit_port "$end" "$1"
    done
    for node in "${@:2}"; do
        ip -n "$SWITCH" link set "port0$node" master far
    done
    eventually link_is_up "$SWITCH" up0
}

# Limits what leaves the switch through a port. Its queue is long enough to lose nothing.
limit_port() { # PORT MBITS
    tc -n "$SWITCH" qdisc replace dev "$1" root tbf rate "$2mbit" burst 16k limit 8m
}

has_sent() { # NODE BYTES
    (($(ip netns exec "${NODE[$1]}" cat /sys/class/net/rail0/statistics/tx_bytes) >= $2))
}
