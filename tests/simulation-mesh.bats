# The verdicts of mesh. Unless a scenario says otherwise, each link has 100 Gb/s and 2 us.
# bats file_tags=not:new-ucx
load simulation

# finds SUSPECTS SCENARIO HOSTS [OPTION...]: the suspects are such as 'n2 slow, 1>3 dead on rail1'.
finds() {
    local status=1
    [[ -n $1 ]] || status=0
    simulate "$status" "$2" mesh --ssh --hosts "${@:3}"
    names "$1"
}

names() {
    holds '[.suspects[] | "\(.hostname // "\(.from)>\(.to)") \(.cause)\(if .device then " on \(.device)" else "" end)"]
        | sort | join(", ") == $expected' --arg expected "$1"
}

went_bad_at() { # SECONDS
    holds "(.suspects[0].first_bad_s * 10 | round) / 10 == $1"
}

@test "a sound fabric passes, with every link's true figures" {
    finds '' '' 'n[0-3]'
    holds '[.results[] | [.from, .to, .test]] == [range(4) as $from | range(4) | select(. != $from) | [$from, .] + (["lat"], ["bw"])]
        and all(.results[]; if .test == "bw" then .bandwidth_bytes_per_s / 1e6 | round == 12500 else .latency_us.p50 * 100 | round == 200 end)
        and .congestion == null and .warnings == []'
    simulate 1 '' mesh --ssh --hosts 'n[0-3]' --min-bandwidth 101Gb/s
    fails_with check 'n0/n1/.* below the limit'
    finds '' '' 'n[0-3]' --min-bandwidth 99Gb/s
}

@test "a host or a link is slow from the tolerance on, and not before" {
    finds '' 'host=n2 port=71Gb/s' 'n[0-3]'
    finds 'n2 slow' 'host=n2 port=69Gb/s' 'n[0-3]'
    finds '' 'host=n2 port=51Gb/s' 'n[0-3]' --tolerance 50%
    finds 'n2 slow' 'host=n2 port=49Gb/s' 'n[0-3]' --tolerance 50%
    finds 'n2 slow' 'host=n2 latency=20us' 'n[0-3]'
    finds 'n2 loss' 'host=n2 loss=1%' 'n[0-3]'
    finds '1>3 slow' 'from=n1 to=n3 rate=1Gb/s' 'n[0-3]'
    fails_with check '^the link from n1 to n3 .slow.: 1.00 Gb/s; the others get 100 Gb/s$'
    holds '[.results[] | select(.alone) | .from, .to, .test] == [1, 3, "bw"]'
}

@test "a slow link is drawn, and is a regression" {
    finds '' 'noise=0.5%' 'n[0-3]' -t bw -r 5
    mv "$REPORT" base.json
    finds '1>3 slow' 'noise=0.5%; from=n1 to=n3 rate=1Gb/s' 'n[0-3]' -t bw -r 5
    "$UCXTOOL" report "$REPORT" >text
    grep -Eq '^n1 +[0-9.]+ Gb/s +\. +[0-9.]+ Gb/s +\*(99. Mb|1\.0. Gb)/s$' text
    grep -q 'suspect link from n1 to n3: slow' text
    "$UCXTOOL" report "$REPORT" --format html >page.html
    grep '<rect' page.html >cells
    has_lines 12 cells
    grep -Eq 'class="h[5-7] fault".*n1 to n3' cells
    cp "$REPORT" new.json
    ucxtool 1 compare base.json new.json
    holds '[.results[] | select(.verdict != "unchanged") | .id, .verdict] == ["n1/n3/tag/bw/host-host/1048576", "regressed"]'
}

@test "a link or a host that carries nothing is dead, and wrong data gives status 5" {
    finds '1>2 dead' 'from=n1 to=n2 stall' 'n[0-2]'
    holds '.results | length == 8'
    finds 'n2 dead' 'host=n2 stall' 'n[0-2]'
    finds 'n2 dead' 'host=n2 devices=other' 'n[0-2]' --device eth0
    holds '.suspects[0].reason | test("no usable network device")'
    simulate 5 'from=n1 to=n2 corrupt' mesh --ssh --hosts 'n[0-3]'
    fails_with integrity 'differs'
}

