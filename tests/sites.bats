# Networks, settings, launchers and host files as real sites have them.
load helpers
load group

TINY=("${QUICK[@]}" -t lat -s 8)
SMALL=(coll "${BRIEF[@]}" -s 8 --op all_reduce)

# Puts a router between A, which is 198.51.100.2, and B. Sets $R.
three_hosts() {
    two_hosts
    R=ucxtool-test-$BASHPID-r
    ip netns add "$R"
    NAMESPACES+=("$R")
    ip -n "$A" link set left netns "$R"
    ip link add left netns "$A" type veth peer name inner netns "$R"
    ip -n "$R" address add 192.0.2.1/24 dev left
    ip -n "$R" address add 198.51.100.1/24 dev inner
    ip -n "$A" address add 198.51.100.2/24 dev left
    ip -n "$R" link set left up
    ip -n "$R" link set inner up
    ip -n "$A" link set left up
    ip netns exec "$R" sysctl -q net.ipv4.ip_forward=1
    eventually link_is_up "$A" left
    eventually link_is_up "$B" right
    ip -n "$A" route add default via 198.51.100.1
}

# Joins A and B by a second link, whose ends are both called "extra".
second_link() { # ADDRESS_OF_A ADDRESS_OF_B [ARGUMENT of ip address add]...
    ip link add extra netns "$A" type veth peer name extra netns "$B"
    ip -n "$A" address add "$1" dev extra "${@:3}"
    ip -n "$B" address add "$2" dev extra "${@:3}"
    ip -n "$A" link set extra up
    ip -n "$B" link set extra up
    eventually link_is_up "$A" extra
    eventually link_is_up "$B" extra
}

fake_hosts() { # NAME...
    export HOSTS_ROOT=$PWD/hosts UCXTOOL_SSH=$ROOT/tests/tools/fake-ssh
    mkdir -p "${@/#/hosts/}"
}

@test "an address that is a device's second, or is on lo, works for measurements and transfers" {
    two_hosts
    ip -n "$B" address flush dev right
    ip -n "$B" address add 198.51.100.2/24 dev right
    ip -n "$B" address add "$BIND/24" dev right
    start_listener --dir .
    ucxtool 0 bench "$HOST" "${TINY[@]}" --tls tcp --device left --peer-device right
    holds "[.hosts[].devices[].forced_address] == [null, \"$BIND\"]"
    warns "UCX was made to offer $BIND for right on the peer"

    ip -n "$A" address add 203.0.113.1/32 dev lo
    ip -n "$B" address add 203.0.113.2/32 dev lo
    ip -n "$A" route add 203.0.113.2 via "$BIND" src 203.0.113.1
    ip -n "$B" route add 203.0.113.1 via 192.0.2.1 src 203.0.113.2
    BIND=203.0.113.2 start_listener --dir .
    echo data >file
    ucxtool 0 send "$HOST" file --as copy --tls tcp
    holds '[.hosts[].ucx_config.UCX_NET_DEVICES] == ["left", "right"]'
    cmp file copy
}

@test "a device that one end names carries the data, even if its address has a label" {
    two_hosts
    second_link 198.51.100.1/24 198.51.100.2/24 label extra:1
    start_listener
    ucxtool 0 bench "$HOST" -r 1 -t bw -s 1M -n 8 --tls tcp --device extra --expect-transport tcp/extra
    (($(ip netns exec "$A" cat /sys/class/net/extra/statistics/tx_bytes) > 8 << 20))
}

@test "a device that the routes bypass is not reported as measured" {
    two_hosts
    second_link 192.0.2.11/24 192.0.2.12/24
    start_listener
    ucxtool 1 bench "$HOST" "${TINY[@]}" --tls tcp --device extra --peer-device extra
    fails_with check 'this end sent by left instead of extra'
    holds '.results[0].transports | sort == ["tcp/left", "tcp/right"]'

    steady_times
    RANK_IN=(ip netns exec "$B")
    MEETING=192.0.2.1:13371 start_rank 1 2 mesh --per-device -t lat -n 20
    ucxtool 1 mesh --rank 0 --ranks 2 --rendezvous 192.0.2.1:13371 --per-device -t lat -n 20
    holds '.error.message | test("the rail extra was not measured")'
}

