# Rails that are dead, idle, or slow only together. A simulated runner uses only its first device.
# bats file_tags=not:new-ucx
load simulation

FOUR=devices=r0,r1,r2,r3
TOGETHER=(--per-device --together --pattern quick -t bw)

# finds SUSPECTS SCENARIO HOSTS: the suspects are such as 'n2 r1, 0>1 r2', and all are shared.
finds() {
    local status=1
    [[ -n $1 ]] || status=0
    simulate "$status" "$FOUR; $2" mesh --hosts "$3" "${TOGETHER[@]}"
    holds '([.suspects[] | "\(.hostname // "\(.from)>\(.to)") \(.device)"] | sort | join(", ")) == $expected
        and (any(.suspects[]; .cause != "shared") | not)' --arg expected "$1"
}

@test "--together names exactly the rails that share a bottleneck, and their host" {
    finds '' '' 'n[0-2]'
    holds '(.together | length) == 6 * 4 and all(.together[]; .together_bytes_per_s / .alone_bytes_per_s * 100 | round == 100)'
    finds 'n1 r1, n1 r3' 'from=n1 device=r[13] rate=100Gb/s' 'n[0-3]'
    holds '.suspects[0].reason == "r1 gets 50.0 Gb/s beside r3, and 100 Gb/s alone"'
    finds 'n2 r0, n2 r1' 'to=n2 device=r[01] rate=100Gb/s' 'n[0-2]'
    finds '0>1 r1, 0>1 r2' 'from=n0 device=r[12] rate=100Gb/s' 'n[0-1]'
    finds 'n0 r0, n0 r1, n0 r2' 'from=n0 device=r[012] rate=200Gb/s' 'n[0-2]'
    finds '' 'from=n1 device=r[13] rate=150Gb/s' 'n[0-2]'
}

@test "--together does not blame a host for its two neighbours" {
    finds 'n0 r1, n0 r2, n2 r1, n2 r2' 'from=n0 device=r[12] rate=100Gb/s; from=n2 device=r[12] rate=100Gb/s' 'n[0-4]'
    holds '[.host_verdicts[].verdict] == ["fail", "unmeasured", "fail", "pass", "pass"]'
    simulate 1 "$FOUR; from=n0 device=r[12] rate=100Gb/s; from=n2 device=r[12] rate=100Gb/s" mesh --hosts 'n[0-3]' "${TOGETHER[@]}"
    holds 'all(.host_verdicts[]; .verdict == "unmeasured")'
    simulate 1 "$FOUR$(printf '; from=n%s device=r[12] rate=100Gb/s' 0 1 2)" mesh --hosts 'n[0-2]' "${TOGETHER[@]}"
    holds '[.host_verdicts[].cause] == ["shared", "shared", "shared"]'
}

@test "--together names a rail that keeps its speed at the other one's cost" {
    finds 'n1 r0, n1 r1' 'device=r0 port=25Gb/s nominal=25Gb/s; from=n1 device=r[01] rate=80Gb/s; device=r1 port=80Gb/s' 'n[0-2]'
}

@test "--together gives one answer in spite of noise" {
    local seed
    for seed in 1 2 3; do
        SEED=$seed finds '' 'noise=5% outliers=1%' 'n[0-2]'
        SEED=$seed finds 'n1 r1, n1 r2' 'noise=5% outliers=1%; from=n1 device=r[12] rate=100Gb/s' 'n[0-2]'
    done
}

@test "--together does not blame the rails for a lack of CPUs, and goes on past a dead rail" {
    simulate 7 "$FOUR; from=n1 rate=100Gb/s cpu_wait=75%" mesh --hosts 'n[0-2]' "${TOGETHER[@]}"
    fails_with unsettled 'lack the CPUs'
    holds '.suspects == []'
    simulate 1 "$FOUR; host=n0 device=r0 down; from=n1 device=r[23] rate=100Gb/s" mesh --hosts 'n[0-2]' "${TOGETHER[@]}"
    holds '[.suspects[] | [.hostname, .device, .cause]] | sort == [["n0", "r0", "dead"], ["n1", "r2", "shared"], ["n1", "r3", "shared"]]'
    run -2 "$UCXTOOL" mesh --ranks 2 --together
    [[ $output == *'--together needs --per-device'* ]]
}

@test "a rail that was named, or that one host lacks, fails; a spare port is no rail" {
    local quick=(mesh --hosts 'n[0-2]' --per-device --pattern quick)
    simulate 0 'devices=r0,r1; device=r1 down' "${quick[@]}"
    simulate 1 'devices=r0,r1; device=r1 down' "${quick[@]}" --device r0,r1
    fails_with check r1
    simulate 1 'devices=r0,r1' "${quick[@]}" --device r0,r7
    fails_with check r7
    simulate 1 'devices=r0,r1; host=n1 devices=r1' "${quick[@]}"
    holds '[.suspects[] | [.hostname, .device, .cause]] == [["n1", "r0", "dead"]]'
}

@test "an idle device is named by bench, mesh and coll, whatever else is on its port" {
    local scenario='devices=r0,r1; device=r1 traffic=100Gb/s' both=(--device 'r0,r1' -s 1M -r 1)
    simulate 0 "$scenario" bench --ssh b "${both[@]}" -t bw -n 100 --expect-rails 1
    holds '.results[0] | .device_bytes.r0 == 100 * 1048576 and .device_bytes.r1 > 1e8 and .rails_used == 1'
    warns 'r1 stayed idle on this end;'
    simulate 1 "$scenario" bench --ssh b "${both[@]}" -t bw --expect-rails 2
    fails_with check 'expected 2 rails, but tag/bw/1 MiB used 1'
    simulate 0 "$scenario" mesh --hosts 'n[0-2]' "${both[@]}" -t bw
    warns 'r1 stayed idle on .*n0.* and 2 more'
    simulate 0 "$scenario" coll --hosts 'n[0-2]' "${both[@]}" --op all_reduce
    warns 'r1 stayed idle on .*n0.* and 2 more'
    run -2 "$UCXTOOL" bench -t lat --expect-rails 2
    [[ $output == *'needs a bandwidth test'* ]]
}
