# That mesh passes a host, a rail or a link only on evidence.
# bats file_tags=not:new-ucx
load simulation

# judges STATUS VERDICTS SCENARIO HOSTS [OPTION...]: VERDICTS are those that are no pass, as 'n2 slow'.
judges() {
    simulate "$1" "$3" mesh --hosts "${@:4}"
    holds '[.host_verdicts[] | select(.verdict != "pass") | "\(.name) \(.cause // .verdict)"] | join(", ") == $expected' \
        --arg expected "$2"
}

lasted() { # LEAST MOST
    awk -v least="$1" -v most="$2" '$1 == "coordinator" { print $4; exit !(least <= $4 && $4 <= most) }' ends
}

@test "each host has a verdict, with its figure beside that of the others" {
    judges 1 'n2 slow' 'port=377Mb/s; host=n2 port=100Mb/s' 'n[0-5]' -t bw
    holds '.host_verdicts[2] | .reason == "100 Mb/s to all 5 peers; the others get 377 Mb/s"
        and ([.value, .others] | map(. * 8e-6 | round)) == [100, 377]'
    judges 1 'b-0 dead, b-1 dead' 'host=b fail' a-0,a-1,b-0,b-1,c,d -t bw
    judges 1 'a slow, b slow' 'from=a to=b rate=1Gb/s' a,b -t bw
    judges 7 'a unmeasured' '' a
    judges 1 'a unmeasured, b dead' 'host=b unreachable' a,b
}

@test "a host whose neighbours are gone gets other partners, and so does the middle of a bisection" {
    judges 1 'x dead, c slow, y dead' 'host=[xy] unreachable; host=c port=1Gb/s' a,b,x,c,y --pattern quick -t bw
    judges 1 'x dead, y dead' 'host=[xy] unreachable' a,b,x,c,y --pattern quick -t bw
    judges 1 'b dead' 'host=b stall' a,b,c --pattern bisection
}

@test "a slow majority and a slow rail do not become the reference" {
    judges 1 'd slow, e slow, f slow, g slow, h slow' 'host=[d-h] port=25Gb/s' a,b,c,d,e,f,g,h -t bw
    simulate 1 'host=[c-j] port=25Gb/s' mesh --hosts a,b,c,d,e,f,g,h,i,j --pattern quick -t bw
    holds '[.host_verdicts[2:][].verdict] | all(. != "pass")'
    judges 1 'a slow, b slow, c slow' 'devices=r0,r1; device=r1 port=10Gb/s' a,b,c --per-device -t bw
    holds '[.checks[] | select(.kind == "rail") | .name, .verdict] == ["r0", "pass", "r1", "fail"]
        and .host_verdicts[0].reason == "the whole rail gets 10.0 Gb/s; r0 gets 100 Gb/s"'
    judges 1 'a dead, b dead, c dead' 'devices=r0,r1; device=r1 fail' a,b,c --per-device -t bw
}

@test "another nominal rate or another rack is no fault, unless one host is alone with it" {
    local racks='from=[abc] to=[def] latency=10us; from=[def] to=[abc] latency=10us'
    judges 0 '' 'host=[ab] port=25Gb/s nominal=25Gb/s' a,b,c,d -t bw
    judges 0 '' 'devices=r0,r1; device=r1 port=10Gb/s nominal=10Gb/s' a,b,c --per-device -t bw
    judges 1 'a slow' 'host=a port=25Gb/s nominal=25Gb/s' a,b,c,d -t bw
    judges 1 'f slow' 'host=[abc] port=25Gb/s nominal=25Gb/s; host=f port=30Gb/s' a,b,c,d,e,f -t bw
    judges 0 '' "$racks" a,b,c,d,e,f -t lat
    judges 1 'f slow' "$racks; host=f latency=50us" a,b,c,d,e,f -t lat
}

@test "a host whose only match in rack or rate is faulty is unmeasured, unless it is slow either way" {
    local racks='from=[abc] to=[de] latency=12us; from=[de] to=[abc] latency=12us' fault
    for fault in unreachable:dead fail:dead quota=25%:throttled; do
        judges 1 "d ${fault#*:}, e unmeasured" "$racks; host=d ${fault%:*}" a,b,c,d,e --pattern quick
    done
    judges 1 'd dead, e slow' "$racks; host=d fail; host=e port=50Gb/s" a,b,c,d,e --pattern quick
    judges 1 'a dead, b unmeasured' 'host=b port=25Gb/s nominal=25Gb/s; host=a unreachable' a,b,c,d,e -t bw
    judges 1 'a dead, b slow' 'host=b port=5Gb/s nominal=25Gb/s; host=a unreachable' a,b,c,d,e -t bw
}

