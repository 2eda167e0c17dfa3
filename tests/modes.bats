# What holds for a transfer in every mode.
load transfer

moves_every_size() { # TRANSPORT_PATTERN OPTION...
    local size mode
    for size in ${SIZES:-0 1 $((CHUNK - 1)) $CHUNK $((CHUNK + 1)) $((40 * CHUNK + 7))}; do
        rm -f file
        random_file file "$size"
        for mode in "${MODES[@]}"; do
            moves 0 "$mode" file "${@:2}"
            cmp file copy
            holds '.results | length == 1 and (.[0] | .id == "\($mode)/transfer/host-host"
                and .size_bytes == $size and .checksum == $sum
                and (.transports | length > 0 and all(test($pattern))))' --arg mode "$mode" \
                --argjson size "$size" --arg sum "$(digest_of file)" --arg pattern "$1"
        done
    done
    has_no_partial
}

@test "every mode moves 0 bytes, 1, and a chunk more or less, over shared memory" {
    serve_dir
    moves_every_size /memory --expect-transport shm
    [[ ! -s stderr ]]
}

@test "every mode moves no byte, and several chunks, over tcp" {
    serve_dir
    SIZES="0 $((3 * CHUNK + 1))" moves_every_size '^tcp/lo$' --tls tcp
}

# bats test_tags=slow,not:sanitized
@test "every mode moves 0 bytes, 1, and a chunk more or less, between two hosts" {
    two_hosts
    serve_dir
    moves_every_size '^tcp/(left|right)$'
}

@test "every mode works over IPv6, when spinning, and whatever UCX's protocol" {
    local mode
    two_hosts ipv6
    serve_dir
    random_file file 3M
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file --tls tcp --ucx RNDV_THRESH=1
        cmp file copy
        moves 0 "$mode" file --wait spin --ucx RNDV_THRESH=inf --expect-transport shm
        cmp file copy
    done
}

# bats test_tags=slow,not:sanitized,not:new-ucx
@test "every mode moves over 4 GiB" {
    (($(awk '/MemAvailable/ { print $2 }' /proc/meminfo) > 5 << 20)) || skip_even_in_ci "needs 5 GiB of memory"
    local size=$(((4 << 30) + CHUNK + 1)) sum
    echo head >file
    truncate -s $((size - 5)) file
    echo tail >>file
    sum=$(digest_of file)
    mkfifo arrived
    is_whole() {
        wait "$READER"
        [[ $(<sum) == "$sum" ]]
        holds ".results[0] | .size_bytes == $size and .checksum == \"$sum\""
    }
    read_it() {
        digest_of arrived >sum 3>&- &
        READER=$!
    }

    start_listener --region "big=$size"
    ucxtool 0 put "$HOST" big file
    read_it
    piped 0 get "$HOST" big >arrived
    is_whole
    [[ $(piped 0 get "$HOST" big --offset $((size - 5))) == tail ]]
    read_it
    piped 0 am "$HOST" echo file >arrived
    is_whole
    kill "$LISTENER"
    read_it
    start_server stream --listen </dev/null >arrived
    piped 0 stream "$HOST" <file
    server_ends 0
    is_whole
    read_it
    start_server recv -o arrived -q
    ucxtool 0 send "$HOST" file
    is_whole
    server_ends 0 ".results[0].size_bytes == $size"
}

@test "each command carries its payload in the mode that it is named for, and no other" {
    local mode
    serve_dir
    random_file file 2M
    with_fault trace
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file
        [[ $(sort -u calls) == "$mode" && $(wc -l <calls) == 5 ]]
        rm calls
    done
}

@test "a byte that changes on its way into UCX gives status 5 on both ends, and no file" {
    local mode
    serve_dir
    head -c 2M /dev/zero | tr '\0' A >file
    with_fault flip-payload
    for mode in "${MODES[@]}"; do
        moves 5 "$mode" file
        fails_with integrity "differs.*not $(digest_of file)"
        [[ $mode == am || $mode == stream || ! -e copy ]]
    done
    eventually is_idle
    has_no_partial
    [[ $(jq -r .error.kind "$LOG" | xargs) == 'integrity integrity integrity integrity' ]]
}

