# Which GPUs and CPUs are chosen on the node of doubles/node.txt. Its verdicts are in simulation-gpus.bats.
load gpu
load group

ONCE=(--mem cuda -t bw -s 64K "${BRIEF[@]}")

@test "info names the adapters and the CPUs that are nearest to each GPU" {
    with_gpu_node
    ucxtool 0 info
    holds '[.hosts[0].gpus[] | select(.runtime == "cuda") | .nearest_adapters | join(" ") | gsub("mlx5_"; "")]
        == ["2 3", "2 3", "0 1", "0 1", "6 7", "6 7", "4 5", "4 5"]'
    holds '[.hosts[0].gpus[] | select(.runtime == "cuda") | .nearest_cpus] == [$a, $a, $a, $a, $b, $b, $b, $b]' \
        --arg a "$CPU_A" --arg b "$CPU_B"
    "${CLIENT_IN[@]}" "$UCXTOOL" info --format text >table
    grep -A 2 'cuda:5 ' table | grep "nearest to mlx5_6 or mlx5_7, and CPUs $CPU_B\$"
}

@test "mesh with GPU memory and no ranks starts one on each GPU, on the CPUs near it" {
    with_gpu_node
    steady_times
    GPU_VISIBLE=6,1 GPU_CPUS=$PWD/cpus ucxtool 0 mesh "${ONCE[@]}"
    holds '[.hosts[].gpu.pci_address] == ["0000:20:00.0", "0000:1b:00.0"]
        and [.results[] | .gpu, .peer_gpu] == ["cuda:0", "cuda:1", "cuda:1", "cuda:0"]'
    [[ $(sort -u cpus | xargs) == "GPU 1: $CPU_A GPU 6: $CPU_B" ]]
    rm cpus
    GPU_VISIBLE=6,1 GPU_CPUS=$PWD/cpus ucxtool 0 mesh "${ONCE[@]}" --cpu "$CPU_A"
    [[ $(sort -u cpus | xargs) == "GPU 1: $CPU_A GPU 6: $CPU_A" ]]
    GPU_VISIBLE=2,3,4 SLURM_PROCID=0 SLURM_NTASKS=1 ucxtool 0 mesh "${ONCE[@]}"
    holds '.ranks == 3 and (.results | length) == 6'
}

@test "the matrix of GPUs needs two that work, and has large messages" {
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
    steady_times
    ucxtool 0 mesh --mem cuda -n 1 --warmup 0
    holds '[.results[] | select(.from == 0) | .test, .size_bytes] == ["lat", 8, "bw", 67108864]'
    GPU_VISIBLE=3 ucxtool 7 mesh --mem cuda
    fails_with unsettled 'single rank'
    GPU_FAULT=no-device ucxtool 6 mesh --mem cuda
    fails_with system 'CUDA cannot start on this end: no device'
}

@test "a rail gets the GPU that is nearest in /sys, unless --mem has a number" {
    with_gpu_node mlx5_6
    steady_times
    ucxtool 0 mesh --ranks 2 --per-device "${ONCE[@]}"
    holds 'all(.results[]; .device == "lo" and .gpu == "cuda:4" and .peer_gpu == "cuda:4")
        and [.hosts[].gpu.index] == [4, 4] and (any(.warnings[]; test("one GPU")) | not)'
    ucxtool 0 mesh --ranks 2 --per-device "${ONCE[@]}" --mem cuda:0
    holds '[.hosts[].gpu.index] == [0, 1]'
}

# ranks_take ADDRESSES VISIBLE...: each rank sees those GPUs, and they end up on these PCI buses.
ranks_take() {
    local rank visible=("${@:2}")
    for rank in "${!visible[@]}"; do
        RANK_IN=(env "GPU_VISIBLE=${visible[rank]}")
        start_rank "$rank" "${#visible[@]}" coll --mem cuda --op all_reduce -s 16 "${BRIEF[@]}"
    done
    for rank in "${!visible[@]}"; do
        ends_with 0 "${RANK_PID[rank]}"
    done
    holds '[.hosts[].gpu.pci_address[5:7]] | join(" ") == $buses' --arg buses "$1"
}

@test "ranks get different GPUs whichever ones the launcher shows them" {
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
    # srun --gpu-bind=closest, with ranks on the two sockets in turn.
    ranks_take '1a 1e 1b 1f' 0,1 4,5 0,1 4,5
    ranks_take '1b 1a' 0,1 0
}
