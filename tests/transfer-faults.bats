# Transfers whose peer, link, disk, source or reader fails, or only seems to.
load transfer

@test "a sender that is killed mid-file leaves the receiver status 3, and the old file" {
    random_file file 12M
    echo old >copy
    start_server recv -q -o copy
    SERVED=$HOST LISTENER=$SERVER start_paused tag file
    kill -KILL "$CLIENT"
    server_ends 3
    [[ $(<copy) == old ]]
}

@test "a killed peer ends every mode with status 3, without waiting for the timeout" {
    local tls mode
    random_file file 12M
    serve_dir
    for tls in shm tcp; do
        for mode in "${MODES[@]}"; do
            rm -f copy
            start_paused "$mode" file --tls "$tls" --timeout 10m
            kill -KILL "$PEER"
            ends_with 3 "$CLIENT"
            fails_with peer 'lost the connection'
            [[ ! -e served/copy && ($mode != get || ! -e copy) ]]
        done
    done
}

@test "a stopped peer, and a stopped process that moves the data, end both sides" {
    random_file file 40M
    own_clock
    serve_dir
    start_paused stream file --timeout 10
    kill -STOP "$PEER" "$(runners_of "$PEER")"
    touch go
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'silent for 10.0 s'
    kill -CONT "$PEER"
    server_ends 3

    start_paused tag file --timeout 10 -P 1
    kill -STOP "$(runners_of "$PEER")"
    touch go
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'no progress'

    mkfifo idle
    exec 5<>idle
    start_server recv -q
    start_client send "$HOST" --timeout 10 <idle
    echo started >&5
    eventually has_event move "$CLIENT"
    kill -STOP "$(runners_of "$CLIENT")"
    in_a_hurry ends_with 3 "$CLIENT"
    server_ends 3
}

@test "SIGINT ends the client by that signal, and the peer with status 3" {
    random_file file 12M
    serve_dir
    CLIENT_IN=(env --default-signal=INT)
    start_paused get file
    kill -INT "$CLIENT"
    ends_with 130 "$CLIENT"
    [[ ! -e copy ]]
    has_no_partial
    start_paused stream file
    kill -TERM "$SERVER"
    server_ends 143 '.error.kind == "interrupted"'
    ends_with 3 "$CLIENT"
    fails_with peer SIGTERM
}

@test "a cut link ends both sides with status 3" {
    two_hosts
    own_clock
    random_file file 40M
    start_server recv -q -o copy --timeout 1h
    SERVED=$HOST LISTENER=$SERVER start_paused tag file --timeout 10
    firewall "$A" drop
    firewall "$B" drop
    touch go
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'timed out'
    in_a_hurry server_ends 3
    [[ ! -e copy ]]
}

@test "a cut of UCX's connection alone is a stall, though the other way is idle or stuck" {
    two_hosts
    own_clock
    mkfifo input stuck
    exec 5<>input 6<>stuck
    start_server stream --listen </dev/zero >got
    start_client stream "$HOST" --timeout 10 <input >stuck
    echo one >&5
    eventually test -s got
    firewall "$B" "tcp dport != $PORT drop"
    in_a_hurry ends_with 3 "$CLIENT"
    fails_with peer 'no progress'
    server_ends 3
}

@test "a pipe may be idle, and a reader or a disk stall, for longer than the timeout" {
    own_clock
    random_file file 30M
    mkfifo input output
    exec 5<>output
    start_server recv --timeout 10 >output
    start_client send "$HOST" --timeout 10 <>input
    head -c 1M file >input
    head -c 1M <&5 >copy
    pass_time 12
    background sh -c 'tail -c 29M file >input'
    head -c 1M <&5 >>copy
    pass_time 12
    head -c 28M <&5 >>copy
    cmp file copy
    kill "$CLIENT"
    ends_with 143 "$CLIENT"

    FAULT=pause-sync serve_dir --timeout 10
    start_client send "$SERVED" file --timeout 10
    eventually test -e paused
    pass_time 12
    touch go
    ends_with 0 "$CLIENT"
}

