# The encryption of transfers. tests/encryption.bats is for the control connection.
load sync
load group

is_encrypted() { # [CIPHER_PATTERN]
    holds "all(.results[]; .encrypted and (.cipher | test(\"${1:-.}\")) and .unencrypted_reason == null)"
}

is_open_because() { # REASON
    holds "all(.results[]; .encrypted == false and .cipher == null and .unencrypted_reason == \"$1\")"
}

@test "every mode carries encrypted data whole" {
    local mode tls
    random_file file $((3 * CHUNK + 1))
    serve_dir
    for tls in shm tcp; do
        for mode in "${MODES[@]}"; do
            moves 0 "$mode" file --encrypt --tls "$tls"
            cmp file copy
            is_encrypted
        done
    done
}

@test "encrypted data is reported with its checksum, in every mode and however it is sent" {
    local mode options expected
    random_file file $((3 * CHUNK + 1))
    expected="xxh128:$(xxhsum -H2 <file | cut -d ' ' -f 1)"
    serve_dir
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file --encrypt
        holds ".results[0] | (.checksum // .directions[0].checksum) == \"$expected\""
    done
    for options in --resume '-P 2' '--manifest sums'; do
        # shellcheck disable=SC2086 # an option and its value
        ucxtool 0 send "$SERVED" file --encrypt $options
        holds ".results[0].checksum == \"$expected\""
    done
}

# capture FILE COMMAND...: all that crosses the client's link to the other host meanwhile.
capture() {
    local capturer
    background "${CLIENT_IN[@]}" "$PYTHON" "$ROOT/tests/tools/capture.py" "$1" left
    capturer=$PID
    eventually test -e "$1"
    "${@:2}"
    kill -TERM "$capturer"
    ends_with 0 "$capturer"
}

@test "by default no data and no name crosses in the clear, in any mode, although both do with --no-encrypt" {
    local mode
    two_hosts
    mkdir tree
    seq -f 'the secret text %g' 50000 | tee tree/secret-name >file
    serve_dir
    capture plain ucxtool 0 send "$SERVED" tree --no-encrypt
    is_open_because no-encrypt
    grep -aq 'the secret text' plain
    grep -aq secret-name plain
    for mode in "${MODES[@]}"; do
        capture "wire-$mode" moves 0 "$mode" file
        is_encrypted
        cmp file copy
        (($(stat -c %s "wire-$mode") > $(stat -c %s file)))
    done
    rm -r served/tree
    capture wire-tree ucxtool 0 send "$SERVED" tree -vc
    mkdir back
    capture wire-pull ucxtool 0 get "$SERVED" tree --dir back
    run -1 grep -al -e secret -e "$(printf secret | od -An -tx1 | tr -d ' ')" wire-*
}

# bats test_tags=fabric,not:new-ucx
@test "a default send and sync of /usr/include between two hosts arrive whole, and nothing can be read" {
    local wire size
    two_hosts
    serve_dir
    capture wire-send ucxtool 0 send "$SERVED" /usr/include
    is_encrypted
    diff -r --no-dereference /usr/include served/include
    PORT=22 start_sshd "$BIND"
    capture wire-sync ucxtool 0 sync /usr/include "$BIND:"
    is_encrypted
    diff -r --no-dereference /usr/include "$HOME/include"
    size=$(jq '.results[0].sent_bytes' "$REPORT")
    # Shorter words would occur in so many random bytes by chance.
    find /usr/include -name '??????????*' -printf '%f\n' >words
    printf '%s\n' '#include <' 'Copyright (C)' >>words
    for wire in wire-send wire-sync; do
        (($(stat -c %s "$wire") > size))
        LC_ALL=C run -1 grep -acFf words "$wire"
    done
}

@test "shared memory and loopback need no cipher, and the report says so" {
    local tls
    echo data >file
    serve_dir
    for tls in shm tcp; do
        ucxtool 0 send "$SERVED" file --tls "$tls" --expect-transport "$tls"
        is_open_because local
    done
    run -0 "$UCXTOOL" report "$REPORT" --format text
    [[ $output == *'over tcp/lo, not encrypted (local)'* ]]
    ucxtool 0 send "$SERVED" file --encrypt
    run -0 "$UCXTOOL" report "$REPORT" --format text
    [[ $output == *', encrypted (aes-128-'* ]]
    ucxtool 0 sync file copy
    is_open_because local
}

