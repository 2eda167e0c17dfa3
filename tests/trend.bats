# Labels, and histories of many reports. unit/change_points.c has the simulations.
# bats file_tags=not:new-ucx
load helpers
load reports

# made_history RUNS FILTER: a report a line, with up to 2% of noise. The filter sees the run as $run.
made_history() {
    made_report ". as \$report | range($1) as \$run | \$report
        | .label = \"c\\(\$run)\" | .started_at = (1790000000 + 86400 * \$run | todate)
        | scale(\"\"; 1 + 0.02 * (\$run * \$run * 2.4 | sin)) | $2" | jq -c .
}

page() {
    "$PYTHON" "$ROOT/tests/tools/page.py" "$1"
}

@test "every command that reports takes a label, which stays text" {
    export LABEL='=1+1 <b>"é'
    ucxtool 0 bench "${QUICK[@]}" -s 8 --label "$LABEL"
    holds '.label == env.LABEL'
    "$UCXTOOL" report "$REPORT" --format csv | page 'dict(zip(*csv()[:2]))["label"] == "'"'"'" + env["LABEL"]'
    "$UCXTOOL" report "$REPORT" "$SAMPLES/bench-schema1.json" --format html | page 'env["LABEL"] in text() and "b" not in tags()'
    start_listener --label server
    ucxtool 0 info "$HOST"
    holds '.label == null and $log[0].label == "server"' --slurpfile log "$LOG"
    ucxtool 0 coll --ranks 2 -s 8 -n 1 -r 1 --label ranks
    holds '.label == "ranks"'
}

@test "a step is dated and fails, and the other rows are unchanged" {
    made_history 30 'if $run >= 17 then scale("lat/host-host/512"; 1.08) else . end' >history
    ucxtool 1 compare --trend history
    fails_with check '^1 row regressed: tag/lat/512 B by .[78].* since c17 .2026-10-08'
    verdicts_are '{regressed: 1, unchanged: 17}'
    holds '[.results[].change_points[] | .index, .label, .started_at, (.change * 25 | round)]
        == [17, "c17", "2026-10-08T14:13:20Z", 2]'
    split -l 1 -d history run
    mv "$REPORT" whole.json
    ucxtool 1 compare --trend run*
    holds '.results == $whole[0].results' --slurpfile whole whole.json
    run -1 "$UCXTOOL" compare --trend - --format text <history
    [[ $output == *PELT*'changes of level'*'c17 (2026-10-08'* ]]
}

@test "a slow drift fails, and a flat history, a spike and a regression that was mended pass" {
    made_history 30 'scale("bw/host-host/8"; 1 - 0.2 * $run / 29)' >history
    ucxtool 1 compare --trend history
    row_holds bw/host-host/8 '.verdict == "regressed" and .drifts and (.change + 0.2 | fabs) < 0.03'
    made_history 30 'scale("lat/host-host/8"; if $run == 9 then 3 else 1 end)
        | scale("lat/host-host/32"; if $run >= 10 and $run < 20 then 1.3 else 1 end)' >history
    ucxtool 0 compare --trend --strict history
    verdicts_are '{unchanged: 18}'
    holds '[.results[].change_points[].index] == [10, 20]'
}

@test "one bad last run, or too few runs, are inconclusive, and a loss in them does not pass" {
    made_history 30 'scale("lat/host-host/8"; if $run == 29 then 1.5 else 1 end)' >history
    ucxtool 7 compare --trend history
    row_holds lat/host-host/8 '.verdict == "inconclusive" and .last_run_stands_out and (.change * 10 | round) == 5'
    holds '[.checks[].verdict] | sort == [range(17) | "pass"] + ["unmeasured"]'
    ucxtool 0 compare --trend history --allow-inconclusive
    for runs in 2 3 4 5; do
        tail -n "$runs" history >short
        ucxtool 7 compare --trend short
        row_holds lat/host-host/8 '.change > 0.4'
    done
    head -n 3 history >short
    ucxtool 1 compare --trend --strict short
    warns 'NOTHING WAS DECIDED.*more runs'
}

@test "a bad last run is undecided even among spikes, and several bad runs fail" {
    made_history 30 '.results |= .[:1] | scale(""; if $run == 9 or $run == 29 then 3 else 1 end)' >history
    ucxtool 7 compare --trend history
    made_history 30 '.results |= .[:1] | scale(""; if $run % 10 == 9 then 3 else 1 end)' >history
    ucxtool 7 compare --trend history
    holds '.results[0] | .verdict == "inconclusive" and .last_run_stands_out'
    made_history 30 '.results |= .[:1] | scale(""; if $run % 10 == 9 or $run > 25 then 3 else 1 end)' >history
    ucxtool 1 compare --trend history
}

@test "a history passes only if its noise cannot hide a lasting loss of twice the threshold" {
    made_history 8 '.results |= .[:1] | scale(""; 1 + 0.05 * ($run * 2 | sin))' >history
    ucxtool 7 compare --trend history
    fails_with unsettled '^1 row may hide a loss of twice the threshold: tag/lat/8 B$'
    ucxtool 0 compare --trend history --threshold 20%
    ucxtool 0 compare --trend history --allow-inconclusive
}

@test "a better first run, and a step in the last three of noisy runs, are never unchanged" {
    made_history 9 'scale("lat/host-host/8"; if $run > 0 then 2 else 1 end)' >history
    ucxtool 1 compare --trend --strict history
    row_holds lat/host-host/8 '.verdict == "inconclusive" and .change > 0.9'
    made_history 30 'scale("lat/host-host/8"; (1 + 0.04 * ($run * 2 | sin)) * if $run > 26 then 1.11 else 1 end)' >history
    ucxtool 1 compare --trend --strict history
    row_holds lat/host-host/8 '.verdict == "regressed" and .change > 0.05'
}

@test "the standard is the best level that lasted, and --since accepts a loss" {
    made_history 30 '.results |= .[9:11] | scale("/8"; if $run < 4 then 0.5 elif $run < 20 then 1 else 0.51 end)
        | scale("/32"; if $run == 10 or $run == 11 then 2 else 1 end)' >history
    ucxtool 1 compare --trend history
    fails_with check 'since c20 '
    row_holds /8 '.verdict == "regressed" and .base.repeats == 16 and (.change * 100 | round) == -49'
    row_holds /32 '.verdict == "unchanged"'
    ucxtool 0 compare --trend --strict --since c20 history
    holds '.comparison.runs | length == 10 and .[0].label == "c20"'
    ucxtool 1 compare --trend --since c15 history
    ucxtool 2 compare --trend --since c30 history
    fails_with usage "no report has the label 'c30'"
    made_history 60 '.results |= .[9:10] | scale(""; [1.5, 2, 1.7][if $run < 20 then 3 else ($run - 20) / 3 | floor end] // 1)' >history
    ucxtool 1 compare --trend history
}

@test "rows are chosen, get thresholds and metrics of their own, and the worst come first" {
    made_history 12 'if $run > 5 then scale("bw/host-host/512"; 0.85) | .results[1].repeats[].latency_us.p99 *= 1.5 else . end' >history
    ucxtool 1 compare --trend history
    holds '.results[0].id == "tag/bw/host-host/512"'
    ucxtool 0 compare --trend history --ignore '*/bw/*/512'
    verdicts_are '{ignored: 1, unchanged: 17}'
    ucxtool 0 compare --trend history --threshold '20%@*/bw/*'
    ucxtool 0 compare --trend history --only '*/lat/*'
    ucxtool 1 compare --trend history --only '*/lat/*' --metric p99
    holds '.results[0] | .id == "tag/lat/host-host/32" and .metric == "latency_p99_us" and .verdict == "regressed"'
    ucxtool 2 compare --trend history --only 'nothing*'
}

@test "the numbers of another benchmark make a history, whatever their units" {
    jq -nc 'range(12) | [if . < 6 then {name: "parse", unit: "us", value: 900} else {name: "parse", unit: "ms", value: 1.8} end,
        {name: "serve", unit: "ops/s", value: (if . < 6 then 50 else 70 end)}]' >history
    ucxtool 1 compare --trend history
    holds '[.results[] | .id, .verdict, .unit, (.change * 10 | round)] == ["parse", "regressed", "us", 10, "serve", "improved", "ops/s", 4]'
}

