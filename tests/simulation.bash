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

# outcomes_are SEEDS SCENARIO ARGUMENT... <EXPECTED: each line has a count of runs, and "passed" or
# their status and their error up to its first figure.
outcomes_are() {
    SEEDS=$1 SCENARIO=$2 "$SIMULATOR" "${@:3}" -q 2>stderr </dev/null
    awk '/^status/ { count[$2 == 0 && error == "" ? "passed" : "with " $2 ": " error]++; error = ""; next }
        !/^ucxtool: warning/ { sub(/^ucxtool: /, ""); sub(/ by [-+].*/, ""); sub(/\): .*/, ")"); error = $0 }
        END { for (each in count) print count[each], each }' stderr | LC_ALL=C sort -rn >outcomes
    diff - outcomes
}
