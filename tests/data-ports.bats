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
    RANK_IN=("${CLIENT_IN[@]}")
    MEETING=127.0.0.1:13371
    export UCX_NET_DEVICES=lo
}

# Connecting takes far less than 100 kB, so a process that has moved more has moved payload.
are_moving_payload() { # COUNT
    "${INSIDE[@]}" ss -HtinpO state established >sockets || return
    sed -nE 's/.*pid=([0-9]+),.* bytes_(received|acked):[0-9]{6}.*/\1/p' sockets | sort -u >runners
    has_lines "$1" runners
}

# Nothing listens on a data port, and a connect to each is refused, while the runners still live.
ports_refuse_connections() { # RUNNER_COUNT
    local runners
    eventually are_moving_payload "$1"
    mapfile -t runners <runners
    kill -STOP "${runners[@]}"
    "${INSIDE[@]}" ss -Htlnp >listening
    run -1 grep -F "$(printf 'pid=%s,\n' "${runners[@]}")" listening
    "${INSIDE[@]}" "$PYTHON" -c 'import errno, socket, sys
for port in range(int(sys.argv[1]), int(sys.argv[1]) + 4):
    with socket.socket() as probe:
        probe.settimeout(10)
        assert probe.connect_ex(("127.0.0.1", port)) == errno.ECONNREFUSED, port' "$FIRST"
    are_moving_payload "$1"
    kill -CONT "${runners[@]}"
}

has_no_ucx_warning() {
    holds 'any(.warnings[]; test("handler|accept")) | not'
}

@test "neither end of a bench accepts a connection, and later rows still work" {
    own_loopback
    start_listener "${DATA_PORTS[@]}"
    start_client bench "$HOST" "${DATA_PORTS[@]}" --tls tcp -m get -t bw,bibw -s 64K,1M --time 1s -r 1 \
        --timeout 60 >table
    ports_refuse_connections 2
    ends_with 0 "$CLIENT"
    holds '(.results | length == 4) and all(.results[]; .verified)'
    has_no_ucx_warning
}

@test "neither end of a transfer accepts a connection" {
    local input
    own_loopback
    random_file file 4M
    serve_dir "${DATA_PORTS[@]}"
    # The transfer lasts until this shell closes the FIFO.
    mkfifo fifo
    start_client send "$SERVED" fifo --as copy "${DATA_PORTS[@]}" --tls tcp --timeout 60 >table
    exec {input}<>fifo
    timeout 60 cat file >fifo
    ports_refuse_connections 2
    timeout 60 cat file >fifo
    exec {input}>&-
    ends_with 0 "$CLIENT"
    cat file file | cmp - served/copy
    has_no_ucx_warning
}

@test "no rank of a collective accepts a connection" {
    local rank
    own_loopback
    for rank in 0 1 2; do
        start_rank "$rank" 3 coll "${DATA_PORTS[@]}" --tls tcp -s 256K --time 3s -r 1 --timeout 60
    done
    ports_refuse_connections 3
    for rank in 0 1 2; do
        ends_with 0 "${RANK_PID[rank]}"
    done
    holds 'all(.results[]; .verified)'
    has_no_ucx_warning
}

@test "every mode works over two devices, with no connection made after the ports have closed" {
    make_nodes 2 2
    CLIENT_IN=(ip netns exec "${NODE[0]}" env 'UCX_NET_DEVICES=rail0,rail1')
    LISTENER_IN=(ip netns exec "${NODE[1]}" env 'UCX_NET_DEVICES=rail0,rail1')
    BIND=10.0.0.2 start_listener
    measures_everything '^tcp/rail[01]$' "$HOST" --tls tcp
    holds 'any(.results[].transports; length == 2)'
}