@test "only the path of the data shows that it stays on the machine" {
    echo data >file
    two_hosts
    # A host's own address is as good as loopback.
    CLIENT_IN=("${LISTENER_IN[@]}")
    serve_dir
    ucxtool 0 send "$SERVED" file --tls tcp
    is_open_because local
    # The control connection is on loopback, and UCX may use a device that leads elsewhere.
    BIND=127.0.0.1 serve_dir
    ucxtool 1 send "$SERVED" file --device right --peer-device right
    fails_with check 'sent by lo instead of right'
    is_encrypted
    UCX_NET_DEVICES=all ucxtool 0 send "$SERVED" file
    is_encrypted
    # The control connection is a tunnel, and the other end is in another namespace of this kernel.
    make_hosts far
    on_host_use far ip netns exec "$A"
    ucxtool 0 sync file far: --device right --peer-device left
    is_encrypted
    ucxtool 0 sync file far:other --tls shm --wait spin
    is_open_because local
}

@test "each link of a chain is decided by itself" {
    local hosts=()
    two_hosts
    seq -f 'the secret text %g' 50000 >file
    mkdir first second
    serve_dir
    hosts[2]=$BIND:$PORT
    LISTENER_IN=("${CLIENT_IN[@]}") BIND=192.0.2.1
    start_listener --dir first
    hosts[0]=$BIND:$PORT
    start_listener --dir second --require-encryption
    hosts[1]=$BIND:$PORT
    printf '%s\n' "${hosts[@]}" >hosts
    capture wire ucxtool 0 send --hosts @hosts file --tls tcp
    holds '[.results[].unencrypted_reason] == ["local", null, null]'
    cmp file served/file
    (($(stat -c %s wire) > $(stat -c %s file)))
    run -1 grep -ac secret wire
}

# bats test_tags=not:sanitized
@test "the ends take the faster cipher that both have" {
    local preload=(env "LD_PRELOAD=$PWD/cipher-fault.so") row
    cc -shared -fPIC -D_GNU_SOURCE -o cipher-fault.so "$ROOT/tests/tools/cipher-fault.c" -ldl -lcrypto
    random_file file $((2 * CHUNK + 21))
    # A row has the client's fault, the listener's, and the cipher that they must take.
    for row in NONE=:LACKS=ocb:gcm LACKS=ocb:SLOWS=gcm:gcm NONE=:SLOWS=ocb:gcm SLOWS=gcm:NONE=:ocb; do
        IFS=: read -ra row <<<"$row"
        CLIENT_IN=("${preload[@]}" "CIPHER_${row[0]}") LISTENER_IN=("${preload[@]}" "CIPHER_${row[1]}")
        serve_dir
        moves 0 tag file --encrypt
        is_encrypted "${row[2]}"
        cmp file copy
    done
    CLIENT_IN=(env LIBGCRYPT_FORCE_FIPS_MODE=1)
    moves 0 tag file --encrypt
    is_encrypted gcm
    make_hosts far
    on_host_use far env CIPHER_LACKS=gcm
    CLIENT_IN=("${preload[@]}" CIPHER_LACKS=ocb)
    ucxtool 4 sync file far: --encrypt
    fails_with refused 'no cipher in common'
    [[ ! -e far/file ]]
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

@test "an end that requires it gets it even on loopback, and turns others away" {
    echo data >file
    serve_dir --require-encryption
    ucxtool 4 send "$SERVED" file --no-encrypt
    fails_with refused 'only encrypted transfers; leave out --no-encrypt'
    ucxtool 4 send "$SERVED" file --expect-direct
    ucxtool 0 send "$SERVED" file
    is_encrypted
    ucxtool 0 bench "$SERVED" "${QUICK[@]}" -s 8
    start_server recv --encrypt -o copy
    ucxtool 4 send "$HOST" file --no-encrypt
    ucxtool 0 send "$HOST" file
    is_encrypted
    server_ends 0
    cmp file copy
}

@test "either end can ask for clear text, unless the other insists" {
    local mode
    echo data >file
    serve_dir
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file --no-encrypt
        is_open_because no-encrypt
    done
    ucxtool 1 send "$SERVED" file --expect-direct
    is_open_because expect-direct
    start_server recv --no-encrypt -o copy
    ucxtool 0 send "$HOST" file
    is_open_because no-encrypt
    warns 'not encrypted, as the peer has asked'
    server_ends 0
    start_server recv --no-encrypt -o copy
    ucxtool 0 send "$HOST" file --encrypt
    is_encrypted
    server_ends 0
}

@test "without a key the data is open, and a warning says so" {
    echo data >file
    serve_dir --no-auth
    ucxtool 0 send "$SERVED" file --no-auth
    is_open_because no-auth
    warns 'not encrypted, because --no-auth'
    ucxtool 4 send "$SERVED" file --encrypt --no-auth
    fails_with refused 'leave out --no-auth'
    run -2 "$UCXTOOL" listen --bind 127.0.0.1 --require-encryption --no-auth
}
