# What people read: the table of hosts, the width of text, and how a comparison is worded.
# bats file_tags=not:new-ucx
load simulation
load reports

page() {
    "$PYTHON" "$ROOT/tests/tools/page.py" "$1"
}

# shows PATTERN...: the report's text fits 80 columns, and has lines that match, in that order.
shows() {
    "$UCXTOOL" report "$REPORT" | tee text
    run -1 env LC_ALL=C.UTF-8 grep -E '.{81}' text
    local pattern line=0 found
    for pattern; do
        found=$(grep -n -m 1 -E -- "$pattern" <(tail -n +$((line + 1)) text))
        line=$((line + ${found%%:*}))
    done
}

# failed_cases_are LIST: the names of the JUnit cases that failed, in Python.
failed_cases_are() {
    "$UCXTOOL" report "$REPORT" --format junit |
        page "[case.get('name') for case in xml().iter('testcase') if case.find('failure') is not None] == $1
            and xml()[0].get('failures') == str(len($1))"
}

# edit FILTER: changes the report.
edit() {
    jq "$1" "$REPORT" >edited.json
    REPORT=$PWD/last.json
    mv edited.json "$REPORT"
}

@test "a mesh opens with its hosts by name, the failed ones first, and marks the bad cells" {
    simulate 1 'host=node3 port=10Gb/s; host=node4 mtu=1500' mesh --ssh --hosts 'node[1-7]' --iters 4
    shows '^FAIL: 6 of 7 hosts passed, 1 failed$' '^host +verdict +cause +its links +others +device +MTU +release$' \
        '^node3 +FAIL +slow +[0-9.]+ Gb/s +[0-9.]+ Gb/s +eth0 +9000 +UCX 1.22.0$' '^node1 +pass ' '^node4 +pass .* 1500 ' \
        '^suspect host node3: slow$' '^  [a-z0-9]' '^tag bandwidth' '^from / to +node1 +node2 +\*node3 +node4$' \
        '^node1 +\. +[0-9.]+ Gb/s +\*[0-9.]+ Gb/s +[0-9.]+ Gb/s$' '^from / to +node5 +node6 +node7$' '^  \* marks'
    [[ $(sed -n 4p text) == host* && $(grep -o '\*[0-9]' text | wc -l) == 12 ]]
    "$UCXTOOL" report "$REPORT" --format markdown | grep -F '| node3 | **FAIL** | slow |'
    "$UCXTOOL" report "$REPORT" --format html | page 'tags().index("table") < tags().index("svg")
        and classes().index("alert") < classes().index("detail")'
    failed_cases_are '["host node3"]'
    "$UCXTOOL" report "$REPORT" --format prometheus | grep '^ucxtool_host_verdict' >metrics
    has_lines 7 metrics
    grep -F 'host="node3",rank="2",verdict="fail",cause="slow"} 1' metrics
}

@test "a host that flaps is marked in the heat maps, though its figures are good" {
    simulate 1 'host=n3 cut at=1s for=1.5s every=4s' mesh --ssh --hosts 'n[0-4]'
    "$UCXTOOL" report "$REPORT" --format html >page.html
    grep -E '<rect class="h. fault"' page.html >framed
    has_lines 16 framed
    run -1 grep -v n3 framed
    [[ $(grep -c '<text class="bad".*>\*n3<' page.html) == 4 ]]
}

@test "only a host with several ranks has ranks in its name, and long names fit" {
    local long=accelerator_0123456789
    simulate 0 '' mesh --ssh --hosts "$long.a.example.com,b-0,b-1" --iters 4 -t bw
    shows "^$long.a.example.com" '^b rank 1 ' '^b rank 2 ' "^from / to +$long"
    run -1 grep 'rank 0' text
    simulate 0 '' mesh --ssh --hosts "${long}[1-3].cluster.example.com" --iters 4 -t bw
    shows '^PASS: 3 of 3 hosts in cluster.example.com passed' "^${long}1$" ' pass ' "^from / to +${long}1 +${long}2$"
}

@test "1,024 hosts take one screen, and the page and JUnit have each of them" {
    REPORT=$SAMPLES/mesh-schema1.json
    edit '.ranks = 1024 | .results = [] | .ok = false | .error = {kind: "check", message: "x"}
        | .hosts = [.hosts[0] | range(1024) as $rank | .rank = $rank | .hostname = "n\($rank)"]
        | .hosts[700].ucx = "1.9" | .host_verdicts = [.hosts[] | {hostname, rank, name: .hostname, verdict: "pass",
            metric: "bandwidth_bytes_per_s", value: (1e9 + .rank), others: 1e9}]
        | .host_verdicts[100:400][] += {verdict: "fail", cause: "dead", value: null}
        | .host_verdicts[900] += {verdict: "fail", cause: "slow", value: 1e8} | .host_verdicts[5].verdict = "unmeasured"'
    shows '^FAIL: 722 of 1024 hosts passed, 301 failed, 1 unmeasured' '^n100 +FAIL +dead' '^297 more +FAIL +dead' \
        '^n900 +FAIL +slow +800 Mb/s +8.00 Gb/s' '^n5 +unmeasured' '^718 more +pass' '^n700 +pass .* UCX 1.9$' \
        'n\[103-399\]$' 'n\[3-4,6-99,400-699,701-899,901-1023\]$'
    (($(wc -l <text) <= 24))
    "$UCXTOOL" report "$REPORT" --format html | page '"details" in tags() and "n1000" in text()'
    "$UCXTOOL" report "$REPORT" --format junit | page '[xml()[0].get(key) for key in ("tests", "failures")] == ["1024", "302"]'
}

