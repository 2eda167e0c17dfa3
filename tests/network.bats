# Two hosts: network namespaces joined by veth.
load helpers

# shape NAMESPACE DEVICE MEGABITS
shape() {
    tc -n "$1" qdisc add dev "$2" root tbf rate "$3mbit" burst 64kb latency 20ms
}

# bats test_tags=slow,not:sanitized
@test "every mode and test between two hosts over IPv4" {
    two_hosts
    start_listener
    measures_everything '^tcp/(left|right)$' "$HOST" --tls tcp
    holds '[.hosts[].ucx_config.UCX_NET_DEVICES] == ["left", "right"]'
    ucxtool 0 info "$HOST" --tls tcp
    holds 'any(.hosts[1].devices[]; .name == "right" and .link_bytes_per_s == 1.25e9)'
}

@test "every mode and test between two hosts over IPv6" {
    two_hosts ipv6
    start_listener
    measures_everything '^tcp/(left|right)$' "$HOST" --tls tcp
}

@test "by default it listens on port 13370 of every address, and uses the interface reached" {
    two_hosts
    ip -n "$B" link add decoy type veth peer name decoy2
    ip -n "$B" address add 198.51.100.1/24 dev decoy
    ip -n "$B" link set decoy up
    ip -n "$B" link set decoy2 up
    background "${LISTENER_IN[@]}" "$UCXTOOL" listen -q
    ucxtool 0 bench "$BIND" "${QUICK[@]}" -s 1M --tls tcp
    holds '.hosts[1].ucx_config.UCX_NET_DEVICES == "right"'
    CLIENT_IN=("${LISTENER_IN[@]}")
    ucxtool 0 bench ::1 "${QUICK[@]}" -s 8 --tls tcp
}

@test "a host whose address is on a bridge is measured, by default or when that is named" {
    two_hosts
    ip -n "$B" link add bridge0 type bridge || skip_even_in_ci "the kernel has no bridges"
    ip -n "$B" address flush dev right
    ip -n "$B" link set right master bridge0
    ip -n "$B" address add "$BIND/24" dev bridge0
    ip -n "$B" link set bridge0 up
    eventually link_is_up "$B" bridge0
    start_listener
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -t lat -s 8 --tls tcp
    holds '.results[0].transports == ["tcp/left", "tcp/bridge0"]'
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -s 8 --tls tcp --peer-device bridge0
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "a link shaped to 200 Mbit/s never reads above that, and reads nearly that, in every mode" {
    two_hosts
    shape "$A" left 200
    shape "$B" right 200
    start_listener
    ucxtool 0 bench "$HOST" --tls tcp -m tag,stream,am,put,get -t bw -s 256K --time 300ms -r 3
    holds 'all(.results[]; [.repeats[].bandwidth_bytes_per_s / 25e6] | max | . >= 0.9 and . <= 1)'
    ucxtool 0 bench "$HOST" --tls tcp -t bw -s 256K --time 500ms -r 3 -P 3 --wait sleep
    holds '[.results[0].repeats[].bandwidth_bytes_per_s / 25e6] | max | . >= 0.9 and . <= 1'
}

# bats test_tags=fabric,not:sanitized
@test "a short run, which fits in the socket's buffer, never reads above the link" {
    two_hosts
    tc -n "$A" qdisc add dev left root tbf rate 200mbit burst 8kb latency 50ms
    start_listener
    ucxtool 0 bench "$HOST" --tls tcp -m tag,stream,am,put -t bw -s 4K -n 128 -r 3
    holds 'all(.results[].repeats[]; .bandwidth_bytes_per_s <= 25e6)'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "bibw reads each way of an uneven link" {
    two_hosts
    # A long queue this way would hold back the other way's acknowledgements.
    tc -n "$A" qdisc add dev left root tbf rate 100mbit burst 16kb latency 1ms
    shape "$B" right 400
    start_listener
    ucxtool 0 bench "$HOST" --tls tcp -m stream,get -t bibw -s 16K --time 300ms -r 5
    holds 'all(.results[].directions; map(.bandwidth_bytes_per_s) | .[0] <= 12.5e6 and .[1] <= 50e6)'
    # The short queue drops packets, and a retransmission timeout spoils a repeat now and then.
    holds 'any(.results[0].repeats[].directions; map(.bandwidth_bytes_per_s) | .[0] > 9e6 and .[1] > 36e6)'
}

# bats test_tags=fabric,not:sanitized
@test "bibw's sum never beats a link that the directions share" {
    two_hosts
    ip -n "$A" link set lo mtu 1500
    shape "$A" lo 200
    UCX_NET_DEVICES=lo ucxtool 0 bench --tls tcp -m tag,put -t bibw -s 64K -n 40 -r 2
    holds 'all(.results[].repeats[]; .bandwidth_bytes_per_s <= 25e6)'
}

@test "a firewall that lets only the control port through points to --data-ports" {
    two_hosts
    own_clock
    start_listener
    firewall "$A" "tcp flags == syn drop"
    firewall "$B" "tcp flags == syn tcp dport != $PORT drop"
    AFTER=connect in_a_hurry ucxtool 3 bench "$HOST" --tls tcp --timeout 10
    fails_with peer --data-ports
}

# bats test_tags=slow
@test "two --data-ports are enough for any number of repeats through a firewall" {
    two_hosts
    own_clock
    start_listener --data-ports 20000-20001
    firewall "$A" "tcp flags == syn tcp dport != 21000-21001 drop"
    firewall "$B" "tcp flags == syn tcp dport != { $PORT, 20000-20001 } drop"
    ucxtool 0 bench "$HOST" --tls tcp --data-ports 21000-21001 -m tag,put -s 8,1M --time 1ms -r 3 -P 2
    : >"$EVENTS"
    AFTER=open in_a_hurry ucxtool 3 bench "$HOST" --tls tcp --data-ports 21000-21009 -P 3 --timeout 10
    fails_with peer 'a free port for each pair'
}

@test "a cut link ends both sides within the timeout" {
    two_hosts
    own_clock
    start_listener --timeout 1h
    start_bench "$HOST" "${ENDLESS[@]}" --tls tcp --timeout 10
    firewall "$A" drop
    firewall "$B" drop
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'timed out'
    in_a_hurry eventually has_lines 1 "$LOG"
}

@test "a host that drops everything, and a name that does not resolve, give status 3" {
    two_hosts
    firewall "$B" drop
    ucxtool 3 bench "$BIND" --timeout 300ms
    fails_with peer 'timed out.*firewall'
    ucxtool 3 bench nosuch.invalid
    fails_with peer 'cannot resolve nosuch.invalid'
}
