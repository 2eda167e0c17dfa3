# Passes bats's TAP output on, and ends it with a count.
{ print; fflush() }
/^ok .* # skip/ { skipped++; next }
/^ok / { passed++ }
/^not ok / { failed++ }
END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }
