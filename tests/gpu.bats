# GPU memory on the doubles of tests/doubles, which fault when the host touches it.
load gpu

with_doubles() {
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
}

needs_cuda_in_ucx() {
    with_doubles
    ucx_knows cuda || skip "needs a UCX with its CUDA module"
}

needs_no_gpu() {
    ucxtool 0 info
    holds '.hosts[0].gpus == []' >/dev/null || skip_even_in_ci "needs a machine with no GPU"
}

@test "the double's memory faults when the host touches it" {
    with_doubles
    run -139 "$PYTHON" -c 'import ctypes
hip, address = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p()
assert hip.hipInit(0) == hip.hipSetDevice(0) == hip.hipMalloc(ctypes.byref(address), 8) == 0
ctypes.string_at(address, 1)'
    "$BUILD/tests/tools/gpu-copy" rocm 1M | jq -e '.device > 0 and .in > 0 and .out > 0'
}

# bats test_tags=not:system,not:sanitized
@test "no process starts the GPU's driver unless an end has GPU memory, or a setting asks for it" {
    needs_cuda_in_ucx
    export GPU_STARTS=$PWD/started
    random_file file 1M
    serve_dir
    ucxtool 0 send "$SERVED" file
    ucxtool 0 bench "$SERVED" "${QUICK[@]}" -s 8
    ucxtool 0 coll --ranks 2 "${QUICK[@]}" -s 8
    [[ ! -e started ]]
    UCX_CUDA_COPY_BW=10GBs ucxtool 0 bench "${QUICK[@]}" -s 8
    holds '.hosts[0].ucx_config.UCX_CUDA_COPY_BW == "10GBs"'
    rm started
    ucxtool 0 send "$SERVED" file --peer-mem cuda
    holds '.results[0].staged | not'
    rm started
}

@test "memory that UCX does not know is staged in every mode, with a warning" {
    with_doubles
    ! ucx_knows rocm || skip "needs a UCX without its ROCm module"
    measures_on rocm rocm:1
    warns 'rocm memory is staged .* on this end, .*UCX_PREFIX'
    holds 'all(.results[]; .staged and .gpu_direct == false)'
}

# bats test_tags=slow
@test "staging works over tcp, asleep, with several pairs, and with managed memory" {
    with_doubles
    ! ucx_knows rocm || skip "needs a UCX without its ROCm module"
    measures_on host rocm --tls tcp
    measures_on rocm host --wait sleep --tuned -P 2
    measures_on cuda-managed rocm --tls tcp --tuned -w 3
}

@test "a staged message really comes from and goes to the device, through pinned memory" {
    local mode
    with_doubles
    for mode in "${MODES[@]}"; do
        rm -f copies.log
        GPU_LOG=$PWD/copies.log ucxtool 0 bench -m "$mode" -t bw -s 4M -n 10 --warmup 0 -r 1 --mem cuda --staged
        holds '.results[0].staged'
        # The timed ten, and one that is verified.
        [[ $(awk '/pinned/ { sum[$1] += $2 } END { print sum["device>pinned"], sum["pinned>device"] }' \
            copies.log) == "$((11 << 22)) $((11 << 22))" ]]
    done
}

# bats test_tags=alone,not:sanitized
@test "a staged run never reads above a shaped link" {
    two_hosts
    with_doubles
    tc -n "$A" qdisc add dev left root tbf rate 200mbit burst 64kb latency 20ms
    start_listener
    ucxtool 0 bench "$HOST" --tls tcp -m tag,put -t bw -s 256K --time 300ms -r 2 --mem cuda --staged
    holds 'all(.results[]; [.repeats[].bandwidth_bytes_per_s / 25e6] | max | . >= 0.9 and . <= 1)'
}

# bats test_tags=not:system,not:sanitized
@test "UCX is given memory that it knows, in every mode and mix" {
    needs_cuda_in_ucx
    measures_on cuda cuda:1
    holds 'all(.results[]; .staged | not) and (any(.warnings[]; test("staged|one GPU")) | not)'
    measures_on cuda host
    measures_on host cuda --tuned
    measures_on cuda-managed cuda
    holds 'all(.results[]; .gpu_direct != true)'
    measures_on cuda cuda --tls tcp
    holds 'all(.results[]; (.staged | not) and .gpu_direct == false and .transports == ["tcp/lo"])'
}

