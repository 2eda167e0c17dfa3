# The gate: saved reports, and commands in turns. unit/verdict.c has the simulations.
# bats file_tags=not:new-ucx
load helpers
load reports

@test "two real runs are matched row by row, and a run equals itself" {
    steady_times
    "$UCXTOOL" bench --time 2ms -t all -s 8,64K -q --report base.json
    ucxtool 0 compare base.json base.json
    holds '[.results[].id] == [$base[0].results[].id] and all(.results[]; .change == 0)
        and .comparison.differences == []' --slurpfile base base.json
    "$UCXTOOL" bench --time 2ms -t all -s 8,64K -q --report new.json --tls tcp
    ucxtool 0 compare base.json new.json
    holds 'any(.comparison.differences[]; .what == "transport" and .new == "tcp/lo")'
    holds 'any(.comparison.differences[]; [.what, .base, .new, .count] == ["UCX_TLS", null, "tcp", 2])'
}

@test "a row that is 30% slower gives status 1, in latency or in bandwidth" {
    made_report >base.json
    made_report 'scale("lat/host-host/512"; 1.3)' >new.json
    ucxtool 1 compare base.json new.json
    fails_with check '1 row regressed: tag/lat/512 B by .30.0%'
    verdicts_are '{regressed: 1, unchanged: 17}'
    row_holds lat/host-host/512 '(.change - 0.3 | fabs) < 1e-6 and 0.2 < .change_low
        and .change_low < .change and .change < .change_high and .change_high < 0.35'
    made_report 'scale("bw/host-host/8"; 0.7) | scale("bw/host-host/32"; 1.3) | scale("lat/host-host/8"; 0.7)' >new.json
    ucxtool 1 compare base.json new.json
    verdicts_are '{regressed: 1, improved: 2, unchanged: 15}'
    row_holds bw/host-host/8 '.verdict == "regressed" and .change_high < 0'
    local row
    for row in {text,markdown,html}':8 B' {csv,junit}:host-host/8; do
        run -1 "$UCXTOOL" compare base.json new.json --format "${row%:*}"
        [[ $output == *"tag/bw/${row#*:}"*regressed* ]]
    done
}

@test "a change within the threshold is no regression, however certain" {
    made_report >base.json
    made_report 'scale("lat/host-host/8"; 1.1)' >new.json
    ucxtool 1 compare base.json new.json
    ucxtool 0 compare base.json new.json --threshold '15 %' --strict
    verdicts_are '{unchanged: 18}'
}

@test "noise gives inconclusive, and the repeats that it asks for settle it" {
    made_report 'figures("lat/host-host/8"; [80, 100, 125, 90, 111])' >base.json
    made_report 'figures("lat/host-host/8"; [80, 100, 125, 90, 111]) | scale("lat/host-host/8"; 1.3)' >new.json
    ucxtool 1 compare base.json new.json --strict
    fails_with check '1 row is inconclusive'
    ucxtool 7 compare base.json new.json
    warns 'not ruled out in 1 of 18 rows'
    row_holds lat/host-host/8 '.change_low < 0 and .repeats_needed > 5 and .repeats_needed < 30'
    local file needed
    needed=$(jq '.results[0].repeats_needed' "$REPORT")
    for file in base new; do
        jq ".results[0].repeats |= [range(($needed + 9) / 5 | floor) as \$_ | .[]]" "$file.json" >"$file-more.json"
    done
    ucxtool 1 compare base-more.json new-more.json
}

@test "one wild repeat hides no regression, but one that is like the other side does count" {
    made_report 'scale("lat/host-host/8"; 1.2)' >new.json
    made_report 'figures("lat/host-host/8"; [100, 101, 99, 100, 400])' >base.json
    ucxtool 1 compare base.json new.json
    row_holds lat/host-host/8 '.outliers == 1'
    made_report 'figures("lat/host-host/8"; [100, 101, 99, 100, 120])' >base.json
    ucxtool 7 compare base.json new.json
    row_holds lat/host-host/8 '.outliers == 0 and .verdict == "inconclusive"'
}