@test "UCX_NET_DEVICES=all leaves out a device whose address both hosts have" {
    two_hosts
    second_link 172.17.0.1/16 172.17.0.1/16
    UCX_NET_DEVICES=all start_listener
    UCX_NET_DEVICES=all ucxtool 0 bench "$HOST" "${TINY[@]}" --tls tcp
    holds '[.hosts[].ucx_config.UCX_NET_DEVICES] == ["left", "right"]'
}

@test "link-local addresses are named as the cause, unless the device has another address" {
    two_hosts
    ip -n "$A" address add fe80::1/64 dev left nodad || skip_even_in_ci "the kernel has no IPv6"
    ip -n "$B" address add fe80::2/64 dev right nodad
    BIND=fe80::2%right start_listener
    ucxtool 0 bench "[fe80::2%left]:$PORT" "${TINY[@]}" --tls tcp
    ip -n "$A" -4 address flush dev left
    ucxtool 3 bench "[fe80::2%left]:$PORT" "${TINY[@]}" --tls tcp
    fails_with peer 'only a link-local address on left'
    ucxtool 2 bench "[fe80::2]:$PORT"
    fails_with usage 'needs a zone'
}

# As three_hosts, but the router hides A's address, and lets no new connection reach A.
behind_nat() {
    three_hosts
    ip -n "$B" route add default via 192.0.2.1
    ip netns exec "$R" nft 'add table ip nat; add chain ip nat out { type nat hook postrouting priority 100; };
        add rule ip nat out oifname left masquerade
        add chain ip nat in { type filter hook forward priority 0; }; add rule ip nat in iifname left ct state new drop' ||
        skip_even_in_ci "the kernel has no NAT"
}

# bats test_tags=fabric
@test "address translation is named, with no advice about ports" {
    behind_nat
    start_listener
    ucxtool 3 bench "$HOST" "${TINY[@]}" --tls tcp
    fails_with peer 'an address is translated.*198.51.100.2'
    holds '.error.message | test("data-ports") | not'
}