@test "it goes on without a host that is missing, killed, stopped or cut off" {
    local fault
    for fault in unreachable login=1m {kill=supervisor,stop=supervisor,stop=runner,cut}\ on=run; do
        finds 'n2 dead' "host=n2 $fault" 'n[0-3]'
        holds '[.results[] | select(.from != 2 and .to != 2)] | length == 12'
    done
}

@test "a link is given up after 5 s, or gets the whole of a --timeout that equals the default" {
    finds '0>1 unsteady' 'stall on=run for=7.5s' a,b -t bw -n 20 -s 256
    holds 'any(.results[]; .first_fault)'
    finds '0>1 unsteady' 'stall on=run for=7.5s' a,b -t lat -n 20 -s 256 --timeout 30s
    holds 'any(.results[]; .first_fault) | not'
}

@test "--per-device finds a slow rail of one host, and a port that is down" {
    finds 'n1 slow on rail1' 'devices=rail0,rail1; host=n1 device=rail1 port=1Gb/s' 'n[0-2]' --per-device
    holds '(.results | length == 24) and all(.results[]; .transports == ["tcp/\(.device)"])'
    finds 'n1 dead on rail1' 'devices=rail0,rail1; host=n1 device=rail1 down' 'n[0-2]' --per-device
    holds '.suspects[0].reason | test("rail1 of n1 is down")'
}

@test "links within a host are no model for the others" {
    finds '' 'port=1Gb/s' a-0,a-1,b-0,b-1
    holds '.results | length == 24'
}

@test "a host that is cut off for 1.5 s in every 4 is unsteady, and one short cut is no fault" {
    finds 'n3 unsteady' 'host=n3 cut at=1s for=1.5s every=4s' head,n1,n2,n3,n4
    went_bad_at 1
    holds '(.results | length == 40) and [.hosts[] | select(.outages).hostname] == ["n3"]'
    "$UCXTOOL" report "$REPORT" >text
    grep -q 'cut off' <(grep -A 1 'suspect host n3: unsteady' text)
    grep -q 'it first went bad at 2027-01-15T08:00:01' text
    finds 'n3 unsteady' 'host=n3 stall at=1s for=1.5s every=4s' 'n[0-4]'
    finds '' 'host=n3 cut at=1s for=1.3s' 'n[0-4]'
    finds 'n3 unsteady' 'host=n3 cut at=1s for=1.5s' 'n[0-4]'
}

@test "outages name the coordinator's own host, the link of two hosts, and a host behind a slow link" {
    finds 'head unsteady' 'host=head cut at=1s for=1.5s every=4s' head,n1,n2,n3
    finds '0>1 unsteady' 'host=n1 cut at=1s for=1.5s every=4s' head,n1
    finds 'n3 unsteady' 'host=n3 cut at=1s for=1.5s every=4s; from=n3 to=head rate=1Gb/s' head,n1,n2,n3
}

@test "a soak outlives a host that is cut off for longer than a link's timeout, and dates it" {
    finds 'n2 unsteady' 'host=n2 cut at=20s for=6s' 'n[0-3]' --duration 1m
    went_bad_at 20
    holds '(.results | length == 12) and (.hosts[2].outages | map(.seconds | round) == [6])
        and (.hosts[2].intervals[-1] | .start_s > 58 and .bandwidth_bytes_per_s > 1.2e10)'
    "$UCXTOOL" report "$REPORT" --format html >page.html
    grep -q 'class="cut".*>n2 was cut off' page.html
}

@test "a soak finds a host that became slow, a slump at its start, and one between its only two hosts" {
    finds 'n1 slow' 'host=n1 port=10Gb/s at=20s' 'n[0-2]' --duration 1m
    went_bad_at 19.5
    finds 'n2 unsteady' 'host=n2 slower=10 for=40s' 'n[0-3]' --duration 1m
    finds '0>1 unsteady' 'host=a slower=10 at=20s for=20s' a,b --duration 1m
}

@test "a soak that is stopped gives its rows, and still names a host that has died" {
    simulate 143 'interrupt at=30s' mesh --ssh --hosts 'n[0-2]' --duration 1h
    holds '.error.kind == "interrupted" and .suspects == [] and (.results | length == 6)
        and all(.results[]; (.intervals | length > 0) and .stalls == [])'
    simulate 143 'interrupt at=30s; host=n2 fail at=10s' mesh --ssh --hosts 'n[0-5]' --duration 1h
    names 'n2 dead'
    went_bad_at 9.8
}