peak_kib() {
    awk '/VmHWM/ { print $2 }' "/proc/$1/status"
}

@test "a reader that stalls holds the sender back, and memory stays put" {
    local runner before
    mkfifo stuck
    exec 5<>stuck
    start_server recv >stuck
    start_client send "$HOST" </dev/zero
    head -c 50M <&5 >/dev/null
    runner=$(runners_of "$SERVER")
    before=$(peak_kib "$runner")
    # Reads this small are far slower than the sender.
    dd bs=512 count=200K iflag=fullblock status=none <&5 >/dev/null
    (($(peak_kib "$runner") - before < 4096))
    (($(awk '/^rchar/ { print $2 }' "/proc/$(runners_of "$CLIENT")/io") < 180 << 20))
}

@test "a closed pipe ends both sides with status 6" {
    mkfifo short
    background sh -c 'head -c 1 <short >/dev/null'
    start_server recv >short
    ucxtool 6 send "$HOST" </dev/zero
    holds '.error | .side == "peer" and (.message | test("stdout: Broken pipe"))'
    server_ends 6 '.error.side == "local"'
    start_listener --region r=30M
    piped 6 get "$HOST" r > >(head -c 1 >/dev/null)
    fails_with system 'Broken pipe'
    piped 6 am "$HOST" echo --data x >&-
}

@test "a full disk ends both sides with status 6, and leaves the old file and no other" {
    needs_namespaces
    random_file file 12M
    mkdir served
    LISTENER_IN=(unshare --mount sh -c
        'mount -t tmpfs -o size=4m none served && echo old >served/file && exec "$@"' sh)
    serve_dir
    ucxtool 6 send "$SERVED" file
    holds '.error | .side == "peer" and (.message | test("write file: No space left"))'
    ucxtool 6 put "$SERVED" file file
    eventually is_idle
    [[ $(piped 0 get "$SERVED" file) == old ]]
    [[ $(ls -A "/proc/$LISTENER/cwd/served") == file ]]
    ucxtool 6 put "$SERVED" file file --offset 0
    fails_with system 'No space left.*may be partly written'
}

@test "a full device, or a limit on file size, gives status 6" {
    random_file file 2M
    serve_dir
    ln file served/
    ucxtool 6 get "$SERVED" file -o /dev/full
    fails_with system 'No space left'
    random_file served/large 40M
    CLIENT_IN=(prlimit --fsize=$((30 << 20)))
    ucxtool 6 get "$SERVED" large -o copy
    fails_with system 'copy: File too large'
    has_no_partial
}

@test "a source that changes while it is read gives status 6, and is not put in place" {
    local mode change
    serve_dir
    for mode in tag put get; do
        for change in 'truncate -s 1M file' 'echo more >>file' \
            'echo x | dd of=file conv=notrunc status=none'; do
            rm -f file
            random_file file 20M
            touch -d yesterday file
            start_paused "$mode" file
            eval "$change"
            touch go
            ends_with 6 "$CLIENT"
            fails_with system 'changed while it was being read'
            [[ ! -e copy && ! -e served/copy ]]
        done
    done
    eventually has_no_partial
}

@test "a file in a tree that cannot be read is named, and the tree is not put in place" {
    mkdir tree
    install -m 0 /dev/null tree/secret
    ((EUID != 0)) || CLIENT_IN=(setpriv --bounding-set '-dac_override,-dac_read_search')
    serve_dir
    ucxtool 6 send "$SERVED" tree --tls tcp
    fails_with system 'tree/secret: Permission denied'
    [[ -z $(ls served) ]]
}

@test "a closed stdin is an error, and no empty payload, except to stream" {
    serve_dir
    echo old >served/file
    run -6 bash -c '"$@" <&-' - "$UCXTOOL" put "$SERVED" file
    [[ $output == *'stdin: it is closed'* ]]
    run -6 bash -c '"$@" <&-' - "$UCXTOOL" send "$SERVED" --as file
    [[ $(<served/file) == old ]]
    start_server stream --listen <served/file
    [[ $(bash -c '"$@" <&-' - "$UCXTOOL" stream "$HOST") == old ]]
}

