load helpers

finds() { # ID SEVERITY PATTERN
    holds "any(.hosts[0].findings[]; .id == \"$1\" and .severity == \"$2\"
        and (.problem + \" \" + .remedy | test(\"$3\")))"
}

@test "info lists transports, devices and memory types, and makes no key" {
    unset UCXTOOL_KEY
    ucxtool 0 info
    holds '.hosts | length == 1'
    holds '.hosts[0] | any(.transports[]; . == {"name": "tcp", "device": "lo", "type": "network"})
        and any(.transports[]; .name == "posix") and .memory_types[0] == "host"
        and any(.devices[]; .name == "lo" and .up and .usable and .link_bytes_per_s == null)'
    [[ ! -e $HOME/.config ]]
}

@test "info HOST describes both ends, and the paths that bench then takes" {
    start_listener
    ucxtool 0 info "$HOST"
    holds '[.hosts[] | .role, (.transports | length > 0)] == ["client", true, "server", true]'
    local info=$REPORT
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -m all -t bw -s 8,1M
    holds '[.results[] | {mode, size_bytes, transports, mem, peer_mem, staged, gpu_direct, protocol, protocol_detail}]
        == $info[0].paths' --slurpfile info "$info"
    ucxtool 1 info "$HOST" --tls tcp --expect-transport shm
    run -0 "$UCXTOOL" info "$HOST" --tls tcp --format text
    [[ $output == *server:*transports*'get'*'1 MiB  tcp/lo'* ]]
}

@test "info gives link rates, and names ports that are down or that UCX cannot use" {
    with_rdma_ports mlx5_0:ACTIVE mlx5_1:DOWN mlx5_2:INIT
    ucxtool 0 info
    holds '[.hosts[0].devices[] | select(.kind == "rdma") | .name, .up, .link_bytes_per_s]
        == ["mlx5_0:1", true, 25e9, "mlx5_1:1", false, 25e9, "mlx5_2:1", false, 25e9]'
    finds rdma-unusable warning mlx5_0:1
    finds port-down warning 'mlx5_1:1.*cable'
    finds port-down warning 'mlx5_2:1.*subnet manager'
}

@test "info names the error counters that have stopped at their maximum" {
    local counters=class/infiniband/mlx5_0/ports/1/counters
    with_rdma_ports mlx5_0:ACTIVE
    mkdir "$counters"
    echo 65535 >"$counters/symbol_error"
    echo 255 >"$counters/port_rcv_errors"
    echo 15 >"$counters/local_link_integrity_errors"
    ucxtool 0 info
    finds counters-full warning ': mlx5_0:1 local_link_integrity_errors, mlx5_0:1 symbol_error reset.*perfquery'
}

@test "beside RDMA, info and a failed registration both name a low memlock limit" {
    with_rdma_ports mlx5_0:ACTIVE
    ulimit -l 64
    ucxtool 0 info
    holds '.hosts[0].memlock_bytes == 65536'
    finds memlock warning '64 KiB.*ulimit -l unlimited'
    with_fault register
    ucxtool 6 bench
    fails_with system 'register.*memlock limit is 64 KiB.*ulimit -l unlimited'
}

@test "info names blocked cma, and bench works without it" {
    with_fault cma
    ucxtool 0 info
    finds cma warning 'blocked'
    ucxtool 0 bench "${QUICK[@]}" -m all -s 1M
    holds 'all(.results[].transports[]; test("^cma") | not)'
}

@test "a host without RDMA or a GPU has no findings, and neither has a subnet manager's device" {
    [[ ! -e /dev/nvidiactl && ! -e /dev/kfd ]] || skip_even_in_ci "this machine has a GPU driver"
    with_rdma_ports smi0:INIT
    ulimit -l 64
    ucxtool 0 info
    holds '.hosts[0] | .findings == [] and (any(.devices[]; .kind == "rdma") | not)'
}
