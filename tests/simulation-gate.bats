# The verdicts of compare --run and of tune, with commands that take turns.
# bats file_tags=not:new-ucx
load simulation

BASE='ucxtool bench --ssh b -s 8,64K'
NEW="$BASE --ucx NEW=1"

verdicts_of_rows() { # JSON
    holds "[.results[].verdict] == $1"
}

@test "the gate fails for the rows that are slower, and for no other" {
    simulate 1 'noise=2%; size=64K setting=UCX_NEW=1 slower=1.3' compare --run "$BASE" "$NEW"
    verdicts_of_rows '["regressed", "regressed", "unchanged", "unchanged"]'
    holds '.comparison.interleaved and [.results[].change * 10 | round] == [3, -2, 0, 0]'
    fails_with check '^2 rows regressed: tag/lat/64 KiB by .31'
}

@test "the gate passes equal commands, a faster one, and a change within the threshold" {
    simulate 0 'noise=1%' compare --run "$BASE" "$NEW" --strict
    verdicts_of_rows '[range(4) | "unchanged"]'
    simulate 0 'setting=UCX_NEW=1 slower=0.7' compare --run "$BASE" "$NEW" --strict
    verdicts_of_rows '[range(4) | "improved"]'
    simulate 0 'setting=UCX_NEW=1 slower=1.02' compare --run "$BASE" "$NEW" --strict
    simulate 1 'setting=UCX_NEW=1 slower=1.08' compare --run "$BASE" "$NEW"
    verdicts_of_rows '[range(4) | "regressed"]'
    simulate 0 'setting=UCX_NEW=1 slower=1.08' compare --run "$BASE" "$NEW" --threshold 15% --strict
}

@test "slices cancel a machine whose speed wanders, where whole runs cannot decide" {
    simulate 0 'wander=20%' compare --run "$BASE" "$NEW" --strict
    simulate 1 'wander=20%' compare --run --whole "$BASE" "$NEW" --strict
    verdicts_of_rows '[range(4) | "inconclusive"]'
}

@test "the advice for saved runs that decide nothing names their server" {
    SCENARIO=noise=30% "$SIMULATOR" bench --ssh b -t lat -s 8 >base.json
    SCENARIO=noise=30% SEED=2 "$SIMULATOR" bench --ssh b -t lat -s 8 >new.json
    ucxtool 7 compare base.json new.json
    holds '.results[0].verdict == "inconclusive" and (.comparison.advice | test("ucxtool bench b -t lat -s 8"))'
}

@test "collectives take turns too" {
    local coll='ucxtool coll --ssh --hosts a,b,c --op 0 -s 64K'
    simulate 1 'noise=1%; from=b setting=UCX_NEW=1 slower=1.5' compare --run "$coll" "$coll --ucx NEW=1"
    holds '.comparison.interleaved and (.results[0].change * 10 | round) == 5'
}

@test "a command that changes the link for both is noticed, and then runs whole" {
    simulate 1 'setting=UCX_NEW=1 slower=2 shared' compare --run "$BASE -t lat" "$NEW -t lat"
    holds '.comparison | (.interleaved | not) and (.whole_because | test("one command changes what the other measures"))'
    verdicts_of_rows '["regressed", "regressed"]'
}

@test "--budget bounds the whole, and the command that waits does not time out" {
    simulate 0 'noise=30%' compare --run --budget 3s --rounds 1000 --threshold 0% --allow-inconclusive "$BASE" "$NEW"
    holds '.comparison | .interleaved and .rounds > 10 and .seconds > 2.5 and .seconds <= 3'
    simulate 3 '' compare --run --budget 10s "$BASE --time 1h" "$BASE"
    fails_with peer 'budget is used up.*not one round'
    grep -x 'coordinator head 3 10.0' ends
    simulate 0 'setting=UCX_NEW=1 stall on=slice for=20s' compare --run --rounds 2 "$BASE --timeout 1" "$NEW"
    holds '.comparison | .interleaved and .rounds == 2 and .seconds > 20'
}

@test "a command that hangs until the end of --budget does not pass" {
    simulate 7 'setting=UCX_NEW=1 stall at=1s' compare --run --budget 10s "$BASE" "$NEW"
    fails_with unsettled 'round 2 was still running'
}