@test "with several ranks on each host, the one that failed for a while is named" {
    finds 'd-0 unsteady, d-1 unsteady' 'host=d fail at=10s for=10s' a-0,a-1,b-0,b-1,c-0,c-1,d-0,d-1 --duration 1m
}

@test "a failure of the whole fabric fails the run, and names no host" {
    simulate 1 'fail at=10s for=10s' mesh --ssh --hosts 'n[0-7]' --duration 1m
    names ''
    fails_with check 'links failed at once, 9.76 s into'
    simulate 1 'stall at=10s for=2s' mesh --ssh --hosts 'n[0-7]' --duration 15s
    names ''
    fails_with check 'links stalled at once, 9.99 s into'
    finds '' 'stall at=10s for=1s' 'n[0-7]' --duration 15s
    warns 'nearly all links stalled at the same time'
}

@test "two groups behind one link are congestion and no failure, and a wide link is none" {
    finds '' 'from=n[125] to=n[034] rate=100Gb/s; from=n[034] to=n[125] rate=100Gb/s' 'n[0-5]'
    holds '.congestion | .groups == [[0, 3, 4], [1, 2, 5]] and (.loaded_over_alone * 1000 | round) == 333'
    "$UCXTOOL" report "$REPORT" >text
    grep -q -F 'group 2: n[1-2,5]' text
    finds '' 'from=n[125] to=n[034] rate=300Gb/s; from=n[034] to=n[125] rate=300Gb/s' 'n[0-5]'
    holds '.congestion == null'
}

@test "a path's MTU is found to the byte, and an adapter's that differs is a finding" {
    finds 'n2 mtu' 'host=n2 largest=1435' 'n[0-2]'
    holds '(.suspects[0].reason | test("up to 1435 bytes pass.*MTU of the path is about 1500,"))
        and ([.results[] | select(.from == 2 or .to == 2).size_bytes] | unique == [8])'
    finds 'n2 dead' 'host=n2 largest=12936' 'n[0-2]'
    holds '.suspects[0].reason | test("no large messages.*up to 12936 bytes pass") and (contains("MTU") | not)'
    finds '' 'host=n1 mtu=1500' 'n[0-2]'
    holds '[.hosts[] | [.findings[].id]] == [[], ["mtu-differs"], []]'
    warns 'on n1, eth0 has an MTU of 1500, and 2 of 3 hosts have 9000'
}

@test "physical errors and a link that went down make a suspect, and drops do not" {
    finds 'b errors on eth0' 'host=b counter=rx_crc_errors on=run' a,b,c --pattern quick
    finds 'b errors on eth0' 'host=b counter=carrier_down_count on=run' a,b,c
    "$UCXTOOL" report "$REPORT" >text
    grep -q 'on b, carrier_down_count of eth0 rose by 20' text
    finds '' 'host=b counter=rx_dropped on=run' a,b,c --pattern quick
    holds '.hosts[1].counters == [{device: "eth0", counter: "rx_dropped", increase: 20}]'
}

@test "an incast adds up to the receiver's link, and gives each sender's share" {
    finds '' 'host=n3 port=10Gb/s' 'n[0-3]' --pattern incast --root 2
    holds '[.results[] | .from, .to, (.share * 100 | round)] == [0, 2, 45, 1, 2, 45, 3, 2, 10]
        and (.load.bandwidth_bytes_per_s / 1e7 | round) == 1250'
    "$UCXTOOL" report "$REPORT" >text
    grep -qx 'incast: 12.5 GB/s (100 Gb/s) in all' text
    grep -Eq '^n3 +n2 +10.0 Gb/s +10% +tcp/eth0$' text
}

