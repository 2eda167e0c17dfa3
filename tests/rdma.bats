# The verbs path, with both ends on one adapter. scripts/check-rdma runs these on soft-RoCE. With
# hardware, set RDMA_DEVICE to a port such as mlx5_0:1.
#
#   RDMA_ADDRESS   an address of this machine off loopback, for the test of the default devices
#   OTHER_UCXTOOL  a build on another UCX, which may fail there but not hang
# bats file_tags=fabric,not:system,not:sanitized,not:new-ucx
load transfer

RC=(--tls rc --expect-transport rdma)
FEW=(--iters 5 --warmup 1 --repeats 1)

on_rdma() {
    [[ -n ${RDMA_DEVICE:-} ]] || skip "needs RDMA; set RDMA_DEVICE, or run scripts/check-rdma"
    export UCX_NET_DEVICES=$RDMA_DEVICE
}

# Root may lock any amount of memory.
with_memlock() { # KIBIBYTES
    CLIENT_IN=(prlimit "--memlock=$(($1 << 10))")
    ((EUID != 0)) || CLIENT_IN+=(setpriv --bounding-set -ipc_lock --inh-caps -all)
}

@test "info shows the RDMA port, and that every mode takes it" {
    on_rdma
    start_listener
    ucxtool 0 info "$HOST" "${RC[@]}"
    holds 'all(.hosts[]; any(.devices[]; .name == env.RDMA_DEVICE and .kind == "rdma" and .up and .usable and .mtu >= 256))'
    holds '.paths | length == 11 and all(.transports[0] | endswith("/" + env.RDMA_DEVICE))'
}

@test "every mode and test runs over rc" {
    on_rdma
    start_listener
    measures_everything '^rc_' "$HOST" "${RC[@]}"
}

@test "put does not stall over rc, with a long run, a wide window or a sleeping peer" {
    on_rdma
    ucxtool 0 bench "${RC[@]}" -m put -t bw -s 8 -n 20000 -w 1024 -r 1
    ucxtool 0 bench "${RC[@]}" "${FEW[@]}" -m put -s 8,1M --wait sleep
}

@test "every transfer command runs over rc" {
    local mode
    on_rdma
    random_file file 5M
    serve_dir --region r=8M
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file "${RC[@]}"
        cmp file copy
    done
    ucxtool 0 put "$SERVED" r file --offset 1M "${RC[@]}"
    ucxtool 0 get "$SERVED" r --offset 1M --length 5M -o copy "${RC[@]}"
    cmp file copy
    start_server recv -q -o received --expect-transport rdma
    ucxtool 0 send "$HOST" file -P 2 "${RC[@]}"
    server_ends 0
    cmp file received
}

@test "a transfer registers nothing for each chunk, even without UCX's cache" {
    local size
    on_rdma
    export LD_PRELOAD=$BUILD/tests/registrations.so REGISTRATIONS=$PWD/registrations UCX_RCACHE_ENABLE=n
    serve_dir
    for size in 2M 14M; do
        random_file "$size" "$size"
        ucxtool 0 send "$SERVED" "$size" "${RC[@]}"
        mv registrations "$size.log"
    done
    # The larger file has 24 chunks more.
    (($(wc -l <14M.log) < $(wc -l <2M.log) + 8))
}

@test "coll and mesh run over rc" {
    on_rdma
    ucxtool 0 coll --ranks 3 "${RC[@]}" "${FEW[@]}" -s 8,256K
    holds '.results | length == 8'
    steady_times
    ucxtool 0 mesh --ranks 2 "${RC[@]}" "${FEW[@]}" -t bw --timeout 1m
}

@test "the RDMA port is used unasked off loopback, and on loopback when its transport is named" {
    on_rdma
    unset UCX_NET_DEVICES
    ucxtool 0 bench "${RC[@]}" "${FEW[@]}" -s 8
    ucxtool 1 bench --tls ^sm --expect-transport rdma "${FEW[@]}" -s 8
    warns 'over tcp, although the RDMA device'
    [[ -n ${RDMA_ADDRESS:-} ]] || skip "RDMA_ADDRESS is not set"
    BIND=$RDMA_ADDRESS start_listener
    ucxtool 0 bench "$HOST" --tls ^sm --expect-transport rdma "${FEW[@]}" -s 8
}

@test "a peer that is killed over rc gives status 3, long before the timeout" {
    local mode
    on_rdma
    random_file file 12M
    serve_dir
    for mode in tag put get; do
        start_paused "$mode" file --tls rc --timeout 10m
        kill -KILL "$PEER"
        touch go
        ends_with 3 "$CLIENT"
        fails_with peer 'lost the connection'
    done
}

@test "a worker that is stopped over rc ends in the timeout's error" {
    on_rdma
    random_file file 12M
    own_clock
    serve_dir --timeout 1h
    start_paused tag file --tls rc --timeout 40
    kill -STOP "$(runners_of "$PEER")"
    touch go
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'timed out'
}

@test "a low memlock limit is named with its remedy, long before the timeout" {
    local remedy='memlock limit is [0-9]+ [KM]iB.*ulimit -l unlimited'
    on_rdma
    random_file file 1M
    serve_dir
    with_memlock 64
    ucxtool 0 info
    holds 'any(.hosts[0].findings[]; .id == "memlock" and .severity == "warning")'
    ucxtool 6 bench "$HOST" "${RC[@]}" "${FEW[@]}" -s 8 --timeout 10m
    fails_with system "$remedy"
    holds '.error.side == "local"'
    ucxtool 6 coll --ranks 2 "${RC[@]}" "${FEW[@]}" -s 8 --timeout 10m
    fails_with system "$remedy"

    # The common default is enough to start, and not to connect.
    with_memlock 8192
    ucxtool 6 send "$HOST" file "${RC[@]}" --timeout 10m
    fails_with system "$remedy"

    LISTENER_IN=("${CLIENT_IN[@]}") CLIENT_IN=()
    serve_dir
    ucxtool 6 send "$HOST" file "${RC[@]}" --timeout 10m
    fails_with system "$remedy"
    holds '.error.side == "peer"'
}

@test "another UCX release works over rc, or ends with status 3" {
    on_rdma
    [[ -n ${OTHER_UCXTOOL:-} ]] || skip "OTHER_UCXTOOL does not name a build on another UCX"
    new_report
    timeout 100 "$OTHER_UCXTOOL" bench "${RC[@]}" "${FEW[@]}" -s 8 --timeout 10 >"$REPORT" ||
        holds '.error | .kind == "peer" and (.message | test("timed out|timeout"))'
}
