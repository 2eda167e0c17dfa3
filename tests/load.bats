# A listener under many clients, and the limits past which it and the commands refuse.
#
#   LOAD_CLIENTS  default: 200. scripts/check-load gives 10,000, and sets LOAD_FILES too.
load transfer

# bats test_tags=slow,not:sanitized,not:new-ucx
@test "of mixed clients, 32 at a time and one in ten killed, the rest are right, and the listener stays flat" {
    local clients=${LOAD_CLIENTS:-200}
    own_shared_memory
    serve_dir -q --region r=128M --handler 'upper=tr a-f A-F'
    REPORT=outcome
    "${CLIENT_IN[@]}" "$PYTHON" "$ROOT/tests/tools/load.py" "$UCXTOOL" "$HOST" "$LISTENER" "$clients" >"$REPORT"
    cat "$REPORT"
    holds ".failed == [] and .right + .killed == $clients and .killed > $clients / 30"
    holds '[.listener[].descriptors] | unique | length == 1'
    # A sanitizer holds freed memory back.
    is_sanitized || holds '.listener | .[-1].kib <= .[1].kib + 64'

    ucxtool 0 info
    kill "$LISTENER"
    ends_with 0 "$LISTENER"
    eventually has_no_strays || { strays; false; }
    find own -name '.ucxtool-*' | tee left
    find served -maxdepth 1 -name '.ucxtool-*' -empty | tee -a left
    [[ ! -s left ]]
}

# bats test_tags=not:new-ucx
@test "600 silent connections lock a client out of neither listen nor recv" {
    start_listener
    background "$PYTHON" "$ROOT/tests/tools/peer.py" crowd "$PORT" >said
    eventually grep -q 600 said
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -s 8

    start_server recv -q -o copy
    rm said
    background "$PYTHON" "$ROOT/tests/tools/peer.py" crowd "$PORT" >said
    eventually grep -q 600 said
    ucxtool 0 send "$HOST" said
    server_ends 0
}

# Both ends get 1 GiB of address space and 10 s of processor time.
under_caps() {
    local caps=(prlimit --cpu=10 --as=$((1 << 30)))
    ! is_sanitized || caps=(prlimit --cpu=10)
    CLIENT_IN=("${caps[@]}")
    LISTENER_IN=("${caps[@]}")
}

# bats test_tags=not:new-ucx
@test "an option past its limit is refused, and the limit is named" {
    local row
    under_caps
    for row in 'bench -s 65G:64 GiB' 'bench -w 65537:65536' 'bench -P 257:256' 'bench -r 1001:1000' \
        'send 127.0.0.1 -P 65:64' 'listen --bind 127.0.0.1 --max-clients 4097:4096' 'coll --ranks 1025:1024' \
        'mesh --ranks 257:256'; do
        # shellcheck disable=SC2086 # A command is words.
        run -2 "${CLIENT_IN[@]}" "$UCXTOOL" ${row%:*}
        [[ $output == *"${row#*:}"* ]]
    done
}

# bats test_tags=not:new-ucx
@test "a listener refuses what is past a limit, whoever asks, and goes on" {
    local act
    under_caps
    serve_dir
    for act in huge-frame:4194304 huge-message:68719476736 huge-window:262144 too-many-runners:256 \
        too-many-files:20000000; do
        run -0 timeout "$DEADLINE" "$PYTHON" "$ROOT/tests/tools/peer.py" "${act%:*}" "$PORT"
        echo "$act: $output"
        [[ $output == *limit*"${act#*:}"* ]]
    done
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -s 8
}

@test "at the limits, the widest window works, and a size that no memory holds is refused" {
    under_caps
    start_listener
    ucxtool 0 bench "$HOST" -m tag,put -t bw -s 8 -w 65536 -n 100000 -r 1
    ! is_sanitized || return 0
    ucxtool 6 bench "$HOST" -s 64G
    fails_with system 'memory|allocate'
}

# bats test_tags=slow,not:system,not:sanitized,not:new-ucx
@test "a send of more than 20,000,000 files is refused before it connects" {
    [[ -n ${LOAD_FILES:-} ]] || skip "takes a minute; scripts/check-load runs it"
    mkdir many names
    (cd many && touch {1..10000})
    for name in {1..2000}; do ln -s ../many "names/$name"; done
    closed_port
    CLIENT_IN=(prlimit --as=$((1 << 30)))
    ucxtool 2 send "$HOST" names/*
    fails_with usage 'up to 20000000 files'
}
