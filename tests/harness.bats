# The helpers, the runner and the linter of these tests fail what they must.
# bats file_tags=slow,not:sanitized,not:new-ucx
load helpers

# add_test NAME BODY [TAGS]: to the file that run_inner runs.
add_test() {
    [[ -e inner.bats ]] || echo "source '$ROOT/tests/helpers.bash'" >inner.bats
    printf '# bats %s=%s\n@%s "%s" {\n    %s\n}\n' test_tags "${3:-}" test "$1" "$2" >>inner.bats
}

# run_inner STATUS [VARIABLE=VALUE...]
run_inner() {
    run "-$1" env -i "PATH=${PATH#"$BATS_LIBEXEC":}" "PYTHON=$PYTHON" "BUILD=$BUILD" "${@:2}" \
        "$ROOT/scripts/run-tests" "$PWD/${INNER-inner.bats}"
    echo "$output"
}

@test "a status that bash would drop fails its test" {
    add_test pipeline 'false | cat'
    add_test condition '[[ -z $(false) ]]'
    add_test argument 'echo "$(false; true)"'
    add_test local 'local value=$(false)'
    add_test substitution 'cat <(false)'
    add_test job '{ false; } & wait $! || true'
    add_test helper 'ucxtool 1 info || true'
    add_test crash 'ulimit -c 0; background sh -c "kill -SEGV \$\$"; eventually are_gone "$PID"'
    add_test 'no process' 'are_gone || true'
    add_test 'no row' 'REPORT=rows; echo [] >rows; holds "all(.[]; .ok)"'
    add_test 'bad report' 'echo {} >reports/bad.json'
    add_test sound 'head -n 1 <(yes); [[ -z $(false || true) ]]; run -1 false'
    run_inner 1
    [[ $output == *'not ok a report of the test 3-bad-report'* && $output == *$'\nok 4 sound'* ]]
    [[ ${lines[-1]} == '2 passed, 11 failed, 0 skipped' ]]
}

@test "the run ends by naming each failure again, with its reason" {
    add_test early 'echo the reason; false' alone
    add_test late true
    run_inner 1
    [[ ${output#*'ok 1 late'} == *'# FAILED in '*'/inner.bats: 1 early'*'# the reason'* ]]
    [[ $output != *'inner.bats: 1 late'* && ${lines[-1]} == '1 passed, 1 failed, 0 skipped' ]]
}

@test "in CI a skip is a failure, unless it is for hardware or the test is for another round" {
    add_test 'package (a+b)' 'skip "needs a package"'
    add_test hardware 'skip_even_in_ci "needs a GPU"'
    add_test 'another round' 'skip "needs UCC"' alone,not:system
    run_inner 0
    [[ ${lines[-1]} == '0 passed, 0 failed, 3 skipped' ]]
    run_inner 1 TEST_SKIPS=fail TEST_ROUND=system
    [[ $output == *'not ok 1 package'* && ${lines[-1]} == '0 passed, 1 failed, 1 skipped' ]]
}

@test "an unknown tag, and a file that bats cannot read, are failures" {
    add_test unread 'if'
    run_inner 1
    [[ ${lines[-1]} == '0 passed, 1 failed, 0 skipped' ]]
    add_test misspelt true aloen
    run_inner 1
    [[ $output == *"'aloen' is not one of the tags"* ]]
}

@test "the linter names each kind of line that cannot fail, or fails by chance" {
    local line
    for line in '! true' 'false && true' '{ false && true; } >file' 'seq 9 | head -n 1' 'seq 9 | grep -Eq 1' \
        'for name in $(ls); do' 'sleep 1' 'cat /dev/urandom' 'ucxtool 0 mesh --tolerance 99%' 'false &'; do
        printf '%s\n' '[[ a && b ]] || (c && d)' "$line" true >lines
        run -1 "$PYTHON" "$ROOT/tests/tools/lint_tests.py" lines
        [[ $output == 'lines:2: '* && ${#lines[@]} == 1 ]]
    done
}

@test "a folder runs the quick tier, unless another is asked for" {
    add_test quick true
    add_test shaped false fabric
    add_test measured false alone
    INNER='' run_inner 0
    [[ ${lines[-1]} == '1 passed, 0 failed, 0 skipped' ]]
    run_inner 1 TEST_TIER=fabric
    [[ ${lines[-1]} == '0 passed, 2 failed, 0 skipped' ]]
}
