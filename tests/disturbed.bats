# Real quotas, transfers and damage. simulation-checks.bats has the verdicts that follow from them.
load helpers
load transfer

LIMITED=(-t bw -s 64K --time 10ms -r 3 --min-bandwidth 1B/s)

# bats test_tags=not:new-ucx
@test "unit: CPU quotas in both versions of control groups" {
    "$BUILD/tests/unit/quota"
}

# bats test_tags=not:new-ucx
@test "a transfer on the same listener disturbs a row only while it moves" {
    local feed
    start_listener --dir .
    mkfifo input
    exec {feed}<>input
    trace_events
    background "$UCXTOOL" send "$HOST" - --as copy --bwlimit 2M -q <input 2>send.err
    eventually has_event move
    ucxtool 0 bench "$HOST" "${LIMITED[@]}"
    background cat /dev/zero >"/dev/fd/$feed"
    eventually has_arrived
    ucxtool 7 bench "$HOST" "${LIMITED[@]}"
    fails_with unsettled 'the server .* served a transfer at the same time'
    holds '[.results[0].disturbed[] | .cause, .rank] == ["transfer", 1]'
}

has_arrived() {
    [[ -n $(find . -path './.ucxtool*' -type f -size +1024k) ]]
}

# bats test_tags=not:new-ucx
@test "a transfer is on the checklist, has samples, and disturbs nothing once it is over" {
    serve_dir
    random_file source 5000000
    moves 0 tag source
    holds '[.checks[].verdict] == ["pass"] and (.results[0] | .checked_bytes == 5000000 and (has("disturbed") | not)
        and (.samples | length == 10) and ((.samples | add / length) / .bandwidth_bytes_per_s - 1 | fabs < 1e-3))'
    ucxtool 0 bench "$HOST" "${LIMITED[@]}"
}

@test "a soak finds damage in the middle of its run" {
    with_fault flip-late
    ucxtool 5 bench -s 4K --duration 1h --interval 20ms
    fails_with integrity differs
}

@test "a row counts the bytes that were checked" {
    ucxtool 0 bench -m tag,atomic -t bw -s 1K -w 4 -n 10 --warmup 0 -r 2
    holds '[.results[].checked_bytes] == [2 * 5 * 1024, 2 * 11 * 8]'
}

# bats test_tags=alone,not:new-ucx
@test "the quota of an ancestor group is named by bench and info" {
    local group=/sys/fs/cgroup/cpu/ucxtool-test-$$ quota=cpu.cfs_quota_us status=0
    [[ -e ${group%/*}/$quota ]] || group=/sys/fs/cgroup/ucxtool-test-$$ quota=cpu.max
    mkdir -p "$group/job" 2>/dev/null || skip_even_in_ci "cannot make a control group"
    if ! echo 25000 >"$group/$quota"; then
        rmdir "$group/job" "$group"
        skip_even_in_ci "cannot set a CPU quota"
    fi
    CLIENT_IN=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group/job")
    ucxtool 7 bench -t bw -s 64K --time 300ms -r 1 --min-bandwidth 1B/s &&
        holds '[.results[0].disturbed[].cause] | unique == ["throttled"]' &&
        ucxtool 0 info &&
        holds 'any(.hosts[0].findings[]; .id == "cpu-quota" and (.problem | test("0.25 cores")))' || status=1
    eventually rmdir "$group/job" "$group"
    return "$status"
}
