# What a gate passes: undecided rows, tails, totals, the choice of rows, and other benchmarks.
# bats file_tags=not:new-ucx
load helpers
load reports

NOISY='figures("lat/host-host/8"; [80, 100, 125, 90, 111])'

@test "a row that looks worse but is not decided gives status 7, unless an option says otherwise" {
    made_report "$NOISY" >base.json
    made_report "$NOISY | scale(\"lat/host-host/8\"; 1.3)" >new.json
    ucxtool 7 compare base.json new.json
    fails_with unsettled '^1 row looks worse, but is not decided: tag/lat/8 B by .30.0%$'
    holds '[.checks[].name] == [.results[].id] and [.checks[].verdict] == ["unmeasured", (range(17) | "pass")]'
    ucxtool 0 compare base.json new.json --allow-inconclusive
    ucxtool 1 compare base.json new.json --strict
    made_report '.results[17] |= (.bandwidth_bytes_per_s = null | .repeats = [])' >none.json
    ucxtool 7 compare none.json none.json --allow-inconclusive
    fails_with unsettled '1 row has no figure'
}

@test "a row that does not look worse passes only if its noise cannot hide twice the threshold" {
    made_report "$NOISY" >base.json
    made_report "$NOISY | scale(\"lat/host-host/8\"; 1.01)" >new.json
    ucxtool 7 compare base.json new.json
    fails_with unsettled '^1 row may hide a loss of twice the threshold: tag/lat/8 B$'
    row_holds lat/host-host/8 '.verdict == "inconclusive" and .may_hide_loss'
    ucxtool 0 compare base.json new.json --allow-inconclusive
    ucxtool 0 compare base.json new.json --threshold 70%
    ucxtool 0 compare base.json base.json
}

@test "the worst rows come first, and those that pass keep their order" {
    made_report "$NOISY" >base.json
    made_report "$NOISY"' | scale("lat/host-host/8"; 1.3) | scale("lat/host-host/512"; 1.2)
        | scale("bw/host-host/32"; 0.5) | scale("bw/host-host/8"; 2) | del(.results[17])' >new.json
    ucxtool 1 compare base.json new.json
    holds '[.results[:6][] | .id | sub("tag/(?<test>.*)/host-host"; .test)]
        == ["bw/32", "lat/512", "bw/524288", "lat/8", "lat/32", "lat/128"]'
    holds '[.checks[:5][].verdict] == ["fail", "fail", "fail", "unmeasured", "pass"]'
}

@test "rows can be ignored, and can have thresholds of their own" {
    made_report >base.json
    made_report 'scale("lat/host-host/8"; 1.2) | del(.results[17])' >new.json
    ucxtool 0 compare base.json new.json --ignore '*/lat/*/8' --ignore 'tag/bw/512 KiB'
    verdicts_are '{ignored: 2, unchanged: 16}'
    row_holds lat/host-host/8 '(.change * 100 | round) == 20'
    holds '(.checks | length) == 16 and .comparison.overall[0].change == 0'
    ucxtool 1 compare base.json new.json --only '*/8' --only '*/32' --ignore '*/bw/*'
    verdicts_are '{ignored: 16, regressed: 1, unchanged: 1}'
    ucxtool 0 compare base.json new.json --only '*/lat/*' --threshold '30%@*/8' --threshold 4%
    holds '[.results[:2][].threshold] == [0.3, 0.04] and .comparison.threshold == 0.04'
    ucxtool 1 compare base.json new.json --only '*/lat/*' --threshold '30%@*' --threshold '10%@*/8'
}

@test "a choice that leaves no row, or a pattern that matches none, is no pass" {
    made_report >base.json
    ucxtool 2 compare base.json base.json --ignore '*' --allow-inconclusive
    fails_with usage 'no row to compare'
    ucxtool 2 compare base.json base.json --only '*/8' --only lat
    fails_with usage "only: 'lat' matches no row.*tag/lat/host-host/8"
    ucxtool 2 compare --run 'cat base.json' 'cat base.json' --threshold 1%@lat
    holds '.comparison.rounds == 1'
    ucxtool 0 compare base.json base.json --ignore nosuch
    warns "'nosuch' matches no row"
    local arguments
    for arguments in --only= '--threshold 5%@' '--threshold @x' '--better more' '--metric p90' '--since x' \
        '--history x' '--strict --allow-inconclusive'; do
        # shellcheck disable=SC2086
        run -2 "$UCXTOOL" compare base.json base.json $arguments
    done
}