# bats test_tags=not:system,not:sanitized
@test "the direct path needs the driver alone, and not UCX's hooks into the CUDA runtime" {
    local hooks
    needs_namespaces
    needs_cuda_in_ucx
    hooks=$(ldd "$UCXTOOL" | awk '/libucs/ { sub(/[^\/]*$/, "", $3); print $3 }')ucx/libucm_cuda.so.0
    CLIENT_IN=(unshare --mount sh -c 'mount --bind /dev/null "$0" && exec "$@"' "$hooks")
    ucxtool 0 bench "${QUICK[@]}" -m tag,am,put -s 1M --mem cuda --expect-direct
}

# bats test_tags=not:system,not:sanitized
@test "a host with no GPU works with one that has, in every mode" {
    needs_cuda_in_ucx
    serve_dir --region r=3M:cuda
    CLIENT_IN=(env -u LD_LIBRARY_PATH)
    needs_no_gpu
    measures_on host cuda "$SERVED"
    warns "staged .* on the peer, because the other end's UCX has no support"
    SIZES=3M transfers_on host cuda --tls tcp
    ucxtool 0 put "$SERVED" r file
    piped 0 get "$SERVED" r >copy
    cmp file copy
}

# bats test_tags=not:system,not:sanitized
@test "gpu_direct is true exactly when the GPUs copied nothing to or from the host" {
    local mode tuned
    needs_cuda_in_ucx
    for tuned in --wait=spin --tuned; do
        for mode in "${MODES[@]}"; do
            rm -f copies.log
            GPU_LOG=$PWD/copies.log ucxtool 0 bench -m "$mode" -t bw -s 4M -n 20 -r 1 --mem cuda "$tuned"
            # Filling and checking take 16 MiB through the host, and the run itself has 80.
            holds ".results[0].gpu_direct == ($(awk '/host|pinned/ { sum += $2 } END { print sum }' copies.log) <= 16777216)"
            echo "$mode $(jq .results[0].gpu_direct "$REPORT")" >>found
        done
    done
    [[ $(grep true found | cut -d ' ' -f 1 | xargs) == 'tag am put tag am put get' ]]
}

# bats test_tags=not:system,not:sanitized
@test "UCX does not ask the driver for the type of a buffer with every message" {
    local mode
    needs_cuda_in_ucx
    for mode in tag am put get; do
        rm -f lookups
        GPU_LOOKUPS=$PWD/lookups ucxtool 0 bench -m "$mode" -t bw -s 1M -n 500 -r 1 --mem cuda --tuned
        (($(wc -l <lookups) < 250))
    done
}

# bats test_tags=not:system,not:sanitized
@test "with host memory at one end, --tuned stages put and get, and no message counts as direct" {
    needs_cuda_in_ucx
    ucxtool 0 bench "${QUICK[@]}" -m tag,am,put,get -s 4M --mem cuda --peer-mem host --tuned
    holds 'all(.results[]; .gpu_direct != true and .staged == (.mode == "put" or .mode == "get"))'
    warns 'without GPUDirect RDMA'
}

# bats test_tags=not:system,not:sanitized
@test "a module of UCX that does not load is named with what it lacks" {
    needs_cuda_in_ucx
    mkdir driver
    cp "$BUILD"/tests/doubles/libcuda.so.1 driver
    export LD_LIBRARY_PATH=$PWD/driver
    ! ucx_knows cuda || skip_even_in_ci "needs a machine without NVIDIA's management library"
    ucxtool 0 info
    holds 'any(.hosts[0].findings[]; .problem | test("cannot load its cuda module.*libnvidia-ml"))'
    ucxtool 0 bench "${QUICK[@]}" -s 8 --mem cuda
    warns 'could not load its module'
}

@test "--expect-direct passes only for data that is known to have gone directly" {
    with_doubles
    ucxtool 1 bench "${QUICK[@]}" -s 1M --expect-direct
    fails_with check 'used no GPU memory'
    ucxtool 1 bench "${QUICK[@]}" -s 1M --mem cuda --staged --expect-direct
    fails_with check 'was staged'
}

# bats test_tags=not:system,not:sanitized
@test "--expect-direct tells the paths of UCX apart" {
    needs_cuda_in_ucx
    ucxtool 0 bench "${QUICK[@]}" -s 1M --mem cuda --expect-direct --expect-transport cuda_ipc
    ucxtool 1 bench "${QUICK[@]}" -s 1M --mem cuda --tls tcp --expect-direct
    fails_with check 'copied through it by UCX'
    ucxtool 1 bench "${QUICK[@]}" -s 1M --mem cuda --ucx PROTO_ENABLE=n --expect-direct
    fails_with check 'not known'
    ucxtool 0 bench "${QUICK[@]}" -s 1M --mem cuda --tls ^cuda
    warns 'UCX_TLS rules out'
    serve_dir --region r=4M:cuda
    random_file file 4M
    ucxtool 0 put "$SERVED" r file --mem cuda --expect-direct
    piped 0 get "$SERVED" r --mem cuda --expect-direct >copy
    ucxtool 0 send "$SERVED" file --mem cuda --expect-direct
}