@test "a tail that has become grossly worse fails by default, and one report decides nothing" {
    made_history 12 '.results |= .[:2] | if $run > 7 then .results[0].latency_us.p99 *= 30 | .results[1].latency_us.p99 *= 3 else . end' >history
    ucxtool 1 compare --trend history
    holds '[.results[] | .verdict, .metric] == ["regressed", "latency_p99_us", "unchanged", "latency_p50_us"]'
    ucxtool 7 compare --trend history --since c11
    fails_with unsettled 'nothing to compare'
    ucxtool 0 compare --trend history --since c11 --allow-inconclusive
}

@test "a disturbed run decides nothing" {
    local disturb='scale(""; 0.5) | .results[0].disturbed = [{cause: "throttled", rank: 0, hostname: "a", message: "a was throttled"}]'
    made_history 12 ".results |= .[9:10] | if \$run > 7 then $disturb else . end" >history
    ucxtool 7 compare --trend history
    fails_with unsettled 'a was throttled'
    made_history 12 ".results |= .[9:10] | if \$run < 5 then $disturb | scale(\"\"; 4) else . end" >history
    ucxtool 0 compare --trend --strict history
}

@test "a step names what else changed with it" {
    made_history 20 '.results |= .[9:10] | if $run > 3 then .hosts[].kernel = "harmless" else . end | if $run > 9 then scale(""; 0.7)
        | .hosts[] += {hostname: "two", cpu: "Other", ucx: "1.99.0"} | .hosts[].ucx_config.UCX_X = "y" else . end' >history
    ucxtool 1 compare --trend history
    holds '[.comparison.differences[] | .what, .new, .run.label]
        == ["UCX version", "1.99.0", "c10", "host name", "two", "c10", "CPU", "Other", "c10", "UCX_X", "y", "c10"]'
    warns 'changed at c10 .*host name .now two'
    holds 'any(.warnings[]; test("mixes")) | not'
}

