# What bench measures.
load helpers

SHM='^(posix|sysv|cma|xpmem|knem)/'

@test "bench needs no set-up, and uses shared memory" {
    unset UCXTOOL_KEY UCX_NET_DEVICES
    HOME=/nonexistent ucxtool 0 bench --iters 2
    holds '[.results[].id] == [("lat", "bw") as $test
        | (8, 64, 512, 4096, 16384, 65536, 262144, 1048576, 4194304) | "tag/\($test)/host-host/\(.)"]'
    holds "all(.results[].transports[]; test(\"$SHM\"))"
    has_settings '{"UCX_NET_DEVICES": "lo"}'
}

@test "every mode and test over shared memory" {
    measures_everything "$SHM"
}

@test "every mode and test over tcp" {
    measures_everything '^tcp/lo$' --tls tcp
}

@test "every mode and test with sleeping waits" {
    measures_everything "$SHM" --wait sleep
    measures_everything '^tcp/lo$' --wait SLEEP --tls TCP
}

# bats test_tags=slow
@test "every mode and test with --tuned, which is recorded" {
    measures_everything "$SHM" --tuned
    holds '.plan.tuned and all(.hosts[]; .ucx_config.UCX_RNDV_THRESH == "33K")'
    measures_everything '^tcp/lo$' --tuned --tls tcp
    holds 'all(.hosts[]; .ucx_config.UCX_TCP_TX_SEG_SIZE == "512K")'
}

@test "--tuned overrides nothing that the user set" {
    UCX_MM_SEG_SIZE=9K ucxtool 0 bench "${QUICK[@]}" -s 8 --tuned --ucx rndv_thresh=1K
    holds 'all(.hosts[].ucx_config; .UCX_RNDV_THRESH == "1K" and .UCX_SYSV_SEG_SIZE == null)'
}

# bats test_tags=slow,not:sanitized
@test "every mode and test when every message takes the rendezvous" {
    measures_everything "$SHM" --ucx RNDV_THRESH=1
}

@test "each row names the transport that carried its own size" {
    ucxtool 0 info
    jq -e 'any(.hosts[0].transports[]; .name == "cma")' "$REPORT" || skip_even_in_ci "cma is blocked"
    ucxtool 0 bench "${QUICK[@]}" -m tag,am,stream -t bw -s 8,1M --tls posix,cma
    holds '[.results[].transports[] | sub("/.*"; "")] == ["posix", "cma", "posix", "cma", "posix", "posix"]'
}

# bats test_tags=not:new-ucx
@test "sizes take lists, ranges and units, and run once each in order" {
    ucxtool 0 bench "${QUICK[@]}" -t LAT -s '1.5M, 4 KiB,0x1000, 8:64,1K:20k:4'
    holds '[.results[].size_bytes] == [8, 16, 32, 64, 1024, 4096, 16384, 1572864]'
}

# bats test_tags=not:new-ucx
@test "ids name a window or pairs that are not the default" {
    ucxtool 0 bench "${QUICK[@]}" -m put,atomic,put -s 4K -w 1000 -P 2
    holds '[.results[].id] == ["put/lat/host-host/4096/p2", "put/bw/host-host/4096/w1000/p2",
        "atomic/lat/host-host/8/p2", "atomic/bw/host-host/8/w1000/p2"]'
    holds '[.results[].window] == [1, 1000, 1, 1000]'
}

# bats test_tags=not:new-ucx
@test "--iters counts every repeat and pair, and not the warm-up" {
    ucxtool 0 bench -m all -s 8 -n 100 --warmup 7 -r 2 -P 3
    holds 'all(.results[]; .iterations == 600 and .pairs == 3)'
    ucxtool 0 bench -m all -t all -s 1 -n 1 --warmup 0 -r 1 -w 1
    holds 'all(.results[]; .iterations == (if .test == "bibw" then 2 else 1 end))'
}

@test "a time shorter than one message still measures one" {
    ucxtool 0 bench -m all -t all -s 8,4M --time 1ns -r 1
    holds 'all(.results[]; if .test == "lat" then .iterations == 1 else .iterations >= 1 end)'
}

# bats test_tags=not:new-ucx
@test "a row's figures agree with each other" {
    ucxtool 0 bench -m all -s 512 --time 10ms -r 3
    holds 'all(.results[]; .bandwidth_bytes_per_s == ([.repeats[].bandwidth_bytes_per_s] | sort | .[1]))'
    holds 'all(.results[]; .bandwidth_bytes_per_s / .messages_per_s / .size_bytes - 1 | fabs < 1e-5)'
    holds '[.results[] | select(.test == "lat")] | length == 6 and all(
        (.latency_us | [.min, .p50, .p90, .p99, .p999, .max] | . == sort)
        and .latency_us.max == ([.repeats[].latency_us.max] | max)
        and .latency_us.min == ([.repeats[].latency_us.min] | min))'
}