@test "a missing row fails, a new one does not, and order does not matter" {
    made_report >base.json
    made_report '.results |= (reverse | .[1:])' >new.json
    ucxtool 1 compare base.json new.json
    fails_with check '1 row is missing: tag/bw/512 KiB'
    row_holds bw/host-host/524288 '.new == null and .change == null'
    ucxtool 0 compare new.json base.json --strict
    verdicts_are '{new: 1, unchanged: 17}'
    made_report '.results[17] |= (.bandwidth_bytes_per_s = null | .repeats = [])' >new.json
    ucxtool 1 compare base.json new.json
    verdicts_are '{missing: 1, unchanged: 17}'
}

@test "a failed run never passes, on either side or among good ones" {
    made_report >good.json
    run -1 "$UCXTOOL" bench "${QUICK[@]}" -s 8 --max-latency 1ns --report missed.json
    run -2 "$UCXTOOL" bench --device nosuch0 --report broken.json
    ucxtool 1 compare missed.json missed.json
    fails_with check 'missed.json is of a run that failed: .*above the limit'
    ucxtool 1 compare broken.json good.json
    cat good.json broken.json >both.json
    ucxtool 1 compare good.json both.json
    fails_with check 'report 2 of both.json .*nosuch0'
    verdicts_are '{unchanged: 18}'
    made_report '.results[2].verified = false' >unverified.json
    ucxtool 1 compare good.json unverified.json
    cat good.json good.json >twice.json
    ucxtool 0 compare twice.json good.json
    warns 'copies of one report'
}

@test "single measurements decide nothing, loudly, until a file holds several" {
    local rate
    ucxtool 0 compare "$SAMPLES/send-schema1.json" "$SAMPLES/send-schema1.json"
    warns 'NOTHING WAS DECIDED'
    row_holds transfer/host-host '.verdict == "inconclusive" and .change_low == null'
    for rate in 100 101 99 102 98; do
        jq -c ".results[0].repeats[0].bandwidth_bytes_per_s = $rate" "$SAMPLES/send-schema1.json" >>base.json
        jq ".results[0].repeats[0].bandwidth_bytes_per_s = $rate / 2" "$SAMPLES/send-schema1.json" >>new.json
    done
    ucxtool 1 compare base.json new.json
    row_holds transfer/host-host '.verdict == "regressed" and .base.repeats == 5 and .change == -0.5'
}

@test "five reports in a file bring the noise between runs into the verdict" {
    local factor
    for factor in 0.7 1.4 1 0.8 1.3; do
        made_report "scale(\"/8\"; $factor)" >>base.json
    done
    made_report 'scale("lat/host-host/8"; 1.35)' >new.json
    ucxtool 7 compare base.json new.json
    row_holds lat/host-host/8 '.verdict == "inconclusive" and .base.repeats == 5'
}

@test "what differs between the runs is named" {
    made_report >base.json
    made_report '.hosts[1].ucx = "9.9" | .hosts[].cpu = "Other" | .plan.tuned = true' >new.json
    ucxtool 0 compare base.json new.json
    holds '[.comparison.differences[] | [.what, .where, .new, .count]] | sort
        == [["CPU", "client", "Other", 2], ["UCX version", "server", "9.9", 1], ["tuned", "plan", "true", 1]]'
    run -0 "$UCXTOOL" compare base.json new.json --format text
    [[ $output == *'UCX version'*9.9*server* ]]
}

@test "what cannot be compared gives status 2, and no input is overwritten" {
    made_report >base.json
    ucxtool 2 compare "$SAMPLES/info-schema1.json" base.json
    fails_with usage 'has no rows'
    ucxtool 2 compare "$SAMPLES/compare-schema1.json" base.json
    fails_with usage 'itself a comparison'
    ucxtool 2 compare base.json nosuch.json
    fails_with usage 'nosuch.json: No such file'
    local arguments
    for arguments in '' 'a b' '--threshold 5 a' '--threshold 100% a' '--threshold -1% a' '--rounds 3 a' \
        '--run --rounds 0 a' '--report ./base.json a' '--format gha a'; do
        # shellcheck disable=SC2086
        run -2 --separate-stderr "$UCXTOOL" compare base.json $arguments
        [[ -z $output ]]
    done
    run -2 "$UCXTOOL" compare - -
    made_report | cmp - base.json
}

