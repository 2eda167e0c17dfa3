# Checks of GPU memory that hold for a real GPU and for the doubles alike.

load transfer

# Whether UCX, as this build has it, can be given that memory.
ucx_knows() {
    "$UCXTOOL" info --json | jq -e --arg type "$1" 'any(.hosts[0].memory_types[]; . == $type)' >/dev/null
}

# measures_on MEM PEER_MEM [OPTION...]: every mode and test, around the sizes of staged pieces.
measures_on() {
    ucxtool 0 bench "${QUICK[@]}" -m all -t all -s 1,70001,2500001 --mem "$1" --peer-mem "$2" "${@:3}"
    warns 'skipped atomic, which cannot work on the'
    holds '(.results | length == 5 * 3 * 3) and all(.results[]; .bandwidth_bytes_per_s > 0
            and (.id | contains("/\($mem)-\($peer)/")) and (.staged and .gpu_direct != false | not))
        and [.hosts[].gpu != null] == [$mem != "host", $peer != "host"]' \
        --arg mem "${1%:*}" --arg peer "${2%:*}"
}

# transfers_on MEM PEER_MEM [OPTION...], through serve_dir's listener.
transfers_on() {
    local mode size
    for size in ${SIZES:-1 $((5 * CHUNK + 1))}; do
        rm -f file
        random_file file "$size"
        for mode in "${MODES[@]}"; do
            moves 0 "$mode" file --mem "$1" --peer-mem "$2" "${@:3}"
            cmp file copy
            holds '.results[0] | .id == "\($mode)/transfer/\($ends)" and .checksum == $sum' \
                --arg mode "$mode" --arg ends "${1%:*}-${2%:*}" --arg sum "$(digest_of file)"
        done
    done
}

# keeps_region MEM
keeps_region() {
    local tls mem
    random_file file 12M
    serve_dir --region "copy=12M:$1" --region "source=13M:$1"
    piped 0 get "$SERVED" source | cmp - <(head -c 13M /dev/zero)
    ucxtool 0 put "$SERVED" source file --offset 1M
    holds '.results[0].id == "put/transfer/host-\($type)" and .hosts[1].gpu.uuid != null' --arg type "${1%:*}"
    for tls in all tcp; do
        for mode in put get; do
            start_paused "$mode" file --tls "$tls" --mem "$1"
            kill -KILL "$CLIENT"
            eventually are_gone "$PEER"
        done
        for mem in host "$1"; do
            piped 0 get "$SERVED" source --offset 1M --tls "$tls" --mem "$mem" >got
            cmp file got
        done
    done
    ucxtool 0 put "$SERVED" copy file --mem "$1" --staged
    piped 0 get "$SERVED" copy --staged >got
    cmp file got
    ucxtool 4 put "$SERVED" copy file --offset 1
}

# names_missing MEM: a device, or an amount of memory, that is not there.
names_missing() {
    ucxtool 6 bench --mem "$1:99" --peer-mem host --timeout 10m
    fails_with system 'no (CUDA|ROCm) device 99 on this end'
    holds '.error.side == "local"'
    ucxtool 6 bench --peer-mem "$1:99" --timeout 10m
    fails_with system 'device 99 on the peer'
    holds '.error.side == "peer"'
    ucxtool 6 listen --bind 127.0.0.1 -p 0 --region "r=100T:$1"
    fails_with system "region 'r': out of GPU memory"
}

# Gives the client the doubles' GPUs, and a /sys, of the node in doubles/node.txt. Each socket has
# one CPU: $CPU_A and $CPU_B. The loopback device is in the place of the adapter that is named.
with_gpu_node() { # [ADAPTER]
    local kind name socket path cpus
    needs_two_cpus
    with_rdma_ports mlx5_{0..7}:ACTIVE
    cpus=("$CPU_A" "$CPU_B")
    mkdir -p bus/pci/devices
    while read -r kind name socket path; do
        path=$PWD/devices/$path
        mkdir -p "$path" "sockets/node$socket"
        echo "$socket" >"$path/numa_node"
        echo "${cpus[socket]}" >"$path/local_cpulist"
        echo "${cpus[socket]}" >"sockets/node$socket/cpulist"
        ln -s "$path" bus/pci/devices
        [[ $kind == gpu ]] || ln -s "$path" "class/infiniband/$name/device"
    done < <(grep -v '^#' "$BATS_TEST_DIRNAME/doubles/node.txt")
    if (($# > 0)); then
        mkdir devices/lo
        ln -s /sys/devices/virtual/net/lo/* devices/lo
        cp -P "class/infiniband/$1/device" devices/lo
        ln -sfn "$PWD/devices/lo" class/net/lo
    fi
    export LD_LIBRARY_PATH=$BUILD/tests/doubles GPU_VISIBLE=0,1,2,3,4,5,6,7
    CLIENT_IN=(unshare --mount sh -c 'mount --bind class /sys/class && mount --bind bus /sys/bus &&
        mount --bind sockets /sys/devices/system/node && exec "$@"' sh)
}
