# Passes bats's TAP output on, and ends it with a count. A skip is a failure, unless its reason
# matches `excuses`. So is a run without any test.
{ print; fflush() }
/^ok .* # skip/ && excuses != "" && $0 ~ ("(" excuses ")$") { skipped++; next }
/^ok .* # skip/ { print "# that test should have run on this machine"; failed++; next }
/^ok / { passed++ }
/^not ok / { failed++ }
END {
    printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
    exit failed > 0 || passed + skipped == 0
}