# bats test_tags=alone
@test "on a real link, latency is half the round trip, but the whole of a get or an atomic" {
    ucxtool 0 bench -m all -t lat -s 8 --time 200ms -r 1 --tls tcp
    holds '[.results[] | .seconds * 1e6 / .iterations / .latency_us.mean | round] == [2, 2, 2, 2, 1, 1]'
}

@test "a delay of 2 ms in each send is in the latency, and in the time of the row" {
    with_fault slow
    ucxtool 0 bench -t lat -s 8 -n 30 -r 1
    holds '.results[0] | .latency_us.min >= 2000 and .seconds >= 30 * 0.004'
}

@test "bibw gives each direction and their sum" {
    ucxtool 0 bench -m all -t bibw -s 64K --time 5ms -r 2
    holds 'all(.results[]; [.directions[] | .from, .to] == ["client", "server", "server", "client"])'
    holds 'all(.results[] | ., .repeats[];
        ([.directions[].bandwidth_bytes_per_s] | add) / .bandwidth_bytes_per_s - 1 | fabs < 1e-5)'
}

@test "each repeat runs in fresh processes" {
    UCX_LOG_LEVEL=info ucxtool 0 bench --time 1ms -s 8 -r 3
    [[ $(grep 'ep_cfg\|cfg#' stderr | grep -oE '^\[[0-9.]+\] \[[^]]*:[0-9]+ *:' |
        sed 's/.*\[//' | sort -u | wc -l) == 6 ]]
}

@test "both ends' versions, CPUs and settings are recorded" {
    needs_two_cpus
    touch "$HOME/ucx.conf"
    UCX_MAX_RNDV_RAILS=1 ucxtool 0 bench "${QUICK[@]}" -s 8 --cpu "$CPU_A" --peer-cpu "$CPU_B" \
        --ucx UCX_ZCOPY_THRESH=4K
    holds "[.hosts[] | .role, .affinity] == [\"client\", \"$CPU_A\", \"server\", \"$CPU_B\"]"
    holds 'all(.hosts[]; "ucxtool \(.ucxtool) (UCX \(.ucx))" == $version and .kernel == $kernel
        and .cpu != "" and any(.ucx_config_files[]; endswith("home/ucx.conf")))' \
        --arg version "$("$UCXTOOL" --version)" --arg kernel "$(uname -r)"
    has_settings '{"UCX_NET_DEVICES": "lo", "UCX_MAX_RNDV_RAILS": "1", "UCX_ZCOPY_THRESH": "4K"}'
    holds 'any(.warnings[]; test("one core")) | not'
}

@test "each of several pairs is pinned to a CPU of its own" {
    needs_two_cpus
    start_bench "${ENDLESS[@]}" -P 2 --cpu "$CPU_A,$CPU_B"
    rm "$REPORT"
    [[ $(runners_of "$CLIENT" | xargs -n 1 taskset -cp | awk '{ print $NF }' | sort -n | xargs) == "$CPU_A $CPU_B" ]]
}

@test "both ends on one core work, with a warning" {
    needs_two_cpus
    ucxtool 0 bench "${QUICK[@]}" -m all -s 8 --cpu "$CPU_B" --peer-cpu "$CPU_B"
    warns 'one core'
    CLIENT_IN=(taskset -c "$CPU_A")
    ucxtool 0 bench "${QUICK[@]}" -s 8
    warns 'one core'
}

# bats test_tags=not:new-ucx
@test "more pairs than CPUs give a warning" {
    needs_two_cpus
    ucxtool 0 bench "${QUICK[@]}" -s 8 -P 3 --cpu "$CPU_A" --peer-cpu "$CPU_B"
    warns '3 pairs took turns'
}

@test "tcp beside a working RDMA port gives a warning" {
    with_rdma_ports mlx5_0:ACTIVE
    ucxtool 0 bench "${QUICK[@]}" -s 8 --tls tcp
    warns 'tcp, although the RDMA device mlx5_0:1 is up'
}

# bats test_tags=not:sanitized
@test "a receiver's memory stays bounded under a flood of eager messages" {
    CLIENT_IN=("$PYTHON" -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open("peak", "w"))')
    ucxtool 0 bench -m tag,stream,am -t bibw -s 4K -n 100000 --warmup 0 -r 1
    (($(<peak) < 100 * 1024))
}