# bats test_tags=not:system,not:sanitized
@test "CUDA buffers have the fabric handles that NVLink between hosts needs" {
    needs_cuda_in_ucx
    export GPU_MNNVL=1
    ucxtool 0 bench "${QUICK[@]}" -m tag,put,get -t bw -s 1M --mem cuda --peer-mem cuda:1 --tuned \
        --expect-direct --expect-transport cuda_ipc
    serve_dir
    random_file file 3M
    ucxtool 0 send "$SERVED" file --mem cuda --expect-direct
    cmp file served/file
    ucxtool 6 bench --peer-mem cuda -s 600M --timeout 10m
    fails_with system 'out of GPU memory on the peer: 600 MiB more is needed, and CUDA device 0 has 424 MiB'
}

# bats test_tags=not:system,not:sanitized
@test "GPUs without peer access fall back on the host, and need little memory for that" {
    needs_cuda_in_ucx
    export GPU_NO_IPC=1 GPU_TAKEN_MIB=600
    ucxtool 0 bench "${QUICK[@]}" -m tag,am,put,get -s 1M --mem cuda --peer-mem cuda:1 --tuned
    holds 'all(.results[]; .gpu_direct != true)'
    serve_dir
    random_file file 3M
    ucxtool 0 send "$SERVED" file --mem cuda
    cmp file served/file
}

# bats test_tags=not:system,not:sanitized
@test "a load between host buffers proves nothing about a link between GPUs" {
    needs_cuda_in_ucx
    ucxtool 7 bench "${QUICK[@]}" -m put -s 1M --mem cuda --peer-mem cuda:1 --load 100% --max-p99 1m
    fails_with unsettled 'not over the link between the GPUs'
}

# bats test_tags=not:system,not:sanitized
@test "a put over NVLink is named so behind more than 16 other lanes" {
    local rail
    needs_cuda_in_ucx
    needs_namespaces
    A=ucxtool-test-$BASHPID-a
    ip netns add "$A"
    NAMESPACES=("$A")
    for rail in {1..18}; do
        echo "link add rail$rail up type veth peer name end$rail"
        echo "link set end$rail up"
        echo "address add 10.$rail.0.1/24 dev rail$rail"
    done | ip -n "$A" -batch -
    ip -n "$A" link set lo up
    eventually link_is_up "$A" rail18
    CLIENT_IN=(ip netns exec "$A")
    UCX_NET_DEVICES=all ucxtool 0 bench "${QUICK[@]}" -m put -t bw -s 1M --mem cuda --peer-mem cuda:1 \
        --tls tcp,cuda --ucx MULTI_LANE_MAX_RATIO=1000 --ucx MAX_EAGER_RAILS=18 --ucx MAX_RNDV_RAILS=18
    holds '.results[0] | .transports == ["cuda_ipc/cuda"] and .gpu_direct'
}

@test "reports name each end's GPU, and warn when it is the same one" {
    with_doubles
    ucxtool 0 bench "${QUICK[@]}" -s 8 --mem CUDA:1
    warns 'both ends are on one GPU, GPU-c1c1c1c1-c1c1-c1c1-c1c1-c1c1c1c1c1c1, so no link'
    holds 'all(.hosts[].gpu; .name == "CUDA Double 1" and .index == 1 and .pci_address == "0000:1b:00.0"
        and (.driver | startswith("CUDA 12.4")) and (.uuid | startswith("GPU-c1")))'
    "$UCXTOOL" bench "${QUICK[@]}" -s 8 --mem rocm --peer-mem host --format text >table 2>stderr
    grep -q 'client: .*ROCm Double 0 at 0000:1a:00.0' table
    grep -q 'tag latency, rocm and host memory' table
    grep -Eq '/memory, staged, sent (at once|when)' table
}

@test "ROCm GPUs that have no UUID are told apart" {
    with_doubles
    export HIP_NO_SERIAL=1
    ucxtool 0 bench "${QUICK[@]}" -s 8 --mem rocm:0 --peer-mem rocm:1 --staged
    holds '[.hosts[].gpu.uuid] == ["GPU-XX-\($host)-\(.hosts[].gpu.pci_address)"]
        and (any(.warnings[]?; test("one GPU")) | not)' --arg host "$(uname -n)"
    ucxtool 0 bench "${QUICK[@]}" -s 8 --mem rocm:1 --peer-mem rocm:1 --staged
    warns 'both ends are on one GPU'
}