@test "a stored mesh without verdicts gets its table from its suspects" {
    tar xzf "$SAMPLES/release/groups.tar.gz" ./suspect.json ./missing-rank.json
    REPORT=$SAMPLES/mesh-schema1.json
    shows '^PASS: 2 of 2 ranks passed; no suspects' '^vm rank 0 +pass .* UCX 1.13.1$' 'older report'
    edit '.ranks = 4 | .ok = false | .error = {kind: "check", message: "x"}
        | .suspects = [{kind: "host", rank: 3, hostname: "gone", reason: "it never came"}]'
    shows '^gone +FAIL ' '^rank 2 +unmeasured ' '^vm rank 0 +pass ' '^suspect host gone$' '^  it never came'
    failed_cases_are '["host rank 2", "host gone"]'
    REPORT=suspect.json shows '^FAIL: '
    REPORT=missing-rank.json shows '^FAIL'
}

@test "JUnit has a case for whatever did not pass, so it fails whenever the run did" {
    REPORT=$SAMPLES/mesh-schema1.json
    edit '.ok = false | .error = {kind: "unsettled", message: "x"} | .host_verdicts = [] | .checks = [
        {kind: "rail", name: "ib1", verdict: "unmeasured", reason: null}, {kind: "rail", name: "ib0", verdict: "pass"},
        {kind: "row", name: .results[0].id, verdict: "unmeasured", reason: "it was disturbed"}]'
    failed_cases_are '["vm#0/vm#1/tag/lat/host-host/8", "rail ib1"]'
    shows '^rail ib1: unmeasured$'
    edit '.error.kind = "peer"'
    failed_cases_are '["run", "vm#0/vm#1/tag/lat/host-host/8", "rail ib1"]'
    edit '.error.kind = "check" | .checks = []'
    failed_cases_are '["run"]'
}

@test "every stored measurement and comparison fits 80 columns, with long names too" {
    local sample long='(.. | objects) |= (if .hostname then .hostname += "-é" * 30 end
        | if .transports then .transports = [range(8) | "rc_mlx5/mlx5_\(.):1"] end
        | if .id then .id += "/x" * 40 end | if .route then .route += " y" * 50 end)'
    for sample in "$SAMPLES"/{bench,coll,mesh,compare,trend,tune}*.json; do
        REPORT=$sample
        shows
        edit "${long//' end'/' else . end'}"
        shows
    done
}

@test "below a table are the ways of its rows, what was checked, and what disturbed a row" {
    REPORT=made.json
    made_report '.results |= .[9:] | .results[].checked_bytes = 1e6 | .results[].protocol = "eager"
        | .results[7:][].protocol = "rendezvous" | .results[].device_bytes = {ib0: 1e9, ib1: 0}
        | .results[8].disturbed = [{message: "a was throttled"}]' >made.json
    shows '^ +128 KiB ' '^ +\*512 KiB ' '^  8 B to 32 KiB: over sysv/memory, sent at once \(eager\)$' \
        '^  128 KiB to 512 KiB: over sysv/memory, sent when the receiver is ready' \
        '^  ib0 sent 9.00 GB, ib1 sent 0 B$' '^  9.00 MB of the data was checked$' '^  \* .*: a was throttled$'
}

@test "a change reads as better or worse, and the axis of changes has round numbers" {
    made_report >base.json
    made_report 'scale("lat/host-host/2048"; 1.1) | scale("bw/host-host/524288"; 1.33)' >new.json
    ucxtool 1 compare base.json new.json
    shows '^tag/lat/2 KiB .* 10.0% worse +[0-9.]+ to 1[0-9]% +regressed$' '^tag/bw/512 KiB .* 33.0% better .* improved$'
    local row compared=$REPORT
    edit '.results += [range(100) as $copy | .results[-1] | .id = "\($copy)"]'
    shows regressed$ improved$
    run -1 grep 'unchanged$' text
    REPORT=$compared
    for row in '0.01 0.9x 1x 1.1x' '0.33 0.8x 1x 1.2x 1.4x' '2 0.2x 0.5x 1x 2x 5x' '10 0.1x 1x 10x'; do
        edit ".results[].change = ${row%% *}"
        "$UCXTOOL" report "$REPORT" --format html | grep -oP '>\K[0-9.]+x(?=<)' | sort -n | xargs >ticks
        diff - ticks <<<"${row#* }"
    done
}

@test "a comparison shows another benchmark's units, a tail, and what was ignored" {
    echo '[{"name": "sort/8", "unit": "ms", "value": 10}, {"name": "scan", "unit": "ops/s", "value": 1000}]' >base.json
    jq '.[].value *= 1.5' base.json >new.json
    ucxtool 0 compare base.json new.json --ignore 'sort*' --allow-inconclusive
    shows '^sort/8 +10 ms +15 ms +50.0% worse .* ignored$'
    shows '^scan +1000 ops/s +1500 ops/s +50.0% better '
    failed_cases_are '[]'
    run -2 "$UCXTOOL" report "$REPORT" --format gha
    made_report >base.json
    made_report '(.results[0] | ., .repeats[]).latency_us.p99 *= 1e5' >new.json
    ucxtool 1 compare base.json new.json
    shows '^tag/lat/8 B p99 .* worse' 'the p50 hides a much worse p99'
}

@test "rails that share a bottleneck come first in their table" {
    REPORT=$SAMPLES/mesh-schema1.json
    edit '.together = [range(3) | {from: 0, to: 1, rail: ., device: "ib\(.)", shared: (. > 0),
        alone_bytes_per_s: 1e9, together_bytes_per_s: (if . > 0 then 5e8 else 1e9 end)}]'
    shows ' ib1 +8.00 Gb/s +\*4.00 Gb/s +shares a bottleneck$' ' ib2 ' ' ib0 +8.00 Gb/s +8.00 Gb/s$'
}
