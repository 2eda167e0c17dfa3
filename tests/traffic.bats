# bench --reverse, --rate and --load. fabric.bats holds their figures to those of the kernel.
load helpers

ONCE=(--iters 5 --warmup 1 --repeats 1 --wait sleep)

@test "the peer leads in every mode and test" {
    ucxtool 0 bench "${ONCE[@]}" -R -m all -t all -s 8,100K
    holds '(.results | length == 33) and all(.results[]; .reverse and (.id | endswith("/reverse"))
        and .checked_bytes >= .size_bytes and .iterations == (if .test == "bibw" then 10 else 5 end))'
    ucxtool 0 bench "${ONCE[@]}" -R -m all --batch 4 -s 1K -T 2
    holds '(.results | length == 4) and all(.results[]; .iterations == 10 and .share_of_contiguous > 0)'
}

is_held() { # ROWS
    holds '(.results | length == $rows) and all(.results[]; .rate_bytes_per_s == 4096000
        and (.id | endswith("/rate4096000")) and all(.directions[]? // .; .bandwidth_bytes_per_s <= 4096001))' \
        --argjson rows "$1"
}

@test "no mode goes faster than its rate" {
    ucxtool 0 bench "${ONCE[@]}" --rate 4096KB/s -m tag,stream,am,put,get -t bw,bibw -s 4K
    is_held 10
    ucxtool 0 bench "${ONCE[@]}" --rate 4096KB/s -m all --batch 1,4 -s 1K
    is_held 8
    holds 'all(.results[]; has("share_of_contiguous") | not)'
    LD_LIBRARY_PATH=$BUILD/tests/doubles ucxtool 0 bench "${ONCE[@]}" --rate 4096KB/s -m tag,get --mem cuda --staged
    is_held 2
    holds '.results[0].size_bytes == 8192'
}

@test "the time between two messages of a low rate is no stall" {
    ucxtool 0 bench --rate 1KB/s -s 1500 --iters 2 --warmup 0 -r 1 --timeout 1s --wait sleep
    holds '.results[0].seconds >= 3'
}

@test "each load has a row beside the idle one, in every format" {
    ucxtool 0 bench "${ONCE[@]}" -P 2 --load 50%,8Mb/s,1MB/s,100%
    holds '[.results[].id] == ["tag/lat/host-host/8/p2" + ("/load0", "/load50%", "/load1000000", "/load100%")]
        and [.results[].load] == ["0", "50%", "8Mb/s", "100%"] and .results[0].background_bytes_per_s == 0
        and all(.results[1:][]; .background_bytes_per_s > 0)
        and (.results[0].latency_us.p50 as $idle
            | all(.results[]; .latency_over_idle * $idle / .latency_us.p50 - 1 | fabs < 0.001))'
    "$UCXTOOL" report "$REPORT" >text
    grep -Eq '8 B +0 .* 1.00x' text
    "$UCXTOOL" report --format prometheus "$REPORT" >metrics
    [[ $(grep -c '^ucxtool_background_bytes_per_second{' metrics) == 4 ]]
}

# bats test_tags=slow
@test "a load that flows does not hide that the row is stuck" {
    start_bench --load 1MB/s --time 2s -r 1 --wait sleep --timeout 3s
    eventually has_event load "$CLIENT"
    kill -STOP "$(pgrep -o -P "$CLIENT" -f -- --runner)"
    ends_with 3 "$CLIENT"
    fails_with peer 'timed out.*under a load of 1MB/s'
}

@test "a limit is not passed under a load that the link did not carry" {
    ucxtool 7 bench "${ONCE[@]}" --load 1000GB/s --max-p99 1m
    fails_with unsettled 'carried only .* so its limits prove nothing'
    ucxtool 0 bench "${ONCE[@]}" --load 100% --max-p99 1m
    holds 'any(.checks[]; (.name | startswith("--load 100%")) and .verdict == "pass")'
}

@test "a load goes with a limit, a duration, blocks and GPU memory" {
    ucxtool 1 bench --load 1MB/s -R --duration 100ms --wait sleep --max-latency 1ns
    holds '(.results | length == 2) and all(.results[]; .limits[0].met == false and (.intervals | length > 0))'
    LD_LIBRARY_PATH=$BUILD/tests/doubles ucxtool 0 bench "${ONCE[@]}" --load 1MB/s -m get --batch 4 -s 1K --mem cuda
    holds '.results[1] | .id == "get/batch/cuda-cuda/1024/b4/load1000000" and .background_bytes_per_s > 0'
}