@test "all hosts or a whole rail of one nominal rate are slow beside those of another, and a rail can be late" {
    judges 1 'a slow, b slow' 'host=[ab] nominal=25Gb/s port=1Gb/s' a,b,c,d,e,f -t bw
    holds '.suspects[0].reason == "1.00 Gb/s to all 5 peers; its rate should give 25.0 Gb/s"'
    judges 0 '' 'port=30Gb/s; host=[ab] nominal=25Gb/s port=20Gb/s' a,b,c,d -t bw
    judges 1 'a slow, b slow' 'devices=r0,r1; device=r1 nominal=25Gb/s port=1Gb/s' a,b --per-device -t bw
    judges 1 'a slow, b slow' 'devices=r0,r1; device=r1 latency=20us' a,b --per-device -t lat
    holds '[.suspects[].device] == ["r1", "r1"]'
}

@test "ranks that share a port hide no slow host from quick" {
    judges 1 'd slow' 'host=d port=33Gb/s' a-0,a-1,a-2,b-0,b-1,b-2,c,d --pattern quick -t bw
}

@test "a latency that was high by chance does not clear a link that is slow" {
    judges 1 'a slow, b slow' 'from=a to=b rate=50Gb/s; from=a to=b latency=50us for=100ms' a,b
}

@test "every link that load has slowed must show its speed, however many there are" {
    local uplink='from=[a-f] to=[g-l] rate=100Gb/s; from=[g-l] to=[a-f] rate=100Gb/s'
    judges 0 '' "$uplink" a,b,c,d,e,f,g,h,i,j,k,l -t bw --time 5ms
    holds 'all(.results[]; .bandwidth_bytes_per_s * 8 > 70e9)'
    judges 1 '' "$uplink; from=a to=g rate=60Gb/s" a,b,c,d,e,f,g,h,i,j,k,l -t bw --time 5ms
    holds '[.suspects[] | .from, .to] == [0, 6]'
}

@test "a small MTU is found when the first mode has only small messages" {
    judges 1 'c mtu' 'host=c largest=1435' a,b,c -m atomic,tag -t bw
}

@test "loss, a missed limit and a CPU quota name the host, and the drops of full queues do not" {
    judges 1 'c loss' 'host=c loss=1%' a,b,c,d,e --pattern quick -t bw
    judges 0 '' 'drops=2%' a,b,c,d -t bw
    judges 1 'c limit' 'host=c port=80Gb/s' a,b,c,d,e --pattern quick -t bw --min-bandwidth 90Gb/s
    holds '.suspects[0].reason == "80.0 Gb/s to all 4 peers; --min-bandwidth is 90.0 Gb/s"'
    judges 1 'c throttled' 'host=c quota=25%' a,b,c,d -t bw
    holds '.suspects | length == 1'
}

@test "a history of meshes names the host on which something else changed" {
    local run
    for run in {1..8}; do
        SCENARIO="host=b port=$((run < 5 ? 100 : 80))Gb/s" "$SIMULATOR" mesh --hosts a,b,c --pattern quick -t bw |
            jq -c --arg kernel $((run / 5)) '.hosts[1].kernel = $kernel'
    done >history
    ucxtool 1 compare --trend history
    holds '[.comparison.differences[] | .what, .where] == ["kernel", "b"]'
}

@test "suspects go to the file of --report" {
    echo old >latest.json
    SCENARIO='host=b port=1Gb/s' run -1 "$SIMULATOR" mesh --hosts a,b,c -t bw -q --report latest.json
    REPORT=latest.json holds '.suspects[0].hostname == "b"'
    [[ ! -e latest.json.failed ]]
}

@test "a slow host neither holds up quick, nor makes a soak late" {
    local slow='port=100Mb/s latency=50us; host=n3 port=25Mb/s'
    judges 1 'n3 slow' "$slow" 'n[1-12]' --pattern quick
    lasted 0 5
    judges 1 'n3 slow' "$slow; host=n[6-9] latency=150us for=2s" 'n[1-12]' --pattern quick
    lasted 0 5
    judges 1 'n3 slow' "$slow" 'n[1-6]' --duration 40s
    lasted 36 44
}

@test "a host that breaks late in a soak does not pass by its earlier readings" {
    judges 1 'n3 dead' 'host=n3 stall at=20s' 'n[1-6]' --duration 60s
    judges 1 'n3 dead, n5 dead' 'host=n[35] fail at=18s' 'n[1-8]' --duration 20s
    judges 1 'n3 slow' 'port=1Gb/s; host=n3 slower=5 at=27s' 'n[1-8]' --duration 30s
    judges 1 '' 'from=n3 to=n4 fail at=10s' 'n[1-6]' --duration 20s
    holds '[.suspects[].kind] == ["link"]'
}

@test "a link of a host that has become slow is not the reference of a soak" {
    SEED=34 judges 1 'a slow' 'port=10Gb/s noise=1%; host=a slower=4 at=13s' a,b,c,d,e,f,g,h --duration 20s
    SEED=44 judges 1 'e slow, f slow' 'port=10Gb/s noise=1%; host=e slower=4 at=9s; host=f slower=4 at=2s' \
        a,b,c,d,e,f,g --duration 20s
}

