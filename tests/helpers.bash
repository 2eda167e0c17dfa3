# Shared by every test file. Traffic stays on loopback, or in namespaces that the test made.

bats_require_minimum_version 1.5.0

ROOT=$(cd "$BATS_TEST_DIRNAME/.." && pwd)
BUILD=${BUILD:-$ROOT/build}
UCXTOOL=${TESTED_UCXTOOL:-$BUILD/ucxtool}
PYTHON=${PYTHON:-python3}
QUICK=(--time 2ms --repeats 1)
# The one bound on time, in seconds. Only a hang reaches it.
DEADLINE=${TEST_DEADLINE:-120}
ENDLESS=(--time 10m --repeats 1 --sizes 64K --test bw)

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    set -o pipefail
    # Bats traces each command to name the line that fails. Tracing only the test's own is far faster.
    set +T
    declare -ft "$BATS_TEST_NAME"
    FAILURES=$BATS_TEST_TMPDIR.failures
    trap 'bats_error_trap "$((FAILED_WITH = $?))"; note_error' ERR
    unset "${!UCX_@}" "${!SLURM_@}" "${!OMPI_@}" "${!PMI_@}" RANK XDG_CONFIG_HOME UCXTOOL_SSH
    export HOME=$BATS_TEST_TMPDIR/home UCXTOOL_KEY=test-key UCX_NET_DEVICES=lo
    mkdir "$HOME" reports
    STARTED=()
    NAMESPACES=()
    MOUNTS=()
    # Commands that go before the client and before the listener.
    CLIENT_IN=()
    LISTENER_IN=()
}

# Has the test fail in teardown, even if the caller's status is then lost.
note_failure() {
    echo "$1" >>"$FAILURES"
    return 1
}

# Bash drops the status of $(...) in an argument, of <(...) and of a background job. A writer that
# SIGPIPE ended has only been cut short by its reader.
note_error() {
    [[ ${FUNCNAME[1]} == "$BATS_TEST_NAME" ]] || FAILED_IN="line ${BASH_LINENO[0]} of ${BASH_SOURCE[1]##*/}: $BASH_COMMAND"
    ((BASHPID == $$ || FAILED_WITH == 128 + 13)) ||
        echo "status $FAILED_WITH in a subshell, at line ${BASH_LINENO[0]} of ${BASH_SOURCE[1]##*/}: $BASH_COMMAND" >>"$FAILURES"
}

# Errexit is off in here.
teardown() {
    local pid name status=0
    if [[ -z $BATS_TEST_COMPLETED && -z ${BATS_TEST_SKIPPED:-} ]]; then
        echo "${FAILED_IN:-}"
        tail -v -n 20 listener.err server.err 2>/dev/null
    fi
    if [[ -s $FAILURES ]]; then
        cat "$FAILURES"
        status=1
    fi
    for name in "${MOUNTS[@]}"; do
        umount --lazy "$name" || status=1
    done
    for pid in "${STARTED[@]}"; do
        end_process "$pid" 2>/dev/null || status=1
    done
    for name in "${NAMESPACES[@]}"; do
        ip netns delete "$name" || status=1
    done
    validate_reports || status=1
    return "$status"
}

# Ends a process of this test, with its descendants. It fails if the process had crashed.
end_process() {
    local status=0 family
    if read_stat "$1" && ((STAT[1] == BASHPID)); then
        mapfile -t family < <(descendants "$1")
        kill -KILL "$1" "${family[@]}"
    fi
    wait "$1" || status=$?
    ((status > 128)) || return 0
    case $(kill -l "$status") in
    ABRT | BUS | FPE | ILL | SEGV)
        echo "a process in the background crashed, with status $status"
        return 1
        ;;
    esac
}