# with_tail P99...: a report of one row, with a repeat for each of them.
with_tail() {
    made_report ".results |= .[:1] | .results[0].repeats |= [[$1] as \$tails | range(\$tails | length) as \$i
        | .[\$i] | .latency_us.p99 = \$tails[\$i]]"
}

@test "a tail that is grossly worse in every repeat fails, and --metric chooses one figure" {
    with_tail 200,201,202,9000,199 >base.json
    with_tail 2100,2200,9000,2100,5000 >gross.json
    ucxtool 1 compare base.json gross.json
    fails_with check '1 row regressed: .* in its p99'
    holds '.results[0] | .metric == "latency_p99_us" and .basis == "tail"'
    ucxtool 0 compare base.json gross.json --metric p50
    jq '.results[0].cpu_percent = [50, 50]' gross.json >busy.json
    ucxtool 7 compare base.json busy.json
    ucxtool 1 compare --run --rounds 3 'cat base.json' 'cat busy.json'
    with_tail 9000,9000,9000,9000,200 >mostly.json
    ucxtool 0 compare base.json mostly.json
    with_tail 300,301,302,300,299 >worse.json
    ucxtool 0 compare base.json worse.json
    ucxtool 1 compare base.json worse.json --metric p99
    holds '.results[0] | .metric == "latency_p99_us" and (.change * 10 | round) == 5'
    [[ ! -e p99 ]]
    jq '.results[0].repeats[].latency_us.mean *= 1.5' base.json >mean.json
    ucxtool 0 compare base.json mean.json
    ucxtool 1 compare base.json mean.json --metric mean
    # One repeat may have met a hiccup.
    with_tail 9000 >once.json
    ucxtool 0 compare base.json once.json
    with_tail 300000 >once.json
    ucxtool 1 compare base.json once.json
}

@test "a stall that the typical repeat hides leaves a saved row undecided" {
    made_report >base.json
    made_report 'figures("bw/host-host/8"; [100, 101, 99, 100, 10]) | .results[9].seconds *= 2' >new.json
    ucxtool 7 compare base.json new.json
    fails_with unsettled 'tag/bw/8 B by -50.0% in total bytes over total time'
}

# slowed FACTOR: the stored run with --duration, of which the link is the limit below a factor of 0.01.
slowed() {
    jq ".results[0] |= ((., .repeats[], .intervals[]).bandwidth_bytes_per_s *= $1 | .seconds /= $1)" \
        "$SAMPLES/bench-duration-schema1.json"
}

@test "a single repeat is judged by its samples, or by the intervals of a stored report" {
    slowed 1 >base.json
    slowed 0.1 >new.json
    ucxtool 1 compare base.json new.json
    holds '.results[0] | .basis == "parts" and .base.repeats == 4 and (.change * 1000 | round) == -900'
    # Two runs that the machine limits differ by more than their parts do.
    slowed 0.8 >new.json
    ucxtool 7 compare base.json new.json
    slowed 0.001 >base.json
    slowed 0.0008 >new.json
    ucxtool 1 compare base.json new.json
    jq '.results[0].samples = [range(16) | 1e7]' base.json >steady.json
    ucxtool 0 compare steady.json steady.json --strict
    jq '.results[0].samples = [0, 0, 1e7, 2e7]' new.json >stalled.json
    ucxtool 7 compare steady.json stalled.json
}

@test "a disturbed row neither passes nor fails, and its undisturbed runs are still judged" {
    local disturb='.results[0].disturbed = [{cause: "throttled", rank: 0, hostname: "a", message: "a was throttled"}]'
    made_report >good.json
    made_report "$disturb" >same.json
    made_report "$disturb | scale(\"lat/host-host/8\"; 2)" >slow.json
    ucxtool 7 compare good.json same.json --allow-inconclusive
    fails_with unsettled '1 row was disturbed: tag/lat/8 B .a was throttled.'
    ucxtool 7 compare good.json slow.json --strict
    ucxtool 7 compare slow.json good.json
    ucxtool 7 compare --run --rounds 2 'cat good.json' 'cat slow.json'
    jq '.ok = false | .error = {kind: "unsettled", side: "local", message: "a was throttled"}' slow.json >limited.json
    ucxtool 7 compare good.json limited.json
    cat slow.json good.json >both.json
    ucxtool 0 compare good.json both.json --strict
}

@test "a report that is older than its .failed is refused" {
    made_report | tee base.json >new.json
    touch -d '1 minute ago' new.json
    run -2 "$UCXTOOL" bench --device nosuch0 --report new.json
    ucxtool 2 compare base.json new.json
    fails_with usage 'new.json is out of date.*new.json.failed'
    ucxtool 2 compare --trend base.json new.json
    run -2 "$UCXTOOL" report new.json --format junit
    touch -d '2 minutes ago' new.json.failed
    ucxtool 0 compare base.json new.json
}