@test "10,000 rows are all judged" {
    made_report '.results = [range(10000) as $n | .results[$n % 18] | .id += "/p\($n)"]' >base.json
    jq -c '.results[9000].repeats[].latency_us.p50 *= 2' base.json >new.json
    run -1 "$UCXTOOL" compare base.json new.json -q --report out.json
    REPORT=out.json verdicts_are '{regressed: 1, unchanged: 9999}'
}

# Prints a report whose figures grow with every run, and notes its name in "order".
write_drifting() {
    made_report '.results |= .[0:2]' >two-rows.json
    cat >drifting <<'END'
printf %s "$1" >>order
jq "(.results[].repeats[].latency_us.p50) *= $2 * pow(1.005; $(wc -c <order))" two-rows.json
END
}

@test "--run alternates, cancels drift, and stops once all is decided" {
    write_drifting
    ucxtool 0 compare --run 'sh drifting A 1' 'sh drifting B 1' --strict
    [[ $(<order) == ABBAABBAABBA ]]
    holds '.comparison.rounds == 6 and all(.results[]; .change | fabs < 1e-6)'
    ucxtool 1 compare --run 'sh drifting A 1' 'sh drifting B 1.2'
    holds 'all(.results[]; .verdict == "regressed" and (.change - 0.2 | fabs) < 1e-6)'
}

@test "--run adds rounds up to --rounds while a row is open" {
    write_drifting
    ucxtool 7 compare --run --rounds 9 'sh drifting A 1' 'sh drifting B "(1 + $(wc -c <order) % 3)/2"'
    holds '.comparison.rounds == 9 and all(.results[]; .verdict == "inconclusive" and .new.repeats == 9)'
    warns 'NOTHING WAS DECIDED.*--rounds'
}

@test "--run takes real commands, several reports from each, and ends what they leave" {
    export UCXTOOL
    local command='sleep 600 & echo $! >>left; echo banner; "$UCXTOOL" bench -n 50 -r 1 -s 8 -t lat
        "$UCXTOOL" bench -n 50 -r 1 -s 8 -t bw'
    steady_times
    ucxtool 0 compare --run --rounds 2 "$command" "$command"
    holds '[.results[] | .test, .base.repeats] == ["lat", 2, "bw", 2]'
    # shellcheck disable=SC2046
    eventually are_gone $(<left)
}

@test "--run stops at a command that fails, prints no report, or never ends" {
    made_report >good.json
    export UCXTOOL
    ucxtool 1 compare --run 'cat good.json' '"$UCXTOOL" bench --device nosuch0'
    fails_with check 'command B is of a run that failed: .*nosuch0.*round 1'
    ucxtool 1 compare --run 'cat good.json; exit 7' 'cat good.json'
    fails_with check 'exited with status 7'
    ucxtool 1 compare --run 'cat good.json' 'echo >>n; jq ".results |= .[$(wc -l <n) / 4 | floor:]" good.json'
    verdicts_are '{missing: 1, unchanged: 17}'
    ucxtool 2 compare --run 'cat good.json' nosuchcommand
    fails_with usage 'command B is empty.*status 127.*not found'
    ucxtool 2 compare --run 'cat good.json good.json' true
    fails_with usage 'two rows with the id'
    ucxtool 2 compare --run yes true
    fails_with usage 'larger than the limit'
    ucxtool 3 compare --run --timeout 0.2 'sleep 600' true
    fails_with peer 'did not end within'
}

@test "an interrupted --run gives the rounds so far, and ends its command" {
    made_report >good.json
    new_report
    background "$UCXTOOL" compare --run 'cat good.json' \
        'echo >>runs; [ $(wc -l <runs) != 4 ] || { echo $$ >pid; exec sleep 600; }; cat good.json' \
        >"$REPORT" 2>stderr
    eventually test -s pid
    kill -TERM "$PID"
    ends_with 143 "$PID"
    holds '.error.kind == "interrupted" and .comparison.rounds == 3 and (.results | length) == 18'
    eventually are_gone "$(<pid)"
}

