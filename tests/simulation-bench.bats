# The figures of bench and coll, on links whose true figures are known.
# bats file_tags=not:new-ucx
load simulation

bench_on() { # STATUS SCENARIO [OPTION...]
    simulate "$1" "$2" bench --ssh b "${@:3}"
}

@test "by default each row has five repeats, and a quarter of a second" {
    bench_on 0 ''
    holds '(.results | length == 18) and all(.results[]; (.repeats | length) == 5 and .seconds >= 0.25 and .seconds < 0.3)'
}

@test "bandwidth is that of the link in every mode, each way, and with several pairs" {
    bench_on 0 'from=head to=b rate=8Gb/s; from=b to=head rate=32Gb/s' -m tag,stream,am,put -t bw,bibw -s 1M
    holds 'def mb: .bandwidth_bytes_per_s / 1e8 | round * 100;
        [.results[] | mb, (.directions[]? | mb)] == [range(4) | 1000, 5000, 1000, 4000]'
    bench_on 0 'port=8Gb/s' -t bw -s 1M -P 3
    holds '.results[0].bandwidth_bytes_per_s / 1e6 | round == 1000'
}

@test "latency is half the round trip, but the whole of a get or an atomic" {
    bench_on 0 'latency=50us' -m all -t lat -s 8
    holds '[.results[].latency_us | [.min, .p50, .mean, .p99, .max] | map(round) | unique[]] == [50, 50, 50, 50, 100, 100]'
}

@test "over a long round trip, a bandwidth row lasts 40 of them" {
    bench_on 0 'latency=10ms' -t bw -s 64K -r 1
    holds '.results[0].seconds * 10 | round == 8'
}

@test "a cold first message of each size stays out of the figures" {
    bench_on 0 'cold=400ms' -t lat -s 8,64 -n 20 -r 1
    holds '[.results[].latency_us.max | round] == [2, 2]'
    bench_on 0 'cold=400ms' -t lat -s 8,64 -n 20 -r 1 --warmup 0
    holds '[.results[].latency_us.max | round] == [200002, 200002]'
}

@test "a limit is missed just past its value, and met just before it" {
    local options=(-s '8,1M' -r 1)
    bench_on 0 'latency=10us' "${options[@]}" --min-bandwidth 99.9Gb/s --max-latency 10.1us --max-p99 10.1us
    bench_on 1 'latency=10us' "${options[@]}" --min-bandwidth 100.1Gb/s
    fails_with check '^tag/bw/1 MiB [^;]*$'
    bench_on 1 'latency=10us' "${options[@]}" --max-latency 9.9us
    fails_with check '^tag/lat/8 B [^;]*$'
    bench_on 1 'latency=10us' "${options[@]}" --max-p99 9.9us
    fails_with check 'p99 .* above the limit'
}

@test "a row has the median of its repeats, and a wide spread gives a warning if a limit judges it" {
    bench_on 0 'slower=2 for=1.5s' -t bw -s 1M --time 1s -r 3
    holds '.results[0] | .spread > 0.25 and .bandwidth_bytes_per_s == ([.repeats[].bandwidth_bytes_per_s] | sort | .[1])'
    holds '.warnings == []'
    bench_on 0 'slower=2 for=1.5s' -t bw -s 1M --time 1s -r 3 --min-bandwidth 1MB/s
    warns 'far apart'
    bench_on 0 'noise=2%' -t bw -s 1M --time 1s -r 3 --min-bandwidth 1MB/s
    holds '.warnings == []'
}

@test "a stall is dated and held to --max-stall" {
    bench_on 0 '' --duration 10s --max-stall 500ms
    holds '.results[0] | .stalls == [] and (.intervals | length == 10)'
    bench_on 0 'cut at=5s for=450ms' --duration 10s --max-stall 500ms
    bench_on 1 'cut at=5s for=1s' --duration 10s --interval 250ms --max-stall 500ms
    fails_with check 'stalled for (99. ms|1.0. s) at 2027-01-15T08:00:0(4.99|5.00).*above the limit of 500 ms'
    holds '.results[0] | (.stalls | length == 1) and any(.intervals[]; .bandwidth_bytes_per_s == 0)'
    "$UCXTOOL" report "$REPORT" --format html >page.html
    grep -q '<rect class="stall"' page.html
}

@test "wrong data in one batch of a long run gives status 5" {
    bench_on 5 'corrupt at=5s for=300ms' --duration 10s
    fails_with integrity differs
}

@test "the MTU of the path is named, and the small rows are kept" {
    bench_on 3 'largest=3935' -t lat -s 8,1K,1M
    fails_with peer 'up to 3935 bytes pass.*MTU of the path is about 4000'
    holds '[.results[].size_bytes] == [8, 1024]'
}

@test "a limit that is not below the MTU of both ends is not blamed on the MTU" {
    local scenario
    for scenario in largest=12936 'largest=3935; host=b mtu=1500'; do
        bench_on 3 "$scenario" -t lat -s 8,1M
        fails_with peer 'up to (12936|3935) bytes pass and larger ones are lost; UCX may change'
        holds '(.error.message | contains("MTU") | not) and [.results[].size_bytes] == [8]'
    done
}

@test "an error counter that is full gives a warning" {
    bench_on 0 'host=b full=symbol_error' -s 8
    warns 'error counters on the peer are full, and show no further errors: eth0 symbol_error; reset'
}

@test "error counters that rise give a warning, unless a sound link may have that many" {
    bench_on 0 'host=b counter=rx_crc_errors on=run' -s 8
    warns 'error counters rose on the peer: eth0 rx_crc_errors .20'
    bench_on 0 'host=b counter=rx_crc_errors on=run' --duration 110s
    holds '.warnings == [] and .hosts[1].counters[0].increase == 20'
}

@test "a collective takes the time of its slowest rank, which is named" {
    simulate 0 'from=n2 slower=10' coll --ssh --hosts 'n[0-3]' --op all_reduce -s 8
    holds '.results[0] | .slowest_rank == 2 and (.latency_us.p50 | round) == 40'
}

@test "the same seed gives the same report, and another gives another" {
    SCENARIO=noise=5% "$SIMULATOR" bench --ssh b -s 8 >first
    SCENARIO=noise=5% "$SIMULATOR" bench --ssh b -s 8 | cmp - first
    SCENARIO=noise=5% SEED=2 "$SIMULATOR" bench --ssh b -s 8 >second
    run -1 cmp first second
}

@test "the simulation fails for a hang, and for a scenario that it does not know" {
    SCENARIO='limit=1m' run -99 "$SIMULATOR" bench --ssh b --time 1h
    [[ $output == *hangs ]]
    SCENARIO='host=b slow' run -99 "$SIMULATOR" bench --ssh b
    [[ $output == *"unknown word 'slow'" ]]
}
