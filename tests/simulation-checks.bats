# What a status of bench and coll rests on: the checklist, disturbed rows, windows and checked data.
# bats file_tags=not:new-ucx
load simulation

bench_on() { # STATUS SCENARIO [OPTION...]
    simulate "$1" "$2" bench --ssh b "${@:3}"
}

checks_are() { # 'VERDICT NAME'...
    diff <(printf '%s\n' "$@") <(jq -r '.checks[] | "\(.verdict) \(.name)"' "$REPORT")
}

@test "each row, limit and expectation is on the checklist, with a rate in the unit that was given" {
    bench_on 1 '' -s 1M -r 1 --min-bandwidth 101Gb/s --min-bandwidth 12GB/s --expect-transport tcp
    checks_are 'pass --expect-transport tcp' 'pass tag/lat/host-host/1048576' 'pass tag/bw/host-host/1048576' \
        'fail --min-bandwidth 101 Gb/s for tag/bw/host-host/1048576' \
        'pass --min-bandwidth 12.0 GB/s for tag/bw/host-host/1048576'
    fails_with check 'a bandwidth of 100 Gb/s, below the limit of 101 Gb/s$'
    bench_on 3 'size=64 fail' -t lat -s 64 --max-latency 1s
    checks_are 'unmeasured tag/lat/host-host/64' 'unmeasured --max-latency 1.00 s for tag/lat/host-host/64'
}

@test "a throttled row names its end, and neither meets nor misses a limit" {
    local limit
    bench_on 0 'host=b quota=25%' -t bw -s 1M
    holds '[.results[0].disturbed[] | .cause, .rank, .hostname] == ["throttled", 1, "b"]'
    warns 'the server .b. was throttled by a CPU quota for 75% of the time'
    for limit in 1Gb/s 90Gb/s; do
        bench_on 7 'host=head quota=25%' -t bw -s 1M --min-bandwidth "$limit"
        fails_with unsettled 'cannot be held to --min-bandwidth, because the client .head. was throttled'
        holds '.results[0] | has("limits") | not'
    done
    bench_on 1 'host=b quota=25%' -t bw -s 1M --min-bandwidth 1Gb/s --expect-transport rdma
    bench_on 7 'host=b quota=25% at=2s for=2s' --duration 10s --max-stall 1s
    bench_on 0 'host=b quota=99%' -t bw -s 1M --min-bandwidth 90Gb/s
    holds '.warnings == [] and (.results[0] | has("disturbed") | not)'
}

@test "a collective names the rank that was throttled" {
    simulate 7 'host=n2 quota=50%' coll --ssh --hosts 'n[0-3]' --op all_reduce -s 8 --max-latency 1s
    holds '[.results[0].disturbed[] | .rank, .hostname] == [2, "n2"]'
    checks_are 'pass all_reduce/ucx/host/float32/n4/8' 'unmeasured --max-latency 1.00 s for all_reduce/ucx/host/float32/n4/8'
}

@test "a collective names no slowest rank where that one may only have waited" {
    simulate 0 'from=n2 slower=2' coll --ssh --hosts 'n[0-3]' --op all_reduce -s 8 -r 1
    holds '.results[0].slowest_rank == null'
    simulate 0 'from=n2 slower=10' coll --ssh --hosts 'n[0-3]' --op broadcast -s 8 -r 1
    holds '.results[0].slowest_rank == null'
    simulate 0 'from=n1 slower=10' coll --ssh --hosts 'n[0-1]' --op all_reduce -s 8 -r 1
    holds '.results[0].slowest_rank == null'
}

@test "a window that was given is filled in each repeat and direction" {
    bench_on 0 'port=400Mb/s' -m get -t bw,bibw -s 16K -w 2000 -r 2
    holds '[.results[].iterations] == [4000, 8000] and .warnings == []'
    bench_on 0 'port=400Mb/s' -t bw -s 16K -w 2000 -n 10
    warns 'window of 2000 was never full'
    bench_on 0 'port=400Mb/s' -t bw -s 1M -r 1
    holds '.results[0].iterations == 3'
}

# In the simulation, a message that is checked takes half as long again.
@test "a soak checks every byte for a quarter of its time, and keeps its figures" {
    bench_on 0 '' --duration 10s
    holds '.results[0] | (.checked_bytes / .iterations / .size_bytes * 100 | round) == 18
        and ([., .intervals[] | .bandwidth_bytes_per_s / 1e8 | round] | unique) == [125]'
    simulate 0 '' mesh --ssh --hosts a,b -t bw --duration 10s
    holds 'all(.results[]; .checked_bytes > 100 * .size_bytes and (.bandwidth_bytes_per_s / 1e8 | round) == 125)'
}

@test "a link that slows down while a soak checks it is not credited with its old speed" {
    bench_on 0 'slower=1000 at=5s for=20s' --duration 30s
    holds '[.results[0].intervals[6:24][].bandwidth_bytes_per_s] | max < 1e9'
}

@test "a row with one repeat has samples, which show a change within it" {
    bench_on 0 '' -s 1M -r 1
    holds '.results | map(.samples | length) == [6, 16] and all(.[]; (.latency_us.p50 // .bandwidth_bytes_per_s) as $figure
        | all(.samples[]; . / $figure * 100 | round == 100))'
    bench_on 0 'slower=2 at=5s' --duration 10s
    holds '.results[0].samples | length >= 8 and ([first, last | . / 1e7 | round] == [1250, 625])'
    bench_on 0 '' -s 1M -r 2
    holds 'all(.results[]; has("samples") | not)'
}

@test "incast and bisection stay within 2% of slow links, and never exceed them" {
    simulate 0 'port=400Mb/s; host=n1 port=50Mb/s; host=n2 port=70Mb/s' mesh --ssh --hosts 'n[0-5]' --pattern incast
    holds '.load.bandwidth_bytes_per_s / 50e6 | . >= 0.98 and . <= 1'
    simulate 0 'port=400Mb/s; host=n1 port=100Mb/s; host=n2 port=330Mb/s' mesh --ssh --hosts 'n[0-5]' --pattern bisection
    holds '.load.bandwidth_bytes_per_s * 8 / 830e6 | . >= 0.98 and . <= 1'
}
