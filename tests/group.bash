# For the tests of coll, mesh and --ssh.

BRIEF=(--iters 3 --warmup 1 --repeats 1)

# start_rank RANK RANKS COMMAND [ARGUMENT...]: by hand, to meet at $MEETING. Sets $PID and RANK_PID[RANK].
start_rank() {
    local output=rank$1.out errors=rank$1.err
    if [[ -z ${MEETING:-} ]]; then
        closed_port
        MEETING=127.0.0.1:$PORT
    fi
    if (($1 == 0)); then
        new_report
        output=$REPORT errors=stderr
    fi
    background "${RANK_IN[@]}" "$UCXTOOL" "${@:3}" --rank "$1" --ranks "$2" --rendezvous "$MEETING" \
        >"$output" 2>"$errors"
    RANK_PID[$1]=$PID
}

# Makes the namespaces NODE[0] and up, named node0 and up, joined by a bridge for each rail. On the
# rail R, node N has the device railR and the address 10.R.0.N+1.
make_nodes() { # COUNT [RAILS]
    local node rail
    SWITCH=ucxtool-test-$BASHPID-switch
    needs_namespaces
    ip netns add "$SWITCH"
    NAMESPACES=("$SWITCH")
    for ((node = 0; node < $1; node++)); do
        NODE[node]=ucxtool-test-$BASHPID-$node
        ip netns add "${NODE[node]}"
        NAMESPACES+=("${NODE[node]}")
        ip -n "${NODE[node]}" link set lo up
        for ((rail = 0; rail < ${2:-1}; rail++)); do
            ((node > 0)) || ip -n "$SWITCH" link add "switch$rail" up type bridge
            ip link add "rail$rail" netns "${NODE[node]}" type veth peer name "port$rail$node" netns "$SWITCH"
            ip -n "$SWITCH" link set "port$rail$node" master "switch$rail" up
            ip -n "${NODE[node]}" address add "10.$rail.0.$((node + 1))/24" dev "rail$rail"
            ip -n "${NODE[node]}" link set "rail$rail" up
            eventually link_is_up "${NODE[node]}" "rail$rail"
        done
    done
    MEETING=10.0.0.1:13371
    unset UCX_NET_DEVICES
}

# "${LIST_DEVICES[@]}" 'NAME...' COMMAND...: the command sees the devices in a fixed order. Before 1.16,
# UCX pairs the devices of two hosts by their places in /sys/class/net, which differ by chance between
# namespaces. A tmpfs lists its entries by the order in which they were made.
LIST_DEVICES=(sh -c 'mount -t tmpfs net /sys/class/net && cd /sys/devices/virtual/net &&
    for name in $0; do ln -s "$PWD/$name" /sys/class/net; done && cd - >/dev/null && exec "$@"')

# Has start_rank run on that node, under its name.
on_node() {
    RANK_IN=(ip netns exec "${NODE[$1]}" unshare --uts sh -c 'hostname "$0" && exec "$@"' "node$1")
}

# Starts a rank on each node.
start_on_nodes() { # COMMAND [ARGUMENT...]
    local node
    for node in "${!NODE[@]}"; do
        on_node "$node"
        start_rank "$node" "${#NODE[@]}" "$@" --tls tcp
    done
}

nodes_end_with() { # STATUS
    local node
    for node in "${!NODE[@]}"; do
        ends_with "$1" "${RANK_PID[node]}" || return
    done
}

on_nodes() { # STATUS COMMAND [ARGUMENT...]
    start_on_nodes "${@:2}"
    nodes_end_with "$1"
}

# Starts an sshd that lets this user in, with $HOME as the home, and points $UCXTOOL_SSH at it.
start_sshd() { # [ADDRESS]
    local name passed=''
    [[ -x /usr/sbin/sshd ]] || skip "needs sshd"
    for name in TMPDIR LD_PRELOAD EVENTS TEST_CLOCK STEADY_NS; do
        passed+=${!name:+ $name=${!name}}
    done
    ((EUID != 0)) || mkdir -p /run/sshd
    [[ -n ${1:-} ]] || closed_port
    [[ -e ssh-key ]] || ssh-keygen -q -t ed25519 -N '' -f ssh-key
    rm -f sshd.log
    background "${LISTENER_IN[@]}" /usr/sbin/sshd -D -e -f /dev/null -h "$PWD/ssh-key" \
        -o "ListenAddress ${1:-127.0.0.1}:${PORT:-22}" -o "AuthorizedKeysFile $PWD/ssh-key.pub" \
        -o 'StrictModes no' -o 'PidFile none' -o 'PasswordAuthentication no' \
        -o "SetEnv HOME=$HOME ASAN_OPTIONS=${ASAN_OPTIONS:-} UBSAN_OPTIONS=${UBSAN_OPTIONS:-}$passed" 2>sshd.log
    SSHD=$PID
    export UCXTOOL_SSH="ssh -F /dev/null -p ${PORT:-22} -i '$PWD/ssh-key' -o BatchMode=yes -o LogLevel=ERROR \
        -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o KexAlgorithms=curve25519-sha256"
    eventually grep -qs listening sshd.log
}

has_no_sessions() {
    [[ -z $(descendants "$SSHD") ]]
}
