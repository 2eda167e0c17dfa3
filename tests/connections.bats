# How many connections a transfer chooses, and which devices and CPUs they get.
load sync
load group

ALL=(--device 'rail0,rail1,rail2,rail3')

# The file is worth a connection on each rail and no more, however many cores are free.
four_rails() { # [NODES]
    make_nodes "${1:-2}" 4
    BIND=10.0.0.2
    CLIENT_IN=(ip netns exec "${NODE[0]}")
    LISTENER_IN=(ip netns exec "${NODE[1]}")
    random_file file 17M
}

devices_are() { # JSON
    holds "all(.results[]; [.connections[].device] == $1 and [.connections[].peer_device] == $1)"
}

each_rail_has_sent() { # NODE BYTES
    local rail
    for rail in rail{0..3}; do
        (($(ip netns exec "${NODE[$1]}" cat "/sys/class/net/$rail/statistics/tx_bytes") >= $2)) || return
    done
}

@test "send and get deal a file out over all named devices, unless -P says otherwise" {
    four_rails
    serve_dir
    ucxtool 0 send "$SERVED" file "${ALL[@]}"
    devices_are '["rail0", "rail1", "rail2", "rail3"]'
    holds ".warnings == [] and (.results[0] | .pairs == 4 and .checksum == \"$(digest_of file)\"
        and ([.connections[].sent_bytes] | add) == .sent_bytes)"
    each_rail_has_sent 0 $((4 << 20))
    ucxtool 0 get "$SERVED" file --dir . "${ALL[@]}"
    each_rail_has_sent 1 $((4 << 20))
    cmp file served/file
    ucxtool 0 send "$SERVED" file --device rail1,rail3 -P 3
    devices_are '["rail1", "rail3", "rail1"]'
    ucxtool 0 send "$SERVED" file "${ALL[@]}" -P 1
    holds '.results[0] | .pairs == 1 and .connections == null'
}

@test "sync chooses for a chain of hosts too" {
    four_rails 3
    make_hosts n1 n2
    on_host_use n1 ip netns exec "${NODE[1]}"
    on_host_use n2 ip netns exec "${NODE[2]}"
    ucxtool 0 sync file 'n[1-2]:' "${ALL[@]}"
    devices_are '["rail0", "rail1", "rail2", "rail3"]'
    each_rail_has_sent 1 $((4 << 20))
    cmp file n1/file
    cmp file n2/file
}

@test "a listener's limits lower the choice, and a stream takes one connection without a warning" {
    four_rails
    serve_dir --data-ports 21000-21015
    ucxtool 0 send "$SERVED" file "${ALL[@]}"
    holds '.results[0].pairs == 2'
    start_server recv -o /dev/null
    ucxtool 0 send "$HOST" file "${ALL[@]}"
    holds '.results[0].pairs == 1 and (any(.warnings[]; test("-P")) | not)'
    LISTENER_IN+=(prlimit --nproc=100)
    serve_dir
    ucxtool 0 send "$SERVED" file "${ALL[@]}"
    holds '.results[0].pairs == 3'
    cmp file served/file
}

@test "--resume keeps what has arrived, though another number is chosen" {
    four_rails
    serve_dir
    start_before_commit send "$SERVED" file "${ALL[@]}"
    kill -KILL "$CLIENT"
    eventually has_lines 1 "$LOG"
    change_at file $((9 << 20)) 10
    ucxtool 0 send "$SERVED" file --device rail0,rail1 --resume
    holds ".results[0] | .pairs == 2 and .sent_bytes == 1048576 and .checksum == \"$(digest_of file)\""
    cmp file served/file
}

@test "--bwlimit holds for all connections together" {
    random_file file 8M
    serve_dir
    ucxtool 0 send "$SERVED" file -P 4 --bwlimit 10MB/s --no-sync
    holds '.results[0] | .pairs == 4 and .bandwidth_bytes_per_s < 10500000'
    cmp file served/file
}

@test "a connection runs on the NUMA node of its device" {
    local cpu
    (($(nproc) > 1)) || skip "needs two CPUs"
    [[ -e /sys/devices/system/node/node0/cpulist ]] || skip "the kernel has no NUMA nodes"
    four_rails
    serve_dir
    cpu=$(awk -F '[\t,-]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    echo "$cpu" >cpulist
    mkdir -p rail1/device
    "${CLIENT_IN[@]}" cp /sys/class/net/rail1/{carrier,flags,ifindex,mtu,speed,type} rail1
    echo 0 >rail1/device/numa_node
    CLIENT_IN+=(sh -c 'mount --bind rail1 /sys/class/net/rail1 &&
        mount --bind cpulist /sys/devices/system/node/node0/cpulist && exec "$@"' sh)
    ucxtool 0 send "$SERVED" file --device rail0,rail1
    holds "[.results[0].connections[] | .cpus == \"$cpu\"] == [false, true]"
}

@test "a transfer fails if its data takes another device than the one named" {
    four_rails
    serve_dir
    # Newer UCX would notice a narrower route itself, and refuse to connect.
    ip -n "${NODE[0]}" route prepend 10.1.0.0/24 dev rail0
    ucxtool 1 send "$SERVED" file --device rail1
    fails_with check 'sent by rail0 instead of rail1'
    ucxtool 1 send "$SERVED" file --device rail1,rail2
    fails_with check 'sent by rail0 instead of rail1,rail2'
    ucxtool 1 get "$SERVED" file -o copy --device rail1
    fails_with check 'sent by rail0 instead of rail1'
    ip -n "${NODE[0]}" route del 10.1.0.0/24 dev rail0
    ip -n "${NODE[1]}" route prepend 10.1.0.0/24 dev rail0
    ucxtool 1 get "$SERVED" file --dir . --device rail1
    fails_with check 'sent by rail0 instead of rail1'
}