@test "machines that take turns are each judged by their own runs" {
    local slow='.results |= .[9:10] | if $run % 2 == 0 then scale(""; 0.5) | .hosts[] += {hostname: "old", cpu: "Slow"} else . end'
    made_history 20 "$slow" >history
    ucxtool 0 compare --trend --strict history
    warns 'mixes different machines.*old .Slow'
    made_history 20 "$slow"' | .hosts[].hostname = "job\($run)" | scale(""; if $run > 9 and $run % 2 == 0 then 0.85 else 1 end)' >history
    ucxtool 1 compare --trend history
    fails_with check 'since c10 '
}

@test "reports with different rows may alternate, until one kind stays away" {
    made_history 12 '.results |= [.[$run % 2]]' >history
    ucxtool 0 compare --trend --strict history
    tail -n 1 history >again
    ucxtool 1 compare --trend history again
    row_holds /8 '.verdict == "missing"'
}

# mesh_history FILTER: 12 reports of 6 hosts. The filter gives the factor of a link from run 8 on, or null.
mesh_history() {
    jq -c '. as $report | range(12) as $run | $report | .label = "c\($run)" | .results = [first(.results[] | select(.test == "bw"))
        | del(.repeats, .intervals) | range(6) as $from | range(6) as $to | select($from != $to)
        | . + {id: "node\($from)/node\($to)/tag/bw/host-host/1048576", from_host: "node\($from)", to_host: "node\($to)"}
        | (if $run < 8 then 1 else '"$1"' end | values) as $factor | .bandwidth_bytes_per_s = 1e9 * $factor]' \
        "$SAMPLES/mesh-soak-schema1.json" | jq -c '.ok = true | .error = null' >history
}

hosts_changed() { # STATUS FILTER JSON
    mesh_history "$2"
    ucxtool "$1" compare --trend history
    holds "[.comparison.host_changes[]? | .hostname, .verdict, .rows] == $3"
}