@test "a single run is allowed the noise that a baseline's runs have among themselves" {
    local factor
    for factor in 0.9 1.1 1 0.95 1.05 0.9 1.1 1 0.95 1.05 0.9 1.1 1 0.95 1.05; do
        made_report ".results |= .[0:1] | scale(\"/8\"; $factor)" >>base.json
    done
    made_report '.results |= .[0:1] | scale("/8"; 1.12)' >new.json
    ucxtool 7 compare base.json new.json
    made_report '.results |= .[0:1] | scale("/8"; 1.4)' >new.json
    ucxtool 1 compare base.json new.json
}

# probed LINE_NS: gives every repeat a probe of the machine.
probed() {
    echo "(.results[].repeats[].machine = {cache_line_ns: $1, system_call_ns: 100, copy_bytes_per_s: 1e10})"
}

@test "a change that the machine's own speed explains is inconclusive, unless the link is the limit" {
    # 100 B/s is far below what a machine can do, and 1 us is not.
    local fast='scale("lat/.*"; 0.01)' slower='scale("lat/host-host/8"; 2) | scale("bw/host-host/8"; 0.9)'
    made_report "$fast | $(probed 50)" >base.json
    made_report "$fast | $slower | $(probed 200)" >new.json
    ucxtool 1 compare base.json new.json
    fails_with check '^1 row regressed: tag/bw/8 B '
    row_holds lat/host-host/8 '.verdict == "inconclusive" and .machine_changed and .change_low < 0'
    run -1 "$UCXTOOL" compare base.json new.json --format text
    [[ $output == *$'inconclusive\n'"    the machine's own speed changed"* ]]
    made_report "$fast | $slower | $(probed 51)" >new.json
    ucxtool 1 compare base.json new.json
    verdicts_are '{regressed: 2, unchanged: 16}'
    # A machine that got faster explains no regression.
    made_report "$fast | $slower | $(probed 20)" >new.json
    ucxtool 1 compare base.json new.json
    row_holds lat/host-host/8 '.verdict == "regressed"'
    "$UCXTOOL" bench "${QUICK[@]}" -s 8 >"$REPORT"
    holds 'all(.results[].repeats[].machine; .system_call_ns > 0 and .copy_bytes_per_s > 0)'
}

@test "each test has an overall change, whose interval is no narrower than its rows allow" {
    made_report >base.json
    made_report 'scale("lat/.*"; 1.03)' >new.json
    ucxtool 0 compare base.json new.json
    holds '[.comparison.overall[] | .test, .rows, (.change * 1000 | round)] == ["lat", 9, 30, "bw", 9, 0]'
    holds '.comparison.overall[0] | .change_high - .change_low | . > 0.02 and . < 0.03'
}

@test "the last line has a command that measures the inconclusive rows again, with settings as text" {
    local noisy='figures("lat/host-host/(8|32)"; [80, 100, 125, 90, 111])'
    made_report "$noisy" >base.json
    made_report "$noisy"' | .hosts[0].ucx_config.UCX_LOG_FILE = "a '"'"'$(touch run)"' >new.json
    "$UCXTOOL" compare base.json new.json --format text >shown 2>stderr
    local advice
    advice=$(tail -n 1 shown)
    [[ $advice == *": ucxtool compare --run 'ucxtool bench -t lat -s 8,32' "* && $(tail -n 1 stderr) == *"$advice" ]]
    PATH=${UCXTOOL%/*}:$PATH sh -c "ucxtool ${advice#*: ucxtool } --rounds 1 --allow-inconclusive" >reports/advised.json
    REPORT=reports/advised.json holds '.comparison.interleaved and (.results | length) == 2'
    [[ ! -e run ]]
}

@test "the advice for rows of bench and of coll does not mix their options" {
    jq -s '.[0].results = [.[].results[0] | .repeats |= .[:1]] | .[0]' \
        "$SAMPLES"/{bench,coll}-schema1.json >mixed.json
    ucxtool 0 compare mixed.json mixed.json
    holds '.comparison.advice | test("ucxtool bench -t lat -s 8 ?[^,]*$")'
}