@test "an early HIP maps a listener's region too" {
    with_doubles
    HIP_EARLY=1 start_listener --region r=4K:rocm
    piped 0 get "$HOST" r | cmp - <(head -c 4K /dev/zero)
}

@test "RCCL gets the setting that it needs, and runs its own all-to-all" {
    with_doubles
    ucxtool 0 coll --ranks 2 --mem rocm -n 2 -r 1 -s 9001 --op all_to_all,sendrecv
    HSA_NO_SCRATCH_RECLAIM=0 ucxtool 6 coll --ranks 2 --mem rocm -n 2 -r 1 -s 8
    fails_with system 'RCCL cannot join'
    holds '.plan.environment.HSA_NO_SCRATCH_RECLAIM == "0"'
}

@test "info lists the GPUs, whether UCX can use them, and the paths for their memory" {
    with_doubles
    ucxtool 0 info
    holds '.hosts[0] | .memory_types as $types | [.gpus[] | "\(.runtime):\(.index)"] == ["cuda:0", "cuda:1", "rocm:0", "rocm:1"]
        and all(.gpus[]; .runtime as $runtime | .usable == any($types[]; . == $runtime))
        and any(.findings[]; .id == "gpu" and .severity == "warning")'
    "$UCXTOOL" info --format text | grep 'rocm:1 ROCm Double 1, 1.07 GB, 0000:1b:00.0, HIP 6.2'
    start_listener
    ucxtool 0 info "$HOST" --mem rocm --staged
    holds '(.hosts[1].gpus | length == 4) and (.paths | length == 10 and all(.staged))'
}

@test "every transfer works in GPU memory" {
    with_doubles
    serve_dir
    SIZES="0 1 $((5 * CHUNK + 1))" transfers_on cuda cuda:1
}

# bats test_tags=slow
@test "every transfer works between different kinds of memory" {
    with_doubles
    serve_dir
    SIZES=3M transfers_on host cuda --tls tcp
    SIZES=3M transfers_on cuda-managed host
    SIZES=3M transfers_on rocm cuda
    holds '.results[0].staged'
}

@test "a transfer's bytes really pass through both GPUs" {
    with_doubles
    export GPU_LOG=$PWD/copies.log
    serve_dir --handler 'cat=cat'
    random_file file $((4 * CHUNK))
    piped 0 am "$SERVED" cat file --mem rocm --staged >copy
    cmp file copy
    rm copies.log
    ucxtool 0 put "$SERVED" file file --mem rocm --staged
    [[ $(sort copies.log | uniq -c | xargs) == "8 device>pinned $CHUNK 8 pinned>device $CHUNK" ]]
}

@test "the GPU copies the next chunk before the last is sent" {
    with_doubles
    serve_dir
    random_file file $((9 * CHUNK))
    GPU_DEPTHS=$PWD/depths ucxtool 0 send "$SERVED" file --mem rocm --peer-mem host
    cmp file served/file
    # A staged chunk takes two copies.
    (($(sort -n depths | tail -1) > 2))
}

@test "a region on a GPU is read once, with copies that overlap, and can be filtered into itself" {
    with_doubles
    random_file file $((20 * CHUNK))
    GPU_LOG=$PWD/copies.log GPU_DEPTHS=$PWD/depths start_listener --region "r=$((20 * CHUNK)):rocm"
    ucxtool 0 put "$HOST" r file
    rm copies.log depths
    piped 0 get "$HOST" r | cmp - file
    [[ $(sort copies.log | uniq -c | xargs) == "20 peer>pinned $CHUNK" ]]
    (($(sort -n depths | tail -1) > 1))
    piped 0 get "$HOST" r | tr a b | ucxtool 0 put "$HOST" r
    piped 0 get "$HOST" r | cmp - <(tr a b <file)
}

@test "between two hosts, GPU data is staged and encrypted by default" {
    local mode
    with_doubles
    two_hosts
    serve_dir
    random_file file $((2 * CHUNK + 5))
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file --mem cuda
        cmp file copy
        holds '.results[0] | .staged and .encrypted'
        warns 'because it is encrypted'
    done
}