@test "a fanout adds up to the sender's link in every mode, and goes on without a dead receiver" {
    local mode
    for mode in tag put get; do
        finds '' '' 'n[0-4]' --pattern fanout --root 2 -m "$mode"
        holds '[.results[] | .from, .to, (.share * 100 | round)] == [2, 0, 25, 2, 1, 25, 2, 3, 25, 2, 4, 25]
            and (.load.bandwidth_bytes_per_s / 1e8 | round) == 125'
    done
    finds '1>3 dead' 'from=n1 to=n3 stall' 'n[0-3]' --pattern fanout --root 1
    holds '[.results[] | select(.share).to] == [0, 2] and (.load.bandwidth_bytes_per_s / 1e7 | round) == 1250'
}

@test "an incast goes on without a sender that is dead, and does not pass if it worked the second time" {
    finds '3>1 dead' 'from=n3 to=n1 stall' 'n[0-3]' --pattern incast --root 1
    holds '[.results[].from] == [0, 2] and (.load.bandwidth_bytes_per_s / 1e7 | round) == 1250'
    simulate 1 'host=n2 kill=runner at=1s' mesh --ssh --hosts 'n[0-2]' --pattern incast --duration 4s --interval 2s
    holds 'any(.results[]; .first_fault) and (.error.message | test("failed at once"))'
}

@test "a bisection adds up to the link between the halves" {
    finds '' 'from=n[012] to=n[345] rate=100Gb/s' 'n[0-5]' --pattern bisection
    holds '[.results[] | [.from, .to]] == [[0, 3], [1, 4], [2, 5]] and .congestion.groups == [[0, 1, 2], [3, 4, 5]]
        and (.load.bandwidth_bytes_per_s / 1e7 | round) == 1250'
}

@test "quick measures a ring, and more only around a bad host" {
    finds '' '' 'n[0-11]' --pattern quick -t bw
    holds '[.results[] | [.from, .to]] == [range(12) | [., (. + 1) % 12]]'
    finds 'n7 slow' 'host=n7 port=1Gb/s' 'n[0-11]' --pattern quick -t bw
    holds '.results | length == 18'
    finds 'b slow, e slow' 'host=[be] slower=10' a,b,c,d,e --pattern quick
    finds 'b slow, d slow' 'host=[bd] slower=10' a,b,c,d --pattern quick
    finds 'b dead, d dead' 'host=[bd] fail' a,b,c,d --pattern quick
    finds '0>2 dead, 1>3 dead, 2>1 dead, 3>0 dead' 'host=b fail' a-0,a-1,b-0,b-1 --pattern quick
}

# bats test_tags=not:sanitized
@test "quick names the one slow host of 1,024, in a report that grows with the hosts" {
    SCENARIO='noise=2%; host=n77 port=10Gb/s' run -1 "$SIMULATOR" mesh --ssh --hosts 'n[1-1024]' --pattern quick -t bw \
        -q --report large.json
    REPORT=large.json holds '[.suspects[] | .hostname, .cause] == ["n77", "slow"] and (.results | length) == 1030'
}

# bats test_tags=not:sanitized
@test "a soak of 24 hours dates one cut, and thins its intervals" {
    finds 'n3 unsteady' 'limit=25h slack=2s noise=2%; host=n3 cut at=17h for=10s' 'n[1-3]' --duration 24h --interval 1m
    went_bad_at $((17 * 3600))
    holds 'all(.hosts[].intervals; length > 256 and length <= 512)
        and all(.results[]; ([.intervals[].seconds] | add) / .seconds - 1 | fabs < 1e-3)'
}

# bats test_tags=not:sanitized
@test "noise and outliers raise no alarm, and hide no host at half speed" {
    local options=(mesh --ssh --hosts 'n[0-3]' --pattern quick -t bw) noise='noise=5% outliers=2%'
    outcomes_are 200 "$noise" "${options[@]}" <<<'200 passed'
    outcomes_are 100 "$noise; host=n2 port=50Gb/s" "${options[@]}" <<'END'
100 with 1: n2 (slow)
END
}

# bats test_tags=slow,not:sanitized
@test "noise and outliers raise no alarm in 2,000 runs of quick, or in 200 of all pairs" {
    outcomes_are 2000 'noise=5% outliers=2%' mesh --ssh --hosts 'n[0-3]' --pattern quick -t bw <<<'2000 passed'
    outcomes_are 200 'noise=5% outliers=2% wander=5%' mesh --ssh --hosts 'n[0-3]' <<<'200 passed'
}