# bats test_tags=not:sanitized
@test "noise raises no alarm, and hides no row that is 20% slower" {
    local noise='noise=5% outliers=2% wander=10%' one='-t bw -s 64K'
    outcomes_are 60 "$noise" compare --run "ucxtool bench --ssh b $one" "ucxtool bench --ssh b $one" <<<'60 passed'
    outcomes_are 20 "$noise; setting=UCX_NEW=1 slower=1.25" compare --run "ucxtool bench --ssh b $one" \
        "ucxtool bench --ssh b $one --ucx NEW=1" <<<'20 with 1: 1 row regressed: tag/bw/64 KiB'
}

# bats test_tags=slow,not:sanitized
@test "noise raises no alarm in 500 comparisons" {
    local bench='ucxtool bench --ssh b -t bw -s 64K'
    outcomes_are 500 'noise=5% outliers=2% wander=10%' compare --run "$bench" "$bench" <<'END'
498 passed
1 with 7: 1 row may hide a loss of twice the threshold: tag/bw/64 KiB
1 with 7: 1 row looks worse, but is not decided: tag/bw/64 KiB
END
}

# statuses_of_saved SLOWER: prints the statuses of 20 comparisons of saved reports, in noise.
statuses_of_saved() {
    local run bench=(bench --ssh b -t bw -s 1M) scenario="noise=5% outliers=2% wander=10%; setting=UCX_NEW=1 slower=$1"
    SEED=1 SEEDS=20 SCENARIO=$scenario "$SIMULATOR" "${bench[@]}" 2>stderr | jq -c . | split -dl 1 - base.
    SEED=21 SEEDS=20 SCENARIO=$scenario "$SIMULATOR" "${bench[@]}" --ucx NEW=1 2>stderr | jq -c . | split -dl 1 - new.
    for run in base.*; do
        "$UCXTOOL" compare -q "$run" "new.${run#*.}" 2>stderr && echo 0 || echo $?
    done
}

# bats test_tags=not:sanitized
@test "without slices, noise neither lets a loss of twice the threshold pass nor raises an alarm" {
    unset UCX_NET_DEVICES
    statuses_of_saved 1.1112 | grep -x '[17]' >slower
    has_lines 20 slower
    statuses_of_saved 1 | grep -x '[07]' >same
    has_lines 20 same
    SEEDS=10 SCENARIO='noise=5% outliers=2% wander=10%; setting=UCX_NEW=1 slower=1.1112' "$SIMULATOR" \
        compare -q --run --whole "$BASE -t bw -s 1M" "$NEW -t bw -s 1M" 2>&1 | grep -x 'status [17]' >whole
    has_lines 10 whole
}

@test "a link that a quick mesh measured only to settle a doubt is not missing from the next report" {
    local seed
    for seed in 2 3; do
        SEED=$seed simulate 0 'noise=12% outliers=3%' mesh --hosts 'n[1-12]' --pattern quick --report "$seed.json"
    done
    ucxtool 0 compare 2.json 3.json --allow-inconclusive
    holds 'any(.results[]; .verdict == "ignored" and .new == null)'
    ucxtool 0 compare --trend 2.json 3.json --allow-inconclusive
    holds 'any(.results[]; .verdict == "ignored" and .new == null)'
    jq 'del(.results[0])' 3.json >fewer.json
    ucxtool 1 compare 2.json fewer.json --allow-inconclusive
    fails_with check '^1 row is missing'
}

TUNE=(tune --ssh b -t lat -s 8)

@test "tune sets aside what crashes, hangs or corrupts, and confirms and writes the winner" {
    printf '%s\n' '# mine' 'UCX_TEST = old' 'UCX_TLS=tcp' >found.conf
    simulate 0 'noise=2%; setting=UCX_TEST=abort crash; setting=UCX_TEST=hang stall; setting=UCX_TEST=flip corrupt
        setting=UCX_TEST=good slower=0.8; setting=UCX_TEST=best slower=0.5' \
        "${TUNE[@]}" --try TEST=abort,hang,flip,best,good --write found.conf
    holds '.tuning | .settings == {UCX_TEST: "best"} and .change_low < 1 and 1 < .change_high and .change_low > 0.9
        and [.set_aside[].settings.UCX_TEST] == ["abort", "hang", "flip"]'
    holds '.results[0] | .id == "tag/lat/host-host/8" and (.change * 10 | round) == -5'
    "$UCXTOOL" report --format text "$REPORT" | grep -x 'export UCX_TEST=best'
    [[ $(tail -n +2 found.conf) == $'UCX_TEST=best\n# mine\nUCX_TLS=tcp' ]]
}

tune_finds_best() { # STATUS ARGUMENT...
    simulate "$1" 'setting=UCX_TEST=best slower=0.5' "${TUNE[@]}" --try TEST=best "${@:2}"
}