@test "a host's slump is found, though it spans one reading of each link, or the end of the first pass" {
    judges 1 'n3 unsteady' 'slack=200ms port=1Gb/s; host=n3 slower=10 at=100s for=60s' 'n[1-16]' --duration 300s
    judges 1 'a unsteady' 'host=a slower=10 at=7.5s for=19s' a,b,c,d,e --duration 60s
    holds '.suspects[0].reason == "its links with 4 others fell below half the usual speed"'
}

@test "a slump is found however few readings it leaves time for" {
    local ring=(--pattern quick --duration 60s)
    judges 1 'd unsteady' 'host=[ab] port=25Gb/s nominal=25Gb/s; host=d slower=10 at=6s for=23s' a,b,c,d,e -t bw --duration 60s
    simulate 1 'host=a slower=5 at=33s for=19s' mesh --hosts a-0,a-1,b-0,c-0,c-1,c-2,d-0,d-1,d-2 "${ring[@]}"
    holds '[.suspects[].rank] == [0, 1]'
    simulate 1 'host=[cei] slower=10 at=3.19s for=24.55s' mesh --hosts a,b,c,d,e,f,g,h,i,j,k "${ring[@]}"
    holds '.host_verdicts[8].verdict != "pass"'
}

@test "a rail that was slow for all its share of a soak fails, though the other is as slow by then" {
    simulate 1 'devices=r0,r1; slower=10 at=31s' mesh --hosts a,b,c,d --per-device -t bw --duration 60s
    holds '(.suspects | length == 4) and all(.suspects[]; .device == "r1" and (.reason | test("the whole rail gets")))'
}

@test "a slump that has passed leaves both ends of a ring's link unmeasured" {
    judges 1 'b unmeasured, c unmeasured' 'from=b slower=10 at=5s for=15s' a,b,c,d,e,f --pattern quick -t bw --duration 30s
    holds '[.suspects[] | .from, .to, .cause] == [1, 2, "unsteady"]'
}

@test "a host does not pass a soak by hiding between two that had the same slump" {
    simulate 1 'host=[cde] slower=5 at=5s for=15s' mesh --hosts a,b,c,d,e,f,g,h --pattern quick -t bw --duration 30s
    holds 'all(.host_verdicts[2:5][]; .verdict != "pass") and .host_verdicts[0].verdict == "pass"'
}

@test "a slump of the whole fabric fails a soak, and neither that nor a late fault makes it late" {
    simulate 1 'port=1Gb/s; slower=10 at=30s' mesh --hosts 'n[1-4]' --duration 60s
    holds '.suspects == [] and all(.host_verdicts[]; .verdict == "unmeasured")'
    fails_with check 'links fell below half their usual speed at once'
    lasted 45 66
    judges 1 'n3 dead' 'host=n3 stall at=55s' 'n[1-6]' --duration 60s
    lasted 55 66
}

@test "near the end of a soak, a link that moves is not timed out between two heartbeats" {
    SEED=196 judges 0 '' 'devices=r0 noise=1% outliers=1% wander=5%' a,b,c,d,e,f,g -t bw --duration 60s --device r0
}

@test "a soak goes on after a search that has found nothing" {
    judges 0 '' 'port=10Gb/s noise=15% outliers=3%' a,b,c,d,e,f,g,h --duration 60s
    lasted 54 66
}

@test "a host that flaps behind a slow link is named, and a failure of all links names none" {
    judges 1 'n3 unsteady' 'host=n3 stall at=1s for=1.5s every=4s; from=n3 to=head rate=100Mb/s' head,n1,n2,n3
    simulate 1 'port=100Mb/s; host=n[01] port=75Mb/s; stall at=10.8s for=9s' mesh --hosts 'n[0-7]' --duration 30s
    holds '.suspects == [] and all(.host_verdicts[]; .verdict == "unmeasured")'
}

# bats test_tags=not:sanitized
@test "random fabrics get the right verdicts" {
    local kind
    for kind in healthy faulty; do
        run -0 "$PYTHON" "$ROOT/tests/tools/random-mesh.py" "$SIMULATOR" "$kind" 1 8
        [[ $output == '8 right' ]]
        run -0 "$PYTHON" -B "$ROOT/tests/tools/random-soak.py" "$SIMULATOR" "$kind" 1 2
        [[ $output == '2 right' ]]
    done
}

# bats test_tags=not:sanitized
@test "the random fabrics that are hardest to judge get the right verdicts" {
    local seed
    for seed in 34 212 243 469; do
        run -0 "$PYTHON" "$ROOT/tests/tools/random-mesh.py" "$SIMULATOR" faulty "$seed" 1
        [[ $output == '1 right' ]]
    done
}
