# --encrypt. tests/encryption.bats is for the control connection.
load sync

@test "every mode carries encrypted data whole" {
    local mode tls
    random_file file $((3 * CHUNK + 1))
    serve_dir --require-encryption
    for tls in shm tcp; do
        for mode in "${MODES[@]}"; do
            moves 0 "$mode" file --encrypt --tls "$tls"
            cmp file copy
            holds '.results[0].encrypted'
        done
    done
}

# capture FILE COMMAND...: all that crosses the namespace's loopback interface meanwhile.
capture() {
    local capturer
    background "${CLIENT_IN[@]}" "$PYTHON" "$ROOT/tests/tools/capture.py" "$1"
    capturer=$PID
    eventually test -e "$1"
    "${@:2}"
    kill -TERM "$capturer"
    ends_with 0 "$capturer"
}

@test "no data and no name crosses in the clear, although both do without it" {
    local mode
    two_hosts
    export UCX_NET_DEVICES=lo
    LISTENER_IN=("${CLIENT_IN[@]}") BIND=127.0.0.1
    mkdir tree
    seq -f 'the secret text %g' 50000 | tee tree/secret-name >file
    serve_dir
    capture plain ucxtool 0 send "$SERVED" tree --tls tcp
    grep -aq 'the secret text' plain
    grep -aq secret-name plain
    for mode in "${MODES[@]}"; do
        capture "wire-$mode" moves 0 "$mode" file --encrypt --tls tcp
        (($(stat -c %s "wire-$mode") > $(stat -c %s file)))
    done
    rm -r served/tree
    capture wire-tree ucxtool 0 send "$SERVED" tree --tls tcp --encrypt -vc
    make_hosts n1 n2
    capture wire-chain ucxtool 0 sync -v tree 'n[1-2]:' --tls tcp
    (($(stat -c %s wire-chain) > 2 * $(stat -c %s file)))
    run -1 grep -al -e secret -e "$(printf secret | od -An -tx1 | tr -d ' ')" wire-*
}

@test "data that is altered, replayed, reordered or cut lands nothing" {
    local fault
    random_file file $((4 * CHUNK))
    serve_dir
    for fault in flip-payload replay-chunk swap-chunks cut-chunk; do
        CLIENT_IN=()
        with_fault "$fault"
        ucxtool 5 send "$SERVED" file --encrypt --tls tcp
        fails_with integrity 'encrypted chunk [0-9]+ was altered, or is out of its place'
        eventually is_idle
        [[ -z $(ls -A served) ]]
    done
}

@test "an end that requires it turns others away, and it needs a key" {
    echo data >file
    serve_dir --require-encryption
    ucxtool 4 send "$SERVED" file
    fails_with refused 'give --encrypt'
    ucxtool 0 bench "$SERVED" "${QUICK[@]}" -s 8
    start_server recv --encrypt -o copy
    ucxtool 4 send "$HOST" file
    ucxtool 0 send "$HOST" file --encrypt
    server_ends 0
    cmp file copy
    serve_dir --no-auth
    ucxtool 4 send "$SERVED" file --encrypt --no-auth
    fails_with refused 'leave out --no-auth'
    run -2 "$UCXTOOL" listen --bind 127.0.0.1 --require-encryption --no-auth
}