@test "no slip with --report, --manifest or put's arguments destroys a file" {
    serve_dir
    echo data | tee file >served/file
    run -2 "$UCXTOOL" send "$SERVED" ./file --report file
    run -2 "$UCXTOOL" get "$SERVED" file -o new --report served/../new
    run -2 "$UCXTOOL" recv --bind 127.0.0.1 -p 0 -o file --report file
    run -2 bash -c '"$@" --report file <file' - "$UCXTOOL" put "$SERVED" other
    run -2 bash -c '"$@" --manifest file <file' - "$UCXTOOL" send "$SERVED" --as other
    run -2 "$UCXTOOL" put "$SERVED" file </dev/null
    [[ $output == *'give the FILE after it'* && $(cat file served/* | xargs) == 'data data' ]]
    echo earlier >log
    "$UCXTOOL" send "$SERVED" file -q --manifest /dev/stderr 2>>log
    has_lines 2 log
}

@test "every transfer completes over a link that loses 2% of its packets" {
    local mode side
    two_hosts
    random_file file 6M
    # Packets of the link's own size, so that a loss is not that of a whole burst.
    ip -n "$A" link set left gso_max_segs 1
    ip -n "$B" link set right gso_max_segs 1
    for side in "$A" "$B"; do
        firewall "$side" 'numgen inc mod 50 0 counter drop'
    done
    serve_dir
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file --tls tcp
        cmp file copy
    done
    for side in "$A" "$B"; do
        (($(ip netns exec "$side" nft list ruleset | grep -oP 'packets \K\d+') > 20))
    done
}

@test "a receiver that is killed with its whole process group keeps only what --resume can use" {
    local processes
    random_file file 12M
    serve_dir
    CLIENT_IN=(setsid)
    start_paused get file
    run ! has_no_partial
    kill -KILL -- "-$CLIENT"
    eventually has_no_partial

    start_paused tag file
    eventually has_partial_data
    mapfile -t processes < <(descendants "$PEER")
    kill -KILL "$PEER"
    ends_with 3 "$CLIENT"
    eventually are_gone "${processes[@]}"
    moves 0 tag file --resume
    holds '.results[0].resumed_bytes > 0'
    cmp file copy
}

has_partial_data() {
    [[ -n $(find served -path '*/.ucxtool-partial-*/*' -size +2M) ]]
}

@test "no later transfer takes a killed one's partial directory over before it is cleared" {
    local cleaner
    random_file file 12M
    serve_dir
    start_paused put file
    cleaner=$(pgrep -P "$PEER" -x ucx-cleanup)
    kill -STOP "$cleaner"
    kill -KILL "$PEER"
    ends_with 3 "$CLIENT"
    start_paused tag file
    kill -CONT "$cleaner"
    eventually are_gone "$cleaner"
    touch go
    ends_with 0 "$CLIENT"
    cmp file served/copy
    has_no_partial
}

@test "a receiver that is killed while it makes its partial directory leaves none behind" {
    echo data >file
    LISTENER_IN=(env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=pause-lock)
    serve_dir
    start_client send "$SERVED" file
    eventually test -e paused
    run ! has_no_partial
    kill -KILL "$(pgrep -P "$LISTENER")"
    ends_with 3 "$CLIENT"
    eventually has_no_partial
}

@test "a receiver that is killed in a merge leaves no lock behind" {
    mkdir -p tree served/tree
    touch tree/{1..30}
    LISTENER_IN=(env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=pause-rename)
    serve_dir
    start_client send "$SERVED" tree
    eventually test -e paused
    [[ -e served/.ucxtool-partial-turn ]]
    kill -KILL "$(pgrep -P "$LISTENER")"
    ends_with 3 "$CLIENT"
    eventually test ! -e served/.ucxtool-partial-turn
    kill "$LISTENER"
    LISTENER_IN=()
    serve_dir
    ucxtool 0 send "$SERVED" tree --resume
    same_trees tree served/tree
}