@test "recv chooses its own memory, and a tree resumes through it" {
    with_doubles
    mkdir tree served
    random_file tree/file 9M
    start_server recv -q --dir served --mem rocm:1
    ucxtool 0 send "$HOST" tree -P 2 --resume
    holds '.results[0].peer_mem == "rocm" and .hosts[1].gpu.index == 1'
    server_ends 0
    same_trees tree served/tree
    start_server recv -q --dir served --mem host
    ucxtool 2 send "$HOST" tree --peer-mem cuda
    fails_with usage 'the peer has this in host memory'
}

@test "a CUDA region survives killed clients" {
    with_doubles
    keeps_region cuda:1
}

has_only_holders() {
    [[ $(pgrep -c -P "$LISTENER") == 2 ]]
}

# bats test_tags=slow
@test "a ROCm region does too, and ends with its listener" {
    local holders
    with_doubles
    keeps_region rocm
    eventually has_only_holders
    mapfile -t holders < <(pgrep -P "$LISTENER")
    kill -KILL "${holders[0]}"
    piped 6 get "$SERVED" copy >got
    fails_with system "process that holds the region 'copy' may have ended"
    kill "$LISTENER"
    ends_with 0 "$LISTENER"
    are_gone "${holders[@]}"
}

@test "a host region is never reported as GPU memory, and a managed one is refused" {
    with_doubles
    start_listener --region r=1M
    ucxtool 0 put "$HOST" r --mem cuda <<<data
    holds '.results[0].id == "put/transfer/cuda-host" and .hosts[1].gpu == null'
    ucxtool 2 put "$HOST" r --peer-mem cuda <<<data
    run -2 "$UCXTOOL" listen --region r=1M:cuda-managed
    [[ $output == *'cannot share managed memory'* ]]
}

@test "data that is damaged in GPU memory gives status 5" {
    with_doubles
    GPU_FAULT=flip ucxtool 5 bench "${QUICK[@]}" -s 1M --peer-mem cuda
    fails_with integrity differs
    GPU_FAULT=flip serve_dir
    head -c 2M /dev/zero >file
    ucxtool 5 send "$SERVED" file --peer-mem rocm
    GPU_FAULT=flip ucxtool 5 send "$SERVED" file --mem cuda --peer-mem host
    ucxtool 5 send "$SERVED" file --peer-mem rocm --encrypt
    [[ ! -e served/file ]]
}

@test "a missing driver is named with its end" {
    local type
    needs_no_gpu
    serve_dir
    for type in cuda:CUDA rocm:ROCm; do
        ucxtool 6 bench --mem "${type%:*}" --peer-mem host --timeout 10m
        fails_with system "${type#*:} (driver|cannot start) on this end"
        ucxtool 6 send "$SERVED" --as file --peer-mem "${type%:*}" --timeout 10m <<<data
        fails_with system "${type#*:} (driver|cannot start) on the peer"
        holds '.error.side == "peer" and .warnings == []'
    done
    ucxtool 6 listen --bind 127.0.0.1 -p 0 --region r=1M:cuda
    fails_with system "region 'r': .*CUDA"
}

# bats test_tags=slow
@test "a missing device, too little memory and a failed copy are named with their end" {
    with_doubles
    names_missing cuda
    names_missing rocm
    ucxtool 6 bench --peer-mem rocm -s 600M --timeout 10m
    fails_with system 'out of GPU memory on the peer: 600 MiB more is needed, and ROCm device 0 has 424 MiB'
    GPU_FAULT=no-device ucxtool 6 bench --mem rocm --peer-mem host
    fails_with system 'ROCm cannot start on this end: no device'
    GPU_FAULT=copy ucxtool 6 bench --peer-mem rocm -t bw -s 1M --timeout 10m
    fails_with system 'ROCm cannot copy on the peer'
    GPU_FAULT=copy serve_dir
    ucxtool 6 send "$SERVED" /dev/zero --peer-mem rocm --timeout 10m
    fails_with system 'ROCm cannot copy on the peer'
}

@test "atomic on GPU memory is refused when it is asked for by name" {
    ucxtool 2 bench -m tag,atomic --peer-mem cuda
    fails_with usage 'atomic cannot work on the cuda memory of the peer'
    holds '.error.side == "peer"'
    for bad in cuda: cuda:x cuda:-1 host:0 cuda:1:2; do
        run -2 "$UCXTOOL" bench --mem "$bad"
    done
}

@test "a limit that only the skipped atomic could meet is refused" {
    ucxtool 2 bench -m all --peer-mem cuda -t lat -s 64 --max-latency 1ns@8
    fails_with usage '--max-latency names the size 8 B, which is not measured'
}
