# Shared by every test file. Traffic stays on loopback, or in namespaces that the test made.

bats_require_minimum_version 1.5.0

ROOT=$(cd "$BATS_TEST_DIRNAME/.." && pwd)
BUILD=${BUILD:-$ROOT/build}
UCXTOOL=${TESTED_UCXTOOL:-$BUILD/ucxtool}
PYTHON=${PYTHON:-python3}
QUICK=(--time 2ms --repeats 1)
ENDLESS=(--time 10m --repeats 1 --sizes 64K --test bw)

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    unset "${!UCX_@}" "${!SLURM_@}" "${!OMPI_@}" "${!PMI_@}" RANK XDG_CONFIG_HOME UCXTOOL_SSH
    export HOME=$BATS_TEST_TMPDIR/home UCXTOOL_KEY=test-key UCX_NET_DEVICES=lo
    mkdir "$HOME" reports
    STARTED=()
    NAMESPACES=()
    # Commands that go before the client and before the listener.
    CLIENT_IN=()
    LISTENER_IN=()
}

# Every report that a test saw is held to the schema here.
teardown() {
    local pid name
    for pid in "${STARTED[@]}"; do
        if [[ $(ps -o ppid= -p "$pid") -eq $BASHPID ]]; then
            kill -KILL "$pid"
            wait "$pid" || true
        fi 2>/dev/null
    done
    for name in "${NAMESPACES[@]}"; do
        ip netns delete "$name"
    done
    if compgen -G 'reports/*' >/dev/null; then
        "$PYTHON" "$ROOT/tests/tools/validate.py" "$ROOT/man/report.schema.json" reports/*
    fi
}

new_report() {
    REPORT=$(mktemp reports/XXXXXX.json)
}

# ucxtool STATUS ARGUMENT...: runs a command that prints a JSON report, which is then $REPORT.
ucxtool() {
    local actual=0
    new_report
    timeout -k 5 120 "${CLIENT_IN[@]}" "$UCXTOOL" "${@:2}" >"$REPORT" 2>stderr || actual=$?
    if ((actual != $1)); then
        echo "ucxtool ${*:2}: status $actual, not $1"
        cat stderr
        return 1
    fi
    holds ".ok == ($1 == 0)"
}

# holds FILTER [JQ_OPTION...]: the filter is true of $REPORT.
holds() {
    if [[ $(jq "${@:2}" "$1" "$REPORT") != true ]]; then
        echo "not true: $1"
        jq -c 'del(.results[]?.repeats)' "$REPORT" | cut -c 1-3000
        return 1
    fi
}

# fails_with KIND PATTERN: the report has this error, and stderr told it once.
fails_with() {
    holds ".error.kind == \"$1\" and (.error.message | test(\"$2\"))"
    [[ $(grep -cF -- "$(jq -r .error.message "$REPORT")" stderr) == 1 ]]
}

warns() {
    holds "any(.warnings[]; test(\"$1\"))"
    grep -Eq "warning: .*$1" stderr
}

# Waits up to 30 seconds, or $PATIENCE, for a command to succeed.
eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-30}))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "never true: $*"
            return 1
        fi
        sleep 0.02
    done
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

has_lines() { # COUNT FILE
    (($(wc -l <"$2") == $1))
}

# A port that was free a moment ago.
closed_port() {
    start_listener
    kill "$LISTENER"
    wait "$LISTENER"
}

descendants() {
    local child
    for child in $(pgrep -P "$1"); do
        echo "$child"
        descendants "$child"
    done
}

runners_of() {
    pgrep -P "$1" -f -- --runner
}

cpu_ticks() {
    awk '{ print $14 + $15 }' "/proc/$1/stat"
}

is_measuring() {
    local runner
    runner=$(runners_of "$1" | head -n 1)
    [[ -n $runner && $(cpu_ticks "$runner" 2>/dev/null) -ge 20 ]]
}

# Starts a bench in the background, and waits until it is well into a row. Sets $CLIENT.
start_bench() {
    new_report
    background "${CLIENT_IN[@]}" "$UCXTOOL" bench "$@" >"$REPORT" 2>stderr
    CLIENT=$PID
    eventually is_measuring "$CLIENT"
}

are_gone() {
    local pid
    for pid; do
        [[ $(ps -o stat= -p "$pid") =~ ^(Z|$) ]] || return 1
    done
}

# ends_with STATUS PID
ends_with() {
    local actual=0
    eventually are_gone "$2"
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
    timeout -k 5 120 script -qec "$(printf '%q ' "${CLIENT_IN[@]}" "$UCXTOOL" "$@")" /dev/null </dev/null >screen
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
    [[ -n $CPU_B ]] || skip "needs two CPUs"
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
        ip -n "$A" address add 2001:db8::1/64 dev left nodad || skip "the kernel has no IPv6"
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
    [[ -z $(strays) ]]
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
    holds 'all(.results[]; .verified and .bandwidth_bytes_per_s > 0)'
    holds "all(.results[].transports; length > 0 and all(test(\"$1\")))"
}
