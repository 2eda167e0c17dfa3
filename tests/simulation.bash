# For the tests that run in the simulation. simulation/scenario.c describes the scenarios.

load helpers

SIMULATOR=$BUILD/tests/simulated-ucxtool

# simulate STATUS SCENARIO ARGUMENT...: as ucxtool().
simulate() {
    rm -f ends
    unset UCX_NET_DEVICES
    SCENARIO=$2 SIMULATION_LOG=ends UCXTOOL=$SIMULATOR ucxtool "$1" "${@:3}"
}

# ends_are 'ROLE MACHINE STATUS SECONDS'...: how and when each process of the last run ended.
ends_are() {
    diff <(printf '%s\n' "$@" | sort) <(sort ends)
}

# outcomes_are SEEDS SCENARIO ARGUMENT... <EXPECTED: each line has a count of runs, and their error
# up to its first figure, or "passed".
outcomes_are() {
    SEEDS=$1 SCENARIO=$2 "$SIMULATOR" "${@:3}" -q 2>stderr </dev/null
    awk -v runs="$1" '!/^ucxtool: warning/ { sub(/^ucxtool: /, ""); sub(/ by [-+].*/, ""); count[$0]++; runs-- }
        END { if (runs > 0) print runs, "passed"; for (each in count) print count[each], each }' stderr |
        LC_ALL=C sort -rn >outcomes
    diff - outcomes
}