# numbers 'NAME UNIT VALUE'...: five runs of another benchmark, which lie within 2% of each other.
numbers() {
    jq -nc '(1, 1.01, 0.99, 1.005, 0.995) as $by | $ARGS.positional
        | map(split(" ") | {name: .[0], unit: .[1], value: (.[2] | tonumber * $by)})' --args "$@"
}

@test "the unit of another benchmark's number says which way is better, or else --better does" {
    numbers 'parse[x] ns/op 2000' 'copy MB/s 50' >base.json
    numbers 'parse[x] µs/op 3' 'copy MB/s 75' >new.json
    ucxtool 1 compare base.json new.json
    holds '[.results[] | .id, .verdict, .unit, (.new.value | round)]
        == ["parse[x]", "regressed", "ns/op", 3000, "copy", "improved", "MB/s", 75]'
    ucxtool 0 compare base.json new.json --ignore 'parse[x]'
    ucxtool 0 compare base.json new.json --better higher
    numbers 'size MB 10' 'copy MB/s 50' 'allocations allocs/op 0' >base.json
    numbers 'size MB 8' 'copy MB/s 75' 'allocations allocs/op 0' >new.json
    ucxtool 2 compare base.json new.json
    fails_with usage "the unit 'MB' of size .*--better"
    ucxtool 0 compare base.json new.json --better lower
    verdicts_are '{improved: 2, unchanged: 1}'
    ucxtool 1 compare base.json new.json --better lower --better higher@size
    numbers 'size MB 10' 'copy MB/s 50' 'allocations allocs/op 1' >new.json
    ucxtool 1 compare base.json new.json --better lower
    numbers 'size GB 10' >new.json
    ucxtool 2 compare base.json new.json --better lower
    fails_with usage "size has the units 'MB' and 'GB'"
}

@test "a list of numbers is found among other text, and a faulty one is refused" {
    echo '[{"name": "a", "unit": "ms", "value": 10}]' >base.json
    printf '\xef\xbb\xbf[info] done [{"x": 1}]\r\n[\r\n {"value": "20", "unit": "ms",\r\n "name": "a"}\r\n]' >new.json
    ucxtool 7 compare base.json new.json
    holds '.results[0].change == 1'
    local entry
    for entry in '"value": 1' '"name": "a", "value": null' '"name": "a", "value": -1' '"name": "a", "value": "1,5"' \
        '"name": "a", "value": 1}, {"name": "a", "value": 1' '"name": "a", "value": 1, "extra": ['; do
        echo "[{\"unit\": \"ms\", $entry}]" >new.json
        ucxtool 2 compare base.json new.json
    done
    echo '[]' >new.json
    ucxtool 2 compare base.json new.json
}

@test "--history gets one run of command B from each comparison, which --trend reads" {
    local value
    for value in 10 10 10 20 20 20; do
        echo "[{\"name\": \"a\", \"unit\": \"ms\", \"value\": $value}]" >run.json
        "$UCXTOOL" compare --run --rounds 2 -q --history numbers.json --label "v$value" 'cat run.json' 'cat run.json'
    done
    ucxtool 1 compare --trend numbers.json
    holds '.results[0] | .unit == "ms" and .values == [10, 10, 10, 20, 20, 20] and .change_points[0].label == "v20"'
    made_report >base.json
    made_report 'scale("lat/host-host/8"; 2)' >new.json
    printf %s "$(<base.json)" >history.json
    ucxtool 1 compare --run --rounds 6 --history history.json 'cat base.json' 'cat new.json'
    ucxtool 2 compare --run --history history.json 'cat base.json' true
    REPORT=history.json holds 'map(.results[0].latency_us.p50) == [100, 200]' --slurp
    ucxtool 6 compare --run --history nosuch/history.json 'touch ran' true
    [[ ! -e ran ]]
}

@test "--timeout counts the time in which a command writes to stderr" {
    ucxtool 3 compare --run --timeout 0.2 'yes >&2' true
    fails_with peer 'did not end within'
}

@test "the sockets of --run have no names that SIGKILL could leave behind" {
    mkdir tmp
    made_report >good.json
    TMPDIR=$PWD/tmp ucxtool 0 compare --run --rounds 1 'ls -A tmp >>seen; cat good.json' 'cat good.json'
    [[ ! -s seen ]]
}