# bats test_tags=fabric,not:new-ucx
@test "address translation between ranks is named by coll and by mesh" {
    behind_nat
    MEETING=$BIND:13371
    RANK_IN=(ip netns exec "$B")
    start_rank 0 2 "${SMALL[@]}" --tls tcp
    RANK_IN=(ip netns exec "$A")
    start_rank 1 2 "${SMALL[@]}" --tls tcp
    ends_with 3 "${RANK_PID[0]}"
    fails_with peer 'an address is translated.*rank 1 .*198.51.100.2'
    holds '.error.message | test("data-ports") | not'
    ends_with 3 "${RANK_PID[1]}"

    start_rank 1 2 mesh -t lat -n 20 --tls tcp
    RANK_IN=(ip netns exec "$B")
    start_rank 0 2 mesh -t lat -n 20 --tls tcp
    ends_with 1 "${RANK_PID[0]}"
    holds '.suspects[0].reason | test("an address is translated.*rank 1 .*198.51.100.2")'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "a router whose MTU is below the hosts' is named" {
    three_hosts
    ip -n "$B" route add default via 192.0.2.1
    ip -n "$A" link set left mtu 9000 gso_max_segs 1
    ip -n "$B" link set right mtu 9000 gso_max_segs 1
    start_listener
    ucxtool 3 bench "$HOST" "${QUICK[@]}" -t lat -s 8,1M --tls tcp
    fails_with peer 'the MTU of the path is about 1[45]'
    ip -n "$A" route flush cache
    ip -n "$B" route flush cache
    ucxtool 3 info "$HOST" --tls tcp
    fails_with peer 'the MTU of the path is about 1[45].*an MTU of 9000'
}

# bats test_tags=not:sanitized,not:new-ucx
@test "a transfer that stalls on such a path points to the MTU" {
    three_hosts
    ip -n "$B" route add default via 192.0.2.1
    ip -n "$A" link set left mtu 9000 gso_max_segs 1
    ip -n "$B" link set right mtu 9000 gso_max_segs 1
    head -c 1M /dev/zero | tr '\0' x >file
    own_clock
    start_listener --dir .
    AFTER=move in_a_hurry ucxtool 3 send "$HOST" file --as copy --tls tcp --timeout 10
    fails_with peer "lose large packets; 'ucxtool bench HOST' finds an MTU"
    [[ ! -e copy ]]
}

# bats test_tags=not:sanitized
@test "interfaces that cannot leave a host are no rails" {
    make_nodes 2
    steady_times
    for node in 1 0; do
        ip -n "${NODE[node]}" link add docker0 type veth peer name cni0
        ip -n "${NODE[node]}" address add 172.17.0.1/16 dev docker0
        ip -n "${NODE[node]}" address add "10.244.$node.1/24" dev cni0
        ip -n "${NODE[node]}" link set docker0 up
        ip -n "${NODE[node]}" link set cni0 up
        eventually link_is_up "${NODE[node]}" cni0
        on_node "$node"
        MEETING=10.0.0.1:13371 start_rank "$node" 2 mesh --per-device -t lat -n 20
    done
    ends_with 0 "${RANK_PID[0]}"
    holds 'all(.results[]; .device == "rail0")'
}

@test "a setting acts the same from a ucx.conf, the environment or an option" {
    UCX_NET_DEVICES=mlx5_7:1 ucxtool 0 bench "${TINY[@]}" --expect-transport shm
    UCX_NET_DEVICES=mlx5_7:1 ucxtool 2 bench "${TINY[@]}" --tls tcp
    fails_with usage "no usable network device 'mlx5_7:1'.*lo"
    UCX_NET_DEVICES=mlx5_7:1,lo ucxtool 0 bench "${TINY[@]}" --tls tcp

    printf '%s\r\n' '# site' 'UCX_TLS = tcp' '[others]' 'CPU model = none such' 'UCX_RNDV_SCHEME=auto' >"$HOME/ucx.conf"
    ucxtool 0 bench "${TINY[@]}" --tuned --expect-transport tcp
    holds '.hosts[0].ucx_config | .UCX_TLS == "tcp" and .UCX_TCP_TX_SEG_SIZE == "512K" and .UCX_POSIX_SEG_SIZE == null'
    echo UCX_NET_DEVICES=absent0 >"$HOME/ucx.conf"
    unset UCX_NET_DEVICES
    ucxtool 2 bench "${TINY[@]}" --tls tcp
    fails_with usage "no usable network device 'absent0'"
}

@test "the report has the settings that UCX takes from its files, as they are when a run starts" {
    printf '%s\n' '[here]' "Host name=$(hostname)" UCX_MAX_RNDV_RAILS=1 >"$HOME/ucx.conf"
    start_listener
    printf '%s\n' UCX_MAX_RNDV_RAILS=3 'no setting' >>"$HOME/ucx.conf"
    ucxtool 0 bench "$HOST" "${TINY[@]}"
    holds '[.hosts[].ucx_config.UCX_MAX_RNDV_RAILS] == ["3", "3"]'

    # Before 1.17, UCX has no conditions, and takes every section.
    printf '%s\n' '[elsewhere]' 'CPU model=none such' UCX_MAX_RNDV_RAILS=1 >"$HOME/ucx.conf"
    ucxtool 0 info
    holds '.hosts[0] | .ucx_config.UCX_MAX_RNDV_RAILS == null or (.ucx | test("^1[.]1[3-6]"))'
}

@test "a format that one end alone has chosen is made to agree" {
    UCX_UNIFIED_MODE=y start_listener
    ucxtool 0 bench "$HOST" "${TINY[@]}"
    warns 'set UCX_UNIFIED_MODE to n on every end'

    start_listener
    mkdir site
    printf '%s\n' '[site]' "Host name=$(hostname)" UCX_UNIFIED_MODE=y >site/ucx.conf
    UCX_CONFIG_DIR=$PWD/site ucxtool 0 bench "$HOST" "${TINY[@]}"
    warns 'set UCX_UNIFIED_MODE to n on every end'
    holds 'all(.warnings[]; contains("UCX_CONFIG_DIR") | not)'
}

@test "a receive segment that one end alone has raised is made to agree" {
    start_listener
    UCX_TCP_RX_SEG_SIZE=1M ucxtool 0 bench "$HOST" "${QUICK[@]}" -m stream -s 100K --tls tcp
    warns 'raised UCX_TCP_RX_SEG_SIZE from 65536 to 1048576 on the peer'
}

# bats test_tags=not:new-ucx
@test "fewer ranks than slots go to each host in turn, and a host file's faults name their line" {
    fake_hosts a1 a2 b
    printf '\xef\xbb\xbf# racks\r\na[1-2] slots = 8 # two\rb 1 // small\n' >hostfile
    ucxtool 0 "${SMALL[@]}" --ssh --hosts @hostfile --ranks 4
    [[ $(sort hosts/logins | xargs) == 'a1 a1 a2 b' ]]
    ucxtool 2 "${SMALL[@]}" --ssh --hosts @hostfile --ranks 2
    fails_with usage 'too few for 3 hosts'
    for line in 'b:ppn=2' '#include more' '-a1' 'slots=2'; do
        printf 'a1\n%s\n' "$line" >hostfile
        ucxtool 2 "${SMALL[@]}" --ssh --hosts @hostfile
        fails_with usage 'hostfile, line 2'
    done
    ucxtool 3 "${SMALL[@]}" --ssh --hosts a1:2
    fails_with peer 'slots=2'
}

# bats test_tags=not:new-ucx
@test "a dropped login is tried again, and the ranks get UCX's variables" {
    fake_hosts a b
    cat >busy-ssh <<END
#!/bin/sh
if mkdir "$PWD/dropped-\$1" 2>/dev/null; then
    echo 'kex_exchange_identification: Connection closed by remote host' >&2
    exit 255
fi
exec env -u UCX_RNDV_THRESH "$UCXTOOL_SSH" "\$@"
END
    chmod +x busy-ssh
    UCX_RNDV_THRESH=1M UCXTOOL_SSH=$PWD/busy-ssh ucxtool 0 "${SMALL[@]}" --ssh --hosts a,b
    holds '[.hosts[].ucx_config.UCX_RNDV_THRESH] == ["1M", "1M"]'
    UCX_RNDV_THRESH=1M ucxtool 0 "${SMALL[@]}" --hosts a,b --peer-env UCX_RNDV_THRESH=2M
    holds '[.hosts[].ucx_config.UCX_RNDV_THRESH] == ["2M", "2M"]'
}

@test "two rails both carry data, or the idle one is named" {
    local rail
    make_nodes 2 2
    export UCX_NET_DEVICES=rail0,rail1
    CLIENT_IN=(ip netns exec "${NODE[0]}" "${LIST_DEVICES[@]}" 'lo rail0 rail1')
    LISTENER_IN=(ip netns exec "${NODE[1]}" "${LIST_DEVICES[@]}" 'lo rail0 rail1')
    BIND=10.0.0.2 start_listener
    ucxtool 0 bench "$HOST" --tls tcp -t bw -s 1M --iters 32 -r 1 --expect-rails 2
    holds '(.results[0].transports | sort == ["tcp/rail0", "tcp/rail1"]) and (any(.warnings[]; test("idle")) | not)'
    for rail in rail0 rail1; do
        (($(ip netns exec "${NODE[0]}" cat "/sys/class/net/$rail/statistics/tx_bytes") > 12 << 20))
    done
    ucxtool 0 bench "$HOST" --tls tcp -t bw -s 1M --iters 4 -r 1 --ucx MAX_RNDV_RAILS=1
    warns 'of the chosen devices, rail[01] stayed idle'

    LISTENER_IN[-1]='lo rail1 rail0'
    [[ $("${CLIENT_IN[@]}" ls -U /sys/class/net) != "$("${LISTENER_IN[@]}" ls -U /sys/class/net)" ]]
    BIND=10.0.0.2 start_listener
    ucxtool 0 bench "$HOST" --tls tcp -t bw -s 1M --iters 4 -r 1
    holds '(["rail0", "rail1"] - [.results[0].transports[][4:]]) as $idle |
        [.warnings[] | capture("devices, (?<name>.*) stayed idle").name] == $idle'
}
