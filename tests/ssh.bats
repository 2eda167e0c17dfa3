# --ssh, through a real sshd.
# bats file_tags=fabric
load transfer
load group

@test "bench and info need no listener, key or home, and leave no process" {
    start_sshd
    unset UCXTOOL_KEY UCX_NET_DEVICES
    printf '%s\n' 'echo welcome; printf "\001no newline"' >"$HOME/.bashrc"
    ucxtool 0 bench --ssh 127.0.0.1 "${QUICK[@]}" -m all -s 8,1M --tls tcp
    holds 'all(.results[]; .transports == ["tcp/lo"])'
    ucxtool 0 info --ssh "$(id -un)@127.0.0.1"
    holds '(.hosts | length == 2) and (.paths | length > 0)'
    [[ ! -e $HOME/.config ]]
    eventually has_no_sessions
}

# bats test_tags=not:new-ucx
@test "paths with spaces and quotes arrive as they are" {
    local odd=$'it\'s "a" $HOME `b` \\ ;*\nend'
    start_sshd
    mkdir "$HOME/$odd" "bin $odd" tree
    cp "$UCXTOOL" "bin $odd/ucxtool"
    random_file "tree/$odd" 1500K
    ucxtool 0 send --ssh 127.0.0.1 tree -P 2
    cmp "tree/$odd" "$HOME/tree/$odd"
    ucxtool 0 put --ssh 127.0.0.1 "$odd" "tree/$odd" --peer-dir "$odd" --peer-program "$PWD/bin $odd/ucxtool"
    cmp "tree/$odd" "$HOME/$odd/$odd"
    UCXTOOL="$PWD/bin $odd/ucxtool" ucxtool 0 get --ssh 127.0.0.1 "$odd" -o back --peer-dir "$HOME/$odd"
    cmp "tree/$odd" back
    # shellcheck disable=SC2088
    echo piped | ucxtool 0 send --ssh 127.0.0.1 --as note --peer-dir '~/tree'
    [[ $(<"$HOME/tree/note") == piped ]]
    ucxtool 4 get --ssh 127.0.0.1 ../back -o stolen
    eventually has_no_sessions
}

# bats test_tags=not:new-ucx
@test "a client whose own file was deleted starts the ucxtool on the other host's PATH" {
    local fd
    mkdir -p hosts/far bin
    cp "$UCXTOOL" bin/ucxtool
    cp "$UCXTOOL" deleted
    exec {fd}<deleted
    rm deleted
    CLIENT_IN=(env "PATH=$PWD/bin:$PATH" "HOSTS_ROOT=$PWD/hosts" "UCXTOOL_SSH=$ROOT/tests/tools/fake-ssh")
    UCXTOOL=/proc/self/fd/$fd ucxtool 0 info --ssh far
    holds '.hosts | length == 2'
}

# bats test_tags=not:new-ucx
@test "each way in which ssh can fail is named" {
    start_sshd
    ucxtool 3 bench --ssh 127.0.0.1 --peer-program /no/such
    fails_with peer 'status 127.*--peer-program.*/no/such'
    ucxtool 6 get --ssh 127.0.0.1 name -o out --peer-dir nosuch
    fails_with system 'cannot open the directory .*nosuch'
    kill "$SSHD"
    wait "$SSHD" || true
    ucxtool 3 bench --ssh 127.0.0.1
    fails_with peer 'status 255.*Connection refused'
    UCXTOOL_SSH='sh -c "exec sleep 600"' ucxtool 3 bench --ssh 127.0.0.1 --timeout 0.3
    fails_with peer 'timed out'
    ucxtool 2 bench --ssh -- -oProxyCommand=x
    run -2 "$UCXTOOL" bench --ssh
    run -2 "$UCXTOOL" am --ssh 127.0.0.1 echo
    run -2 "$UCXTOOL" get 127.0.0.1 name --peer-dir x
}

@test "a client that is killed or interrupted leaves nothing on the other host" {
    local signal remote
    start_sshd
    for signal in KILL TERM; do
        start_bench --ssh 127.0.0.1 "${ENDLESS[@]}"
        remote=$(descendants "$SSHD" && descendants "$CLIENT")
        kill "-$signal" "$CLIENT"
        # shellcheck disable=SC2086
        eventually are_gone "$CLIENT" $remote
        rm "$REPORT"
    done
}

@test "between two hosts, UCX takes the interfaces that ssh does" {
    two_hosts
    start_sshd "$BIND"
    ucxtool 0 bench --ssh "$BIND" "${QUICK[@]}" -s 8 --tls tcp
    holds '[.hosts[].ucx_config.UCX_NET_DEVICES] == ["left", "right"]'
}

# bats test_tags=not:new-ucx
@test "--hosts starts 1, 2, 3, 4 and 7 ranks, from a list or a file" {
    local ranks
    steady_times
    start_sshd
    for ranks in 1 2 3 4 7 14; do
        ucxtool 0 coll --ssh --hosts 127.0.0.1 --ranks "$ranks" "${BRIEF[@]}" -s 1K
        holds ".results[0].ranks == $ranks"
    done
    printf '\xef\xbb\xbf# nodes\r\n127.0.0.1 slots=2\r\n\r\n127.0.0.[1-1] # the last\r\n' >hosts
    ucxtool 0 mesh --ssh --hosts @hosts -t bw
    holds '.results | length == 6'
    ucxtool 2 coll --ssh --hosts 127.0.0.1,127.0.0.1 --ranks 3
    ucxtool 2 coll --ssh --hosts @nosuch
    eventually has_no_sessions
}