@test "a byte that changes on the wire gives status 5" {
    local mode name
    two_hosts
    for name in "$A" "$B"; do
        firewall "$name" 'meta l4proto tcp @th,1600,32 0x41414141 @th,1600,16 set 0x4242'
    done
    serve_dir
    head -c 2M /dev/zero | tr '\0' A >file
    for mode in "${MODES[@]}"; do
        moves 5 "$mode" file --tls tcp --no-encrypt
        fails_with integrity differs
    done
}

@test "--expect-transport holds transfers too" {
    serve_dir
    random_file file 1K
    moves 1 tag file --tls tcp --expect-transport shm
    fails_with check 'expected the transport shm'
    cmp file copy
    start_server recv -q -o copy --expect-transport rdma
    ucxtool 0 send "$HOST" file --tls sysv,cma
    [[ ! -s stderr ]]
    server_ends 1
}

@test "stdout is exactly the payload, and a report that is asked for goes to stderr" {
    local mode
    serve_dir
    random_file file 1M
    for mode in stream am; do
        UCX_LOG_LEVEL=debug UCX_FOO=1 moves 0 "$mode" file
        cmp file copy
    done
    ln file served/
    UCX_LOG_LEVEL=debug piped 0 get "$SERVED" file | cmp - file
    new_report
    "$UCXTOOL" get "$SERVED" file --json 2>"$REPORT" | cmp - file
    holds '.command == "get" and .ok'
    piped 4 get "$SERVED" missing >copy
    [[ ! -s copy ]]
    run -2 "$UCXTOOL" get "$SERVED" file --report /dev/stdout
}

@test "a row has the rate, the latency of its messages, and is the same on both ends" {
    random_file file $((10 * CHUNK))
    start_server recv -o copy >recv.json
    ucxtool 0 send "$HOST" file
    server_ends 0 '.command == "recv" and .client.command == "send" and (.hosts | length == 2)'
    cmp recv.json "$SERVER_REPORT"
    holds '.results == $other[0].results and (.results[0] | .iterations == 10 and .files == 1
        and (.bandwidth_bytes_per_s * .seconds / .size_bytes | . > 0.999 and . < 1.001)
        and (.latency_us | 0 < .min and .min <= .p50 and .p50 <= .max)
        and .latency_us.max <= .seconds * 1e6)' --slurpfile other recv.json
    holds 'def shape: [paths | map(strings) | select(index("ucx_config") | not)] | unique;
        ($old[0] | shape) - shape == []' --slurpfile old "$ROOT/tests/samples/send-schema1.json"
    serve_dir
    "$UCXTOOL" send "$SERVED" file --format csv >row.csv
    [[ $(tail -n 1 row.csv) == tag/transfer/host-host,tag,transfer,*",$(digest_of file),1,0,false,,"* ]]
}

# bats test_tags=not:new-ucx
@test "a terminal shows progress, rate and time left, and then the result" {
    own_clock
    serve_dir
    random_file file 12M
    with_fault pause
    # The pause makes the transfer a slow one, which is when progress is shown.
    (eventually test -e paused && pass_time 2 && touch go) 3>&- &
    local pause=$!
    on_terminal send "$SERVED" file
    wait "$pause"
    grep -Eq '[0-9]+%  [0-9.]+ MB of 12.6 MB, [0-9.]+ [kMG]?B/s, [0-9]+ s left' screen
    grep -Eq '12.6 MB, verified, in [0-9.]+ s at [0-9.]+ [kM]B/s, by tag over ' screen
    grep -q "^$(digest_of file)" screen
}

@test "transfers run together, and beside a measurement" {
    serve_dir
    random_file file 12M
    start_paused tag file
    local first=$CLIENT
    start_bench "$SERVED" "${ENDLESS[@]}"
    rm "$REPORT"
    ucxtool 0 put "$SERVED" other file
    holds '.warnings == []'
    touch go
    ends_with 0 "$first"
    cmp file served/copy
    cmp file served/other
}

