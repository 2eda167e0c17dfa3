# Real devices: the bytes that each one carries, and those that the user has named.
load helpers
load fabric

LARGE=(--tls tcp -t bw -s 1M -n 16 -r 2)
PAYLOAD=$((32 << 20))

@test "unit: which devices count as used" {
    "$BUILD/tests/unit/traffic"
}

@test "an RDMA port counts its data in words of four bytes" {
    local counters=class/infiniband/mlx5_0/ports/1/counters
    with_rdma_ports mlx5_0:ACTIVE rxe0:ACTIVE
    mkdir "$counters"
    echo 2305843009213693953 >"$counters/port_xmit_data"
    echo 250 >"$counters/port_rcv_data"
    [[ $("${CLIENT_IN[@]}" "$BUILD/tests/unit/traffic" mlx5_0:1) == '9223372036854775812 1000' ]]
    run -1 "${CLIENT_IN[@]}" "$BUILD/tests/unit/traffic" rxe0:1
}

@test "a port is at fault if a counter fills up, or if its RoCE interface has CRC errors" {
    local port=class/infiniband/mlx5_0/ports/1 interface=class/net/roce0/statistics
    with_rdma_ports mlx5_0:ACTIVE
    mkdir -p "$port"/{counters,gid_attrs/ndevs} "$interface"
    echo roce0 >"$port/gid_attrs/ndevs/0"
    echo 65533 | tee "$port"/counters/{symbol_error,port_rcv_errors} "$interface/rx_crc_errors"
    # shellcheck disable=SC2094 # The writer waits for the reader's output.
    {
        eventually grep -q ready risen
        echo 65535 >"$port/counters/symbol_error"
        echo 65534 >"$port/counters/port_rcv_errors"
        echo 65633 >"$interface/rx_crc_errors"
    } | "${CLIENT_IN[@]}" "$BUILD/tests/unit/counters" >risen
    diff risen - <<<'ready
mlx5_0:1 port_rcv_errors +1 sound
mlx5_0:1 symbol_error +2 fault
mlx5_0:1 rx_crc_errors +100 fault'
}

@test "a row has the bytes that each device sent while it was timed" {
    two_hosts
    start_listener
    ucxtool 0 bench "$HOST" "${LARGE[@]}" -m tag,get -t lat,bw,bibw --expect-rails 1
    holds "def sent: . >= $PAYLOAD and . < 1.1 * $PAYLOAD;
        [.results[] | .device_bytes // {} | map_values(sent)] == [{}, {left: true}, {left: true, right: true},
            {}, {right: true}, {left: true, right: true}]"
    ucxtool 1 bench "$HOST" "${LARGE[@]}" --expect-rails 2
    fails_with check 'expected 2 rails, .* used 1 .*left sent 3'
}

@test "a device that an option names is used within one host too, or the run fails" {
    two_hosts
    ucxtool 0 bench "${QUICK[@]}" -s 8 --device lo
    holds 'all(.results[]; .transports == ["tcp/lo"]) and any(.checks[]; .kind == "device" and .verdict == "pass")'
    ucxtool 1 bench "${QUICK[@]}" -s 8 --device left
    fails_with check 'sent by lo instead of left'
    ucxtool 1 coll --ranks 2 "${BRIEF[@]}" -s 8 --op all_reduce --device left
    fails_with check 'sent by lo instead of left'
    ucxtool 2 bench --device left --tls shm
    fails_with usage 'use none'
    UCX_NET_DEVICES=left ucxtool 0 bench "${QUICK[@]}" -s 8 --expect-transport shm
}

# bats test_tags=not:sanitized
@test "a rail that has an address is one without a carrier too, and so is an RDMA port without a manager" {
    local node
    make_nodes 2 2
    steady_times
    for node in 0 1; do
        ip -n "$SWITCH" link set "port1$node" down
    done
    on_nodes 1 mesh --per-device -t lat -n 20
    fails_with check rail1
    for node in 0 1; do
        ip -n "${NODE[node]}" address flush dev rail1
    done
    on_nodes 0 mesh --per-device -t lat -n 20

    mkdir -p class/net class/infiniband/mlx5_0/ports/1
    ln -s /sys/devices/virtual/net/{lo,rail0} class/net
    echo '2: INIT' >class/infiniband/mlx5_0/ports/1/state
    for node in 1 0; do
        RANK_IN=(ip netns exec "${NODE[node]}" sh -c 'mount --bind class /sys/class && exec "$@"' sh)
        start_rank "$node" 2 mesh --per-device -t lat -n 20
    done
    nodes_end_with 1
    fails_with check mlx5_0:1
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "--together finds the two of four shaped rails that share a bottleneck" {
    local rail options=(mesh --per-device --together -t bw -s 16K -w 4 --time 150ms --wait sleep)
    shaped_nodes 2 4
    on_nodes 0 "${options[@]}"
    ip -n "$SWITCH" link add shared up type ifb || skip_even_in_ci "the kernel has no ifb"
    limit_port shared "$SOUND"
    for rail in 1 2; do
        tc -n "$SWITCH" qdisc add dev "port${rail}1" ingress
        tc -n "$SWITCH" filter add dev "port${rail}1" ingress u32 match u32 0 0 action mirred egress redirect dev shared
    done
    on_nodes 1 "${options[@]}"
    holds '[.suspects[] | [.from, .to, .device, .cause]] == [[1, 0, "rail1", "shared"], [1, 0, "rail2", "shared"]]'
}