@test "a history of a mesh names the host whose links changed, and no other" {
    hosts_changed 1 'if $from == 2 or $to == 2 then 0.5 else 1 end' '["node2", "regressed", 10]'
    fails_with check '^node2 got slower since c8 [^;]*bandwidth is 50.0% worse$'
    hosts_changed 1 'if $from == 2 then 0.5 else 1 end' '["node2", "regressed", 5]'
    hosts_changed 1 'if $from > 3 or $to > 3 then 0.5 else 1 end' '["node4", "regressed", 10, "node5", "regressed", 10]'
    hosts_changed 7 'if $run == 11 and $to == 2 then 0.5 else 1 end' '["node2", "inconclusive", 5]'
    hosts_changed 1 'if $from == 2 or $to == 2 then null else 1 end' '["node2", "missing", 10]'
    hosts_changed 0 'if $from == 2 or $to == 2 then 2 else 1 end' '["node2", "improved", 10]'
    hosts_changed 1 'if $from + $to == 1 then 0.5 else 1 end' '[]'
    hosts_changed 1 0.5 '[]'
}

# bats test_tags=not:sanitized
@test "rows that come and go take no memory for the reports that lack them" {
    made_report '.results |= .[:1] | .results[0].repeats |= .[:1]' | jq -c 'range(1500) as $run | .results[0].id += "/\($run)"' >history
    new_report
    run -1 bash -c 'ulimit -d 50000 && exec "$0" compare --trend history >"$1"' "$UCXTOOL" "$REPORT"
    row_holds /1000 '.verdict == "missing" and .value_runs == [1000] and (.values | length) == 1'
}

@test "reports of many different hosts keep their curves" {
    made_history 12 '.hosts[0].hostname = "node\($run)"' >hosts
    "$UCXTOOL" report hosts --format html | page '"PELT" not in text() and "node11" in text()'
}

@test "failed runs, rows that come and go, and a wrong order are named" {
    run -2 "$UCXTOOL" bench --device nosuch0 --report broken.json
    made_history 12 'if $run < 5 then .results |= .[1:] elif $run > 9 then .results |= .[:17] else . end' >history
    ucxtool 1 compare --trend broken.json history
    verdicts_are '{missing: 1, unchanged: 17}'
    warns '1 of 13 runs failed'
    warns 'not in the order of their dates: c0 '
    row_holds lat/host-host/8 '.values[:7] | map(. == null) == [true, true, true, true, true, true, false]'
    ucxtool 1 compare --trend history broken.json
    fails_with check 'broken.json is of a run that failed'
    ucxtool 2 compare --trend history "$SAMPLES/compare-schema1.json"
    fails_with usage 'itself a comparison'
    ucxtool 2 compare --trend "$SAMPLES/info-schema1.json"
    run -2 "$UCXTOOL" compare --trend
    run -2 "$UCXTOOL" compare --trend --run a b
}

@test "the page of a history has a plot for each row, with its change points named below" {
    made_history 30 'if $run >= 17 then scale("lat/host-host/512"; 1.2) | .label = "<i>x" else . end' >history
    "$UCXTOOL" report history --format html >page.html
    page 'tags().count("svg") == 18 and classes().count("mark") == 1 and len(points()) == 30
        and "at <i>x (2026-10-08" in text() and "i" not in tags()' <page.html
    "$UCXTOOL" report history --format html --test bw | page '"9 unchanged, at a threshold of 5%" in text()'
    head -n 3 history | "$UCXTOOL" report - --format html | page 'tags().count("svg") == 2 and "c2" in text()'
}

# bats test_tags=not:sanitized
@test "a history is read in pieces, in little memory, and damage is found by its line" {
    made_history 1 . | jq . >one
    local lines
    lines=$(wc -l <one)
    for _ in {1..10}; do cat one one one one one one one one one one; done >hundred
    cat hundred{,,,,,,,,,} >thousand
    new_report
    (ulimit -d 30000 && exec "$UCXTOOL" compare --trend thousand) >"$REPORT"
    holds '(.comparison.runs | length) == 1000 and .comparison.verdicts.unchanged == 18'
    head -n 50 one >>thousand
    ucxtool 2 compare --trend thousand
    fails_with usage "truncated: the JSON that starts in line $((1000 * lines + 1)) never ends"
}
