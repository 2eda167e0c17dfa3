# Ends that differ in user, namespace, settings or UCX release.
# bats file_tags=not:sanitized
load transfer

works_over_tcp_because() {
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -m all -s 8,1M --expect-transport tcp
    warns "shared memory is not used, because .*$1"
    ucxtool 3 bench "$HOST" --tls shm --timeout 10m
    fails_with peer "$1"
}

@test "different users work over tcp, and are told why" {
    ((EUID == 0)) || skip "needs root, to run as another user"
    # The capability lets that user read a build in root's home.
    CLIENT_IN=(setpriv --reuid 65534 --regid 65534 --clear-groups
        --inh-caps +dac_read_search --ambient-caps +dac_read_search)
    start_listener
    works_over_tcp_because 'different users .uid 65534 and 0'
}

@test "different IPC namespaces work over tcp, and are told why" {
    needs_namespaces
    LISTENER_IN=(unshare --ipc)
    start_listener
    works_over_tcp_because 'IPC namespaces'
}

@test "different PID namespaces work over tcp, and are told why" {
    needs_namespaces
    LISTENER_IN=(unshare --pid --mount-proc --kill-child)
    start_listener
    works_over_tcp_because 'PID namespaces'
}

@test "segment and queue sizes that differ are made to agree" {
    UCX_MM_FIFO_SIZE=512 start_listener
    UCX_MM_SEG_SIZE=16K ucxtool 0 bench "$HOST" --time 10ms -r 1 -m stream -s 8,1M
    warns 'UCX_SYSV_FIFO_SIZE .* to 512 on this end'
    warns 'UCX_SYSV_SEG_SIZE .* to 16384 on the peer'
    UCX_TCP_TX_SEG_SIZE=256K ucxtool 0 bench "$HOST" "${QUICK[@]}" -m all -s 1M --tls tcp
    holds 'all(.hosts[]; .ucx_config.UCX_TCP_RX_SEG_SIZE == "262144")'
}

@test "ends with no transport in common are told what each has" {
    UCX_TLS=tcp start_listener
    UCX_TLS=posix ucxtool 3 bench "$HOST" --timeout 10m
    fails_with peer 'posix on lo for this end, tcp on lo for the peer'
}

@test "after a crash, the settings in which the ends differ are named" {
    ulimit -c 0
    UCX_RNDV_THRESH=1K start_listener
    with_fault abort
    ucxtool 6 bench "$HOST" -t bw -s 8
    fails_with system 'the ends differ in UCX_RNDV_THRESH'
}

@test "a build that runs on a later UCX reports only the sections of a ucx.conf that apply" {
    [[ -n ${OTHER_UCXTOOL:-} ]] || skip "OTHER_UCXTOOL does not name a build on another UCX"
    local builds library
    mapfile -t builds < <(for each in "$UCXTOOL" "$OTHER_UCXTOOL"; do
        echo "$("$each" --version | grep -oP 'UCX \K[0-9.]+') $each"
    done | sort -V | cut -d ' ' -f 2-)
    library=$(ldd "${builds[1]}" | grep -oP '=> \K.*(?=/libucp)')
    printf '%s\n' '[elsewhere]' 'CPU model=none such' UCX_TLS=rc UCX_TCP_TX_SEG_SIZE=1M \
        '[here]' "Host name=$(hostname)" UCX_UNIFIED_MODE=yes '[all]' UCX_TCP_RX_SEG_SIZE=1M >ucx.conf
    LD_LIBRARY_PATH=$library UCXTOOL=${builds[0]} ucxtool 0 info
    has_settings '{"UCX_NET_DEVICES": "lo", "UCX_UNIFIED_MODE": "yes", "UCX_TCP_RX_SEG_SIZE": "1M"}'
}

@test "different UCX releases work, or fail with both versions named" {
    [[ -n ${OTHER_UCXTOOL:-} ]] || skip "OTHER_UCXTOOL does not name a build on another UCX"
    local tls mode
    two_hosts
    UCXTOOL=$OTHER_UCXTOOL start_listener
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -m tag,stream,am -s 8,1M --expect-transport shm
    holds '.hosts[0].ucx != .hosts[1].ucx'
    for tls in shm tcp; do
        for mode in tag stream am put get atomic; do
            new_report
            run "${CLIENT_IN[@]}" timeout "$DEADLINE" "$UCXTOOL" bench "$HOST" "${QUICK[@]}" -m "$mode" \
                -s 8,1M --tls "$tls" --timeout 10m --report "$REPORT.new"
            mv "$REPORT.new" "$REPORT"
            holds '.ok or ([.hosts[].ucx] as $versions | .error.message
                | contains("UCX versions, \($versions[0]) on this end and \($versions[1]) on the peer"))'
        done
    done
}

# bats test_tags=not:sanitized
@test "between different UCX releases a transfer is right, or fails with both versions named" {
    [[ -n ${OTHER_UCXTOOL:-} ]] || skip "OTHER_UCXTOOL does not name a build on another UCX"
    local command
    two_hosts
    random_file file 3M
    UCXTOOL=$OTHER_UCXTOOL serve_dir
    cp file served/
    for command in 'send file --as copy' 'put copy file' 'get file -o served/copy'; do
        rm -f served/copy
        new_report
        # shellcheck disable=SC2086 # A command is words.
        "${CLIENT_IN[@]}" timeout "$DEADLINE" "$UCXTOOL" ${command%% *} "$HOST" ${command#* } --tls tcp >"$REPORT" ||
            holds '.error.message | contains("different UCX versions")'
        if holds .ok >/dev/null; then cmp file served/copy; else [[ ! -e served/copy ]]; fi
    done
}