# bats test_tags=not:new-ucx
@test "a client that starts before its recv waits for it" {
    closed_port
    trace_events
    random_file file 1K
    start_client send "$HOST" file
    await_retries "$CLIENT"
    timeout "$DEADLINE" "$UCXTOOL" recv --bind 127.0.0.1 -p "$PORT" | cmp - file
    ends_with 0 "$CLIENT"
}

# bats test_tags=not:sanitized
@test "tag, stream and am work between UCX releases" {
    [[ -n ${OTHER_UCXTOOL:-} ]] || skip "OTHER_UCXTOOL does not name a build on another UCX"
    local mode
    two_hosts
    UCXTOOL=$OTHER_UCXTOOL serve_dir
    random_file file 3M
    for mode in tag am; do
        moves 0 "$mode" file --tls tcp
        cmp file copy
    done
    UCXTOOL=$OTHER_UCXTOOL start_server stream --listen </dev/null >copy
    piped 0 stream "$HOST" --tls tcp <file
    server_ends 0
    cmp file copy
}

# bats test_tags=not:new-ucx
@test "bad arguments of transfers give status 2, and name the cause" {
    local line words
    mkdir a b
    touch a/f b/f
    while IFS= read -r line; do
        read -ra words <<<"${line%% => *}"
        run -2 timeout "$DEADLINE" "$UCXTOOL" "${words[@]}" </dev/null
        [[ $output == *"${line#* => }"* ]] || {
            echo "$line, but: $output"
            return 1
        }
    done <<'END'
send => HOST is missing
send 127.0.0.1:1 --tag -1 => 64 bits
send 127.0.0.1:1 --tag 0x10000000000000000 => 64 bits
send 127.0.0.1:1 -P 65 => from 1 to 64
send 127.0.0.1:1 a/f b/f => both be stored under the name 'f'
send 127.0.0.1:1 a b --as c => --as names a single source
send 127.0.0.1:1 a - => give it one with --as
send 127.0.0.1:1 - /dev/null --as c => one pipe or device
send 127.0.0.1:1 a --as c/ => must end in a name
send 127.0.0.1:1 a/f --manifest a/f => both a source and the manifest
recv -o x --dir a => cannot be given together
recv x => write -o x
recv 1234 => write -p 1234
stream 127.0.0.1 1234 => HOST:PORT
recv --tag 1/z => 64 bits
stream => either HOST or --listen
stream 127.0.0.1:1 --listen => either HOST or --listen
am 127.0.0.1:1 => HANDLER is missing
am 127.0.0.1:1 echo a/f --data x => cannot be given together
put 127.0.0.1:1 => NAME is missing
put 127.0.0.1:1 x a => is a directory
put 127.0.0.1:1 x a/f b/f => one argument too many
get 127.0.0.1:1 x --offset -1 => not a size
listen --read-only => needs --dir
listen --region r => NAME=1G
listen --region r=0 => cannot be empty
listen --region r=1K:tape => not a memory type
listen --region r=1K --region r=2K => given twice
listen --handler h= => NAME=COMMAND
END
}

# bats test_tags=not:new-ucx
@test "a file that cannot be had fails with status 6 before anything waits" {
    ucxtool 6 send 127.0.0.1:1 missing --timeout 10m
    fails_with system 'missing: No such file'
    ucxtool 6 put 127.0.0.1:1 x missing --timeout 10m
    ucxtool 6 get 127.0.0.1:1 x -o missing/x --timeout 10m
    ucxtool 6 recv --bind 127.0.0.1 -p 0 -o home
    fails_with system 'home: Is a directory'
    ucxtool 6 recv --bind 127.0.0.1 -p 0 --dir missing
    ucxtool 6 listen --bind 127.0.0.1 -p 0 --dir missing
    ucxtool 6 listen --bind 127.0.0.1 -p 0 --region r=1000T
    fails_with system "region 'r' needs 1000 TiB"
}