@test "what tune writes is in force, whatever form the old file has" {
    local old scenario='setting=UCX_SELECT_DISTANCE_MD=best slower=0.5'
    umask 0
    simulate 0 "$scenario" "${TUNE[@]}" --try SELECT_DISTANCE_MD=best --write ucx.conf
    [[ $(stat -c %a ucx.conf) == 644 ]]
    for old in '[global]\nUCX_SELECT_DISTANCE_MD=old\nUCX_RNDV_THRESH=4K' '  UCX_RNDV_THRESH=4K' \
        '\xef\xbb\xbfUCX_SELECT_DISTANCE_MD : old\r\n  older\r\nUCX_RNDV_THRESH=4K\r\n' \
        'UCX_RNDV_THRESH=4K\n[ucxtool tune]\nUCX_SELECT_DISTANCE_MD=old\n[other]\nCPU model=none such\n'; do
        printf '%b' "$old" >ucx.conf
        simulate 0 "$scenario" "${TUNE[@]}" --try SELECT_DISTANCE_MD=best --write ucx.conf
        ucxtool 0 info
        holds '.hosts[0].ucx_config | .UCX_SELECT_DISTANCE_MD == "best" and .UCX_RNDV_THRESH == "4K"'
    done
}

@test "tune fails if a later file or a variable overrides what it wrote" {
    echo UCX_TEST=old >ucx.conf
    tune_finds_best 1 --write "$HOME/ucx.conf"
    fails_with check './ucx.conf overrides its UCX_TEST'
    UCX_TEST=old tune_finds_best 1 --write ucx.conf
    fails_with check 'the variable UCX_TEST overrides'
}

@test "without --try, tune takes the settings of the transport, and writes a shared one only with --both-ends" {
    local scenario='setting=UCX_TCP_TX_SEG_SIZE=512K slower=0.5' workload=(tune --ssh b -t lat -s 1M --ucx RNDV_SCHEME=auto)
    simulate 0 "$scenario" "${workload[@]}" --write plain.conf
    holds '[.tuning.trials[].settings | keys[]] | unique
        == ["UCX_RNDV_THRESH", "UCX_TCP_RX_SEG_SIZE", "UCX_TCP_TX_SEG_SIZE", "UCX_ZCOPY_THRESH"]'
    warns 'UCX_TCP_TX_SEG_SIZE=512K.* left out of plain.conf.*--both-ends'
    run -1 grep ^UCX_ plain.conf
    simulate 0 "$scenario" "${workload[@]}" --write shared.conf --both-ends
    [[ $(grep ^UCX_ shared.conf | sort | xargs) == 'UCX_TCP_RX_SEG_SIZE=512K UCX_TCP_TX_SEG_SIZE=512K' ]]
}

@test "two gains are combined, and the one that needs both ends is confirmed apart" {
    simulate 0 'noise=1%; setting=UCX_TCP_TX_SEG_SIZE=512K slower=0.5; setting=UCX_TEST=best latency=1us' \
        "${TUNE[@]}" --try TCP_TX_SEG_SIZE=512K --try TEST=best --write plain.conf
    holds '.tuning | (.settings | keys == ["UCX_TCP_TX_SEG_SIZE", "UCX_TEST"]) and (.change | round) == 3'
    [[ $(grep ^UCX_ plain.conf) == UCX_TEST=best ]]
}

@test "a setting that a later one makes needless is dropped" {
    simulate 0 'noise=1%; setting=UCX_FIRST=y slower=0.8; setting=UCX_SECOND=y slower=0.5' \
        "${TUNE[@]}" --try FIRST=y --try SECOND=y
    holds '.tuning.settings == {UCX_SECOND: "y"}'
}

@test "a winner may not slow any row, and then the defaults are best" {
    simulate 0 'setting=UCX_TEST=mixed size=8 slower=0.2; setting=UCX_TEST=mixed size=1K slower=1.3' \
        tune --ssh b -t lat -s 8,1K --try TEST=mixed --write none.conf
    holds '.tuning | .settings == {} and .change == 0 and .trials[0].change > 0.9'
    "$UCXTOOL" report --format text "$REPORT" | grep 'The defaults are best'
    run -1 grep UCX_ none.conf
}

# bats test_tags=not:sanitized
@test "tune finds no winner in noise alone" {
    SEEDS=10 SCENARIO='noise=5% outliers=2% wander=10%' "$SIMULATOR" "${TUNE[@]}" --try TEST=a,b,c,d >reports.json
    REPORT=reports.json holds 'all(.ok) and map(.tuning.settings) == [range(10) | {}]' --slurp
}
