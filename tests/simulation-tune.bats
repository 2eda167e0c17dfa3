# How tune confirms its winner. simulation-gate.bats has its search, and the files that it writes.
# bats file_tags=not:new-ucx
load simulation

TUNE=(tune --ssh b -t lat -s 8)

@test "a gain that exists only beside the other side's slices is left out" {
    simulate 0 'setting=UCX_TEST=a slower=3 shared; setting=UCX_TEST=a slower=1' "${TUNE[@]}" --try TEST=a
    holds '.tuning | .settings == {} and .change == 0 and (.trials | .[-2].change > 0.5 and .[-1].whole)'
    warns 'UCX_TEST=a was left out, because whole runs did not confirm its gain: they gave'
}

@test "the gain that is reported is that of whole runs, over all of the budget" {
    simulate 0 'setting=UCX_TEST=a slower=0.9; setting=UCX_TEST=a slower=0.5 for=15s' "${TUNE[@]}" --try TEST=a
    holds '.tuning | (.trials[-2].change * 10 | round) == 10 and (.change * 100 | round) == 11
        and .seconds > 110 and .seconds <= 120'
    holds '(.results[0].change * 100 | round) == -10'
    simulate 0 'setting=UCX_TEST=a slower=0.5 for=15s' "${TUNE[@]}" --try TEST=a --write found.conf
    holds '.tuning.settings == {}'
    run -1 grep UCX_ found.conf
}

@test "a row that loses only in whole runs, or a later crash, rejects the winner" {
    simulate 0 'setting=UCX_TEST=a size=8 slower=0.2; setting=UCX_TEST=a size=1K slower=1.3 at=10s' \
        tune --ssh b -t lat -s 8,1K --try TEST=a
    warns 'slows tag/lat/1 KiB'
    simulate 0 'setting=UCX_TEST=a slower=0.5; setting=UCX_TEST=a crash at=30s' "${TUNE[@]}" --try TEST=a
    holds '.tuning | .settings == {} and .set_aside[0].settings.UCX_TEST == "a"'
}

@test "a budget that ends before the answer does not say that the defaults are best" {
    simulate 7 'setting=UCX_TEST=a slower=0.5; login=1s' "${TUNE[@]}" --try TEST=a --budget 18s
    fails_with unsettled 'before it could be confirmed'
    simulate 7 'login=1s' "${TUNE[@]}" --try "TEST=$(seq -s, 20)" --budget 26s
    fails_with unsettled 'too short to try each value of UCX_TEST'
    simulate 7 'login=1s' "${TUNE[@]}" --budget 26s
    fails_with unsettled 'the defaults may not be best'
}

@test "a gain that the search had no time to judge is still confirmed" {
    simulate 0 'noise=30% login=1s; setting=UCX_TEST=g slower=0.6' "${TUNE[@]}" --try TEST=a,b,c,d,e,f,g --budget 50s
    holds '.tuning | .settings == {UCX_TEST: "g"} and .trials[6].rounds < 3'
}

@test "a signal ends the wait between whole runs" {
    simulate 143 'setting=UCX_TEST=a slower=0.5; host=head interrupt at=60s' "${TUNE[@]}" --try TEST=a
    grep -E '^coordinator head .* 60.0' ends
}
