# UCX's tcp ports accept no new connection once the runners are connected to each other.
# bats file_tags=not:sanitized
load transfer
load group

# The runners share four ports, in a network namespace that nothing else uses.
FIRST=20000
DATA_PORTS=(--data-ports "$FIRST-$((FIRST + 3))")

own_loopback() {
    make_nodes 1 0
    INSIDE=(ip netns exec "${NODE[0]}")
    # With no capabilities, as an ordinary user runs.
    CLIENT_IN=("${INSIDE[@]}" setpriv --bounding-set -all --inh-caps -all)
    LISTENER_IN=("${CLIENT_IN[@]}")
    MEETING=127.0.0.1:13371
    export UCX_NET_DEVICES=lo
    CLIENT_IN+=(env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=pause)
    RANK_IN=("${CLIENT_IN[@]}")
}

# Once the payload has paused, nothing listens on a data port, and a connect to each is refused.
ports_refuse_connections() {
    eventually test -e paused
    eventually has_no_listener
    "${INSIDE[@]}" "$PYTHON" -c 'import errno, socket, sys
for port in range(int(sys.argv[1]), int(sys.argv[1]) + 4):
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) == errno.ECONNREFUSED, port' "$FIRST"
    touch go
}

# It has the runners' own connection to show that they still live.
has_no_listener() {
    local ports="sport >= $FIRST and sport <= $((FIRST + 3))"
    [[ -z $("${INSIDE[@]}" ss -Hltn "$ports") && -n $("${INSIDE[@]}" ss -Htn state established "$ports") ]]
}

has_no_ucx_warning() {
    holds 'any(.warnings[]; test("handler|accept")) | not'
}

@test "neither end of a bench accepts a connection, and later rows still work" {
    own_loopback
    start_listener "${DATA_PORTS[@]}"
    start_client bench "$HOST" "${DATA_PORTS[@]}" --tls tcp -m get -t bw,bibw -s 64K,1M -n 20 -r 1 >table
    ports_refuse_connections
    ends_with 0 "$CLIENT"
    holds '.results | length == 4'
    has_no_ucx_warning
}

@test "neither end of a transfer accepts a connection" {
    own_loopback
    random_file file 12M
    serve_dir "${DATA_PORTS[@]}"
    start_client send "$SERVED" file "${DATA_PORTS[@]}" --tls tcp >table
    ports_refuse_connections
    ends_with 0 "$CLIENT"
    cmp file served/file
    has_no_ucx_warning
}

@test "no rank of a collective accepts a connection" {
    local rank
    own_loopback
    for rank in 0 1 2; do
        start_rank "$rank" 3 coll "${DATA_PORTS[@]}" --tls tcp -s 256K -n 10 -r 1
    done
    ports_refuse_connections
    for rank in 0 1 2; do
        ends_with 0 "${RANK_PID[rank]}"
    done
    holds '.results | length == 4'
    has_no_ucx_warning
}

# bats test_tags=slow
@test "every mode works over two devices, with no connection made after the ports have closed" {
    make_nodes 2 2
    export UCX_NET_DEVICES=rail0,rail1
    CLIENT_IN=(ip netns exec "${NODE[0]}" "${LIST_DEVICES[@]}" 'lo rail0 rail1')
    LISTENER_IN=(ip netns exec "${NODE[1]}" "${LIST_DEVICES[@]}" 'lo rail0 rail1')
    BIND=10.0.0.2 start_listener
    measures_everything '^tcp/rail[01]$' "$HOST" --tls tcp
    holds 'any(.results[].transports; length == 2)'
}
