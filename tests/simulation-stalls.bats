# What compare finds beyond the typical speed, and how often noise misleads it.
# scripts/bench-compare runs such cases with 1,000 seeds.
# bats file_tags=not:new-ucx,not:sanitized
load simulation

BASE='ucxtool bench --ssh b -t bw -s 1M'
NEW="$BASE --ucx NEW=1"
NOISE='noise=5% outliers=2% wander=10%'

# bats test_tags=slow
@test "rare stalls that no short slice meets fail the gate" {
    outcomes_are 4 "$NOISE; setting=UCX_NEW=1 loss=0.1%" compare --run "$BASE" "$NEW" \
        <<<'4 with 1: 1 row regressed: tag/bw/1 MiB'
    simulate 1 'noise=2%; setting=UCX_NEW=1 loss=0.01%' compare --run "$BASE -t lat -s 8" "$NEW -t lat -s 8"
    holds '.results[0] | .basis == "total" and .metric == "latency_mean_us"'
    # A few stalls prove no regression, but they are no pass.
    simulate 7 'setting=UCX_NEW=1 loss=0.1%' compare --run --rounds 2 "$BASE" "$NEW"
    fails_with unsettled 'in total bytes over total time'
}

@test "a loss of twice the threshold fails the gate in noise" {
    outcomes_are 10 "$NOISE; setting=UCX_NEW=1 slower=1.1112" compare --run "$BASE" "$NEW" \
        <<<'10 with 1: 1 row regressed: tag/bw/1 MiB'
}

@test "an ignored row is measured once, and a throttled command neither passes nor fails" {
    simulate 0 'size=8 setting=UCX_NEW=1 slower=2' compare --run --ignore '*/8' "$BASE -s 8,1M" "$NEW -s 8,1M"
    holds '[.results[] | .verdict, .new.repeats] == ["ignored", 1, "unchanged", 8]'
    simulate 7 'host=b quota=25%; setting=UCX_NEW=1 slower=2' compare --run --rounds 8 "$BASE" "$NEW"
    fails_with unsettled '1 row was disturbed'
}

@test "a slower link fails the gate in saved runs that have a single repeat" {
    local command
    for command in 'bench --ssh b -t bw -s 1M --duration 2s' 'mesh --ssh --hosts a,b -t bw --time 200ms'; do
        # shellcheck disable=SC2086
        SCENARIO='port=800Mb/s noise=1%' "$SIMULATOR" $command >base.json
        # shellcheck disable=SC2086
        SCENARIO='port=400Mb/s noise=1%' "$SIMULATOR" $command >new.json
        ucxtool 1 compare base.json new.json
        ucxtool 0 compare base.json base.json --strict
    done
}