# Every report that a test saw is held to the schema. Python is slow to start, so scripts/run-tests
# has them gathered in $TEST_REPORTS, and validates those of a whole file at once.
validate_reports() {
    local kept name=${BATS_TEST_DESCRIPTION//[^[:alnum:]]/-}
    cd "$BATS_TEST_TMPDIR" || return
    compgen -G 'reports/*' >/dev/null || return 0
    if [[ -n ${TEST_REPORTS:-} ]]; then
        kept=$TEST_REPORTS/$BATS_SUITE_TEST_NUMBER-${name:0:100}
        mv reports "$kept"
    else
        "$PYTHON" "$ROOT/tests/tools/validate.py" "$ROOT/man/report.schema.json" reports/*
    fi
}

# In CI a plain skip is a failure. This one is for what no package can give, such as hardware.
skip_even_in_ci() {
    skip "(even in CI) $1"
}

new_report() {
    REPORT=reports/$BASHPID-$((++REPORT_COUNT)).json
    : >"$REPORT"
}

# ucxtool STATUS ARGUMENT...: runs a command that prints a JSON report, which is then $REPORT.
ucxtool() {
    local actual=0
    new_report
    timeout -k 5 "$DEADLINE" "${CLIENT_IN[@]}" "$UCXTOOL" "${@:2}" >"$REPORT" 2>stderr || actual=$?
    exited_with "$actual" "$@"
}

# exited_with ACTUAL EXPECTED ARGUMENT...: the statuses are equal, and $REPORT agrees with them.
exited_with() {
    local ok=false
    if (($1 != $2)); then
        cat stderr
        note_failure "ucxtool ${*:3}: status $1, not $2"
        return
    fi
    (($2 != 0)) || ok=true
    # A report as it is usually indented needs no jq, which is slow to start.
    [[ -e $REPORT && $(<"$REPORT") == *$'\n\t"ok":\t'"$ok,"* ]] || holds ".ok == $ok" ||
        note_failure "ucxtool ${*:3}: the report's ok is not $ok"
}

# In a filter of holds, "all" of nothing is an error. Where there may be nothing, use "any" and "not".
JQ_STRICT='def every(f): all(f);
    def all(values; f): [values] | if . == [] then error("all() of nothing") else every(f) end;
    def all(f): all(.[]; f);
    def all: all(.);'

# holds FILTER [JQ_OPTION...]: the filter is true of $REPORT.
holds() {
    local answer
    if ! answer=$(jq "${@:2}" "$JQ_STRICT $1" "$REPORT") || [[ $answer != true ]]; then
        echo "not true: $1"
        jq -c 'del(.results[]?.repeats)' "$REPORT" | cut -c 1-3000
        return 1
    fi
}

# has_settings JSON: every host reports exactly these settings, beside those that UCX's own
# installed ucx.conf gives to this make of CPU.
has_settings() {
    local installed
    installed=$(jq -r '.hosts[0].ucx_config_files[] | select(endswith("/etc/ucx/ucx.conf"))' "$REPORT" | xargs -r cat)
    holds 'all(.hosts[].ucx_config; with_entries(select("\(.key)=\(.value)" | IN($installed / "\n" | .[]) | not)) == $own)' \
        --arg installed "$installed" --argjson own "$1"
}

# fails_with KIND PATTERN: the report has this error, and stderr told it once.
fails_with() {
    holds ".error.kind == \"$1\" and (.error.message | test(\"$2\"))
        and (.error.message as \$message | \$stderr | split(\"\n\") | map(select(contains(\$message))) | length == 1)" \
        --rawfile stderr stderr || {
        cat stderr
        return 1
    }
}

warns() {
    holds "any(.warnings[]; test(\"$1\"))" || return
    grep -Eq "warning: .*$1" stderr
}

# Waits for a command to succeed.
eventually() {
    local deadline=$((SECONDS + DEADLINE))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "never true: $*"
            return 1
        fi
        nap
    done
}

# Sleeps for a moment, and starts no process to do so.
nap() {
    [[ -n ${SILENCE:-} ]] || exec {SILENCE}<> <(:)
    read -r -t 0.02 -u "$SILENCE" || true
}

# Starts a command that teardown ends, and sets $PID.
background() {
    "$@" 3>&- <&0 &
    PID=$!
    STARTED+=("$PID")
}

# Sets $LISTENER, $PORT and $HOST. Its reports go to $LOG.
start_listener() {
    rm -f port
    LOG=$(mktemp reports/XXXXXX.jsonl)
    background "${LISTENER_IN[@]}" "$UCXTOOL" listen --bind "${BIND:-127.0.0.1}" --port 0 \
        --port-file port "$@" >"$LOG" 2>listener.err
    LISTENER=$PID
    eventually test -e port
    PORT=$(<port)
    HOST="[${BIND:-127.0.0.1}]:$PORT"
}

# Prints other bytes in each call, and the same ones in each run of a test.
random_bytes() { # SIZE
    echo >>"$BATS_TEST_TMPDIR.seeds"
    head -c "$1" <("$BUILD/tests/seeded-bytes" "$(stat -c %s "$BATS_TEST_TMPDIR.seeds")")
}

has_lines() { # COUNT FILE
    (($(wc -l <"$2") == $1))
}

# Sets $PORT and $HOST to a free port that no other test of this run is given. It is below those that
# the kernel hands out, and those that ranks derive from their job.
closed_port() {
    for _ in {1..100}; do
        PORT=$((14000 + RANDOM % 6000))
        HOST="[${BIND:-127.0.0.1}]:$PORT"
        if ! grep -qs "$(printf ':%04X ' "$PORT")" /proc/net/tcp{,6} &&
            mkdir "${TEST_RUN:-$BATS_RUN_TMPDIR}/port-$PORT" 2>/dev/null; then
            return
        fi
    done
    note_failure 'no port is free'
}

descendants() {
    local child children
    children=$(pgrep -P "$1") || return 0
    for child in $children; do
        echo "$child"
        descendants "$child"
    done
}

runners_of() {
    pgrep -P "$1" -f -- --runner
}

# Sets STAT to the fields of a process's stat that follow its name: the state, the parent, and so on.
read_stat() {
    local line
    read -r line 2>/dev/null <"/proc/$1/stat" || return
    read -ra STAT <<<"${line##*) }"
}

is_listening() { # PORT
    [[ -n $(ss -Hltn "sport = $1") ]]
}

# Has every process that starts from now on announce its events; see tools/fault.c.
trace_events() {
    export LD_PRELOAD=$BUILD/tests/fault.so EVENTS=$BATS_TEST_TMPDIR.events
    [[ -e $EVENTS ]] || install -m 666 /dev/null "$EVENTS"
}

# has_event EVENT [PID [TIMES]]. The first two are regular expressions.
has_event() {
    (($(grep -cE "^($1) (${2:-.*})$" "$EVENTS" || true) >= ${3:-1}))
}

# Has every process that starts from now on go by a clock that the test can put forward. A test of a
# timeout gives one of 10 s, which no step of its set-up comes near, and then has that time pass.
own_clock() {
    trace_events
    export TEST_CLOCK=$BATS_TEST_TMPDIR.clock
    touch "$TEST_CLOCK"
}

# Has that many seconds pass, in steps that are much smaller than the time between two heartbeats.
pass_time() { # SECONDS
    LD_PRELOAD='' bash -c "$TICKER" $((10 * $1)) "$TEST_CLOCK"
}

TICKER='exec 9<> <(:); for ((tick = 0; tick < $0; tick++)); do printf . >>"$1"; read -t 0.01 -u 9; done; true'

# in_a_hurry COMMAND...: time passes quickly while it runs, but only after the event $AFTER, if any.
in_a_hurry() {
    local PID
    LD_PRELOAD='' background bash -c 'until grep -Eq "^($2) " "$3" || [ -z "$2" ]; do sleep 0.05; done; '"$TICKER" \
        $((100 * DEADLINE)) "$TEST_CLOCK" "${AFTER:-}" "$EVENTS" </dev/null >/dev/null
    local ticker=$PID
    "$@"
    local outcome=$?
    end_process "$ticker" 2>/dev/null
    return "$outcome"
}

# Has every runner that starts from now on report 1 ms for each operation; see tools/steady.c.
steady_times() {
    export LD_PRELOAD=$BUILD/tests/fault.so STEADY_NS=1000000
}

await_retries() { # PID
    eventually has_event dial "$1" 2
}

# Starts a bench in the background, and sets $CLIENT. Its runners then have their first batch.
start_bench() {
    new_report
    trace_events
    background "${CLIENT_IN[@]}" "$UCXTOOL" bench "$@" >"$REPORT" 2>stderr
    CLIENT=$PID
    eventually has_event run "$CLIENT"
}

are_gone() {
    local pid
    [[ $* =~ ^[0-9] ]] || note_failure "are_gone was given no process" || return
    for pid; do
        ! read_stat "$pid" || [[ ${STAT[0]} == Z ]] || return 1
    done
}

# ends_with STATUS PID
ends_with() {
    local actual=0
    eventually are_gone "$2" || return
    wait "$2" || actual=$?
    if ((actual != $1)); then
        echo "status $actual, not $1"
        cat stderr
        return 1
    fi
}

# Has the client, and a peer that it starts, run with a fault of tools/fault.c.
with_fault() {
    CLIENT_IN+=(env "LD_PRELOAD=$BUILD/tests/fault.so" "FAULT=$1")
}

# Runs ucxtool with a terminal, whose output goes to the file "screen".
on_terminal() {
    command -v script >/dev/null || skip "needs script(1)"
    timeout -k 5 "$DEADLINE" script -qec "$(printf '%q ' "${CLIENT_IN[@]}" "$UCXTOOL" "$@")" /dev/null </dev/null >screen
}

is_sanitized() {
    [[ $(ldd "$UCXTOOL") == *libasan* ]]
}

needs_namespaces() {
    unshare --net --mount --ipc --pid --fork true 2>/dev/null ||
        skip "cannot make namespaces; run the tests as root"
}

# Sets $CPU_A and $CPU_B.
needs_two_cpus() {
    read -r CPU_A CPU_B _ < <("$PYTHON" -c 'import os; print(*sorted(os.sched_getaffinity(0)))')
    [[ -n $CPU_B ]] || skip_even_in_ci "needs two CPUs"
}

# Puts the client in namespace $A, on device "left", and the listener in $B, on "right".
two_hosts() {
    needs_namespaces
    A=ucxtool-test-$BASHPID-a B=ucxtool-test-$BASHPID-b
    ip netns add "$A"
    ip netns add "$B"
    NAMESPACES=("$A" "$B")
    ip link add left netns "$A" type veth peer name right netns "$B"
    if [[ ${1:-} == ipv6 ]]; then
        BIND=2001:db8::2
        ip -n "$A" address add 2001:db8::1/64 dev left nodad || skip_even_in_ci "the kernel has no IPv6"
        ip -n "$B" address add "$BIND/64" dev right nodad
    else
        BIND=192.0.2.2
        ip -n "$A" address add 192.0.2.1/24 dev left
        ip -n "$B" address add "$BIND/24" dev right
    fi
    ip -n "$A" link set left up
    ip -n "$B" link set right up
    ip -n "$A" link set lo up
    ip -n "$B" link set lo up
    eventually link_is_up "$A" left
    eventually link_is_up "$B" right
    CLIENT_IN=(ip netns exec "$A")
    LISTENER_IN=(ip netns exec "$B")
    unset UCX_NET_DEVICES
}

# Adds to CLIENT_IN and LISTENER_IN an IPC namespace and a /dev/shm that nothing else uses.
own_shared_memory() {
    needs_namespaces
    background unshare --ipc --mount sh -c 'mount -t tmpfs shm /dev/shm && touch mounted && exec sleep 1d'
    KEEPER=$PID
    eventually test -e mounted
    INSIDE=(nsenter --target "$KEEPER" --ipc --mount --wd=.)
    CLIENT_IN=("${INSIDE[@]}" "${CLIENT_IN[@]}")
    LISTENER_IN=("${INSIDE[@]}" "${LISTENER_IN[@]}")
}

# Prints the processes and the segments in own_shared_memory's namespace.
strays() {
    pgrep -a --ns "$KEEPER" --nslist ipc | grep -v "^$KEEPER " || true
    "${INSIDE[@]}" sh -c 'ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm'
}

has_no_strays() {
    local found
    found=$(strays) && [[ -z $found ]]
}

link_is_up() {
    [[ $(ip -n "$1" -brief link show "$2") == *" UP "* ]]
}

# firewall NAMESPACE RULE: applies an nftables rule to what comes in.
firewall() {
    ip netns exec "$1" nft -f - <<<"table inet test {
        chain in { type filter hook input priority 0; $2; }
    }"
}

# Gives the client a /sys with these RDMA ports, each NAME:STATE. UCX still has no such device.
with_rdma_ports() {
    local port path
    needs_namespaces
    mkdir class
    for path in /sys/class/net/*/; do
        mkdir -p class/net
        ln -s "$(realpath "$path")" "class/net/$(basename "$path")"
    done
    for port; do
        path=class/infiniband/${port%:*}/ports/1
        mkdir -p "$path"
        echo "4: ${port#*:}" >"$path/state"
        echo '200 Gb/sec (4X HDR)' >"$path/rate"
        echo InfiniBand >"$path/link_layer"
    done
    CLIENT_IN=(unshare --mount sh -c 'mount --bind class /sys/class && exec "$@"' sh)
}

# Every mode and test, at sizes on either side of UCX's changes of protocol.
measures_everything() { # TRANSPORT_PATTERN ARGUMENT...
    ucxtool 0 bench "${QUICK[@]}" --mode all --test all --sizes 1,8,4097,70001,1M "${@:2}"
    holds '.results | length == (5 * 5 + 1) * 3'
    holds 'all(.results[]; .bandwidth_bytes_per_s > 0)'
    holds "all(.results[].transports; length > 0 and all(test(\"$1\")))"
}