# bats test_tags=not:new-ucx
@test "a host that ssh cannot reach ends coll, and is a suspect of mesh" {
    steady_times
    start_sshd
    ucxtool 3 coll --ssh --hosts 127.0.0.1,127.0.0.2,127.0.0.1
    fails_with peer 'rank 1 .127.0.0.2. is missing.*Connection refused'
    ucxtool 1 mesh --ssh --hosts 127.0.0.1,127.0.0.2,127.0.0.1 -t bw
    holds '[.suspects[] | .rank, .hostname] == [1, "127.0.0.2"] and (.results | length == 2)'
    eventually has_no_sessions
}

# bats test_tags=not:new-ucx
@test "--peer-env sets variables at the other end as they are given" {
    local odd=$' it\'s "a" $HOME `b` \\ ;*!\n\n\xff %s\n.'
    start_sshd
    printf '#!/bin/sh\nprintf "%%s|%%s" "$HSA_ODD" "$OWN" >%s/seen\nexec %s "$@"\n' "$PWD" "$UCXTOOL" >peer
    chmod +x peer
    OWN=here ucxtool 0 info --ssh 127.0.0.1 --peer-program "$PWD/peer" --peer-env "HSA_ODD=$odd" --peer-env OWN
    [[ $(<seen) == "$odd|here" ]]
    run -2 "$UCXTOOL" info --ssh 127.0.0.1 --peer-env NO_SUCH_VARIABLE
    [[ $output == *'NO_SUCH_VARIABLE is not set here'* ]]
    run -2 "$UCXTOOL" info --ssh 127.0.0.1 --peer-env '-i'
    [[ $output == *'is not NAME or NAME=VALUE'* ]]
    run -2 "$UCXTOOL" info --ssh 127.0.0.1 --peer-env "A=$(printf '%09000d' 0)"
    [[ $output == *'longer than 8192 bytes'* ]]
}

# The peer's program notes every command line of this machine, while all its ancestors still run.
# bats test_tags=not:new-ucx
@test "--peer-env finds the program, and no value or key is on a command line, whatever the login shell" {
    local shell shells=(sh bash) secret=hidden-$BASHPID options
    ! command -v tcsh >/dev/null || shells+=(tcsh)
    mkdir bin a b
    echo "$secret" >secret
    echo data >file
    cat >bin/far-ucxtool <<END
#!/bin/sh
echo "\$TYPED \$NAMED" >>$PWD/seen
cat /proc/[0-9]*/cmdline >>$PWD/lines 2>/dev/null
exec $UCXTOOL "\$@"
END
    printf '#!/bin/sh\ncd "%s/$1" && env -i HOME="$PWD" PATH=/usr/bin:/bin "$LOGIN_SHELL" -c "$2"\n' "$PWD" >login
    chmod +x bin/far-ucxtool login
    options=(--peer-program far-ucxtool --peer-env "PATH=$PWD/bin:$PATH" --peer-env NAMED --peer-env UCX_NET_DEVICES)
    export UCXTOOL_SSH=$PWD/login NAMED=$secret-named UCXTOOL_KEY=$secret-key
    for shell in "${shells[@]}"; do
        export LOGIN_SHELL=$shell
        # Under timeout(1), that program's own command line would have the value.
        "$UCXTOOL" info --ssh a "${options[@]}" "--peer-env=TYPED=$secret" >/dev/null
        "$UCXTOOL" sync file a,b: "${options[@]}" --peer-env "TYPED=$secret" >/dev/null
        "$UCXTOOL" coll --ssh --hosts a,b -s 8 "${BRIEF[@]}" "${options[@]}" --peer-env "TYPED=$secret" >/dev/null
    done
    has_lines $((5 * ${#shells[@]})) seen
    [[ $(sort -u seen) == "$secret $secret-named" ]]
    grep -aq TYPED lines
    run -1 grep -acFf secret lines
}

# bats test_tags=alone
@test "the window of a transfer grows with the round trip, through ssh too" {
    local far=ucxtool-test-$BASHPID-far near=ucxtool-test-$BASHPID-near
    needs_namespaces
    [[ -w /dev/net/tun ]] || skip "needs /dev/net/tun"
    ip netns add "$near"
    ip netns add "$far"
    NAMESPACES=("$near" "$far")
    background ip netns exec "$near" "$BUILD/tests/delay-link" 10 near0 far0
    eventually ip -n "$near" link set far0 netns "$far"
    ip -n "$near" address add 10.9.0.1/24 dev near0
    ip -n "$far" address add 10.9.0.2/24 dev far0
    ip -n "$near" link set near0 mtu 65000 up
    ip -n "$far" link set far0 mtu 65000 up
    unset UCX_NET_DEVICES
    LISTENER_IN=(ip netns exec "$far") CLIENT_IN=(ip netns exec "$near")
    start_sshd 10.9.0.2
    random_file file 140M
    ucxtool 0 send --ssh 10.9.0.2 file --tls tcp --no-sync
    holds '.results[0].window | . >= 155 and . <= 256'
    cmp file "$HOME/file"
}
