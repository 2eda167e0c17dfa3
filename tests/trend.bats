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
    fails_with check '^1 row regressed: tag/lat/host-host/512 by .[78].* since c17 .2026-10-08'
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

@test "one bad last run, or too few runs, are inconclusive" {
    made_history 30 'scale("lat/host-host/8"; if $run == 29 then 1.5 else 1 end)' >history
    ucxtool 0 compare --trend history
    row_holds lat/host-host/8 '.verdict == "inconclusive" and .last_run_stands_out'
    head -n 3 history >short
    ucxtool 1 compare --trend --strict short
    warns 'NOTHING WAS DECIDED.*more runs'
}

@test "a better first run, and a step in the last three of noisy runs, are never unchanged" {
    made_history 9 'scale("lat/host-host/8"; if $run > 0 then 2 else 1 end)' >history
    ucxtool 1 compare --trend --strict history
    row_holds lat/host-host/8 '.verdict == "inconclusive" and .change > 0.9'
    made_history 30 'scale("lat/host-host/8"; (1 + 0.04 * ($run * 2 | sin)) * if $run > 26 then 1.11 else 1 end)' >history
    ucxtool 1 compare --trend --strict history
    row_holds lat/host-host/8 '.verdict == "regressed" and .change > 0.05'
}

@test "reports of many different hosts keep their curves" {
    made_history 12 '.hosts[0].hostname = "node\($run)"' >hosts
    "$UCXTOOL" report hosts --format html | page '"PELT" not in text() and "node11" in text()'
}

@test "failed runs, rows that come and go, and a wrong order are named" {
    run -2 "$UCXTOOL" bench --device nosuch0 --report broken.json
    made_history 12 'if $run < 5 then .results |= .[1:] elif $run > 9 then .results |= .[:17] else . end' >history
    ucxtool 0 compare --trend broken.json history
    warns '1 of 13 runs failed'
    warns 'last report lacks 1 of 18 rows'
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
