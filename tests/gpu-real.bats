# GPU memory on real hardware. A title names the part of scripts/check-gpu that runs the test, unless
# that is "basics".
load gpu

# Sets $GPU to the first GPU's memory type, and $GPUS to their number, unless the caller has.
needs_gpu() {
    [[ -n ${GPUS:-} ]] ||
        read -r GPU GPUS < <("$UCXTOOL" info --json | jq -r '.hosts[0].gpus | "\(.[0].runtime) \(length)"')
    ((GPUS > 0)) || skip_even_in_ci "needs a GPU"
}

@test "real GPU, direct: every mode, with each end on the GPU or the host" {
    needs_gpu
    measures_on "$GPU" "$GPU"
    warns 'both ends are on one GPU'
    measures_on "$GPU" host
    measures_on host "$GPU" --tuned
    measures_on "$GPU" "$GPU" --tls tcp
}

@test "real GPU, staged: every mode, staged" {
    needs_gpu
    measures_on "$GPU" "$GPU" --staged
    holds 'all(.results[]; .staged)'
    measures_on host "$GPU" --staged --tls tcp --tuned
}

@test "real GPU, staged: managed memory" {
    needs_gpu
    [[ $GPU == cuda ]] || skip_even_in_ci "needs CUDA"
    measures_on cuda-managed cuda
    measures_on cuda-managed cuda-managed --staged
}

@test "real GPU: tag, am, put and, when tuned, get go directly" {
    needs_gpu
    ucx_knows "$GPU" || skip_even_in_ci "needs a UCX with support for $GPU"
    ucxtool 0 bench "${QUICK[@]}" -m tag,am,put,get -s 16M --mem "$GPU" --tuned --expect-direct
    ucxtool 1 bench "${QUICK[@]}" -s 16M --mem "$GPU" --tls tcp --expect-direct
}

@test "real GPU: between two of them" {
    needs_gpu
    ((GPUS > 1)) || skip_even_in_ci "needs two GPUs"
    measures_on "$GPU:0" "$GPU:1"
    holds '.hosts[0].gpu.uuid != .hosts[1].gpu.uuid'
}

@test "real GPU, transfers: every transfer" {
    needs_gpu
    serve_dir --handler echo=cat
    transfers_on "$GPU" "$GPU"
    SIZES=3M transfers_on host "$GPU" --tls tcp
    SIZES=3M transfers_on "$GPU" "$GPU" --staged
}

@test "real GPU, regions: a region survives killed clients" {
    needs_gpu
    keeps_region "$GPU"
}

@test "real GPU: a missing device, and too little memory, are named" {
    needs_gpu
    names_missing "$GPU"
}

# NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
@test "real GPU, nccl: the nccl engine, on two ranks" {
    local type
    needs_gpu
    run "$UCXTOOL" coll --ranks 1 --mem "$GPU" -n 1 -r 1 -s 8 -q
    [[ $output != *'there is no '[NR]CCL* ]] || skip_even_in_ci "needs NCCL or RCCL"
    closed_port
    for type in float32:sum bfloat16:prod float16:max int64:min bfloat16:avg; do
        local options=(coll --ranks 2 --rendezvous "127.0.0.1:$PORT" --mem "$GPU" -n 5 -r 1 -s 1:1M:32
            --dtype "${type%:*}" --reduce "${type#*:}")
        background env NCCL_IB_DISABLE=1 NCCL_HOSTID=1 "$UCXTOOL" "${options[@]}" --rank 1
        NCCL_IB_DISABLE=1 NCCL_HOSTID=0 ucxtool 0 "${options[@]}" --rank 0
        holds 'all(.results[]; .engine == "nccl")'
        ends_with 0 "$PID"
    done
}
