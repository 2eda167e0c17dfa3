# Release 0.1.0 and this build work with each other, and this build opens what the release wrote.
# bats file_tags=not:new-ucx,not:sanitized
load compatibility

# pair old|new old|new: chooses the program of the client, and that of the other end.
pair() {
    needs_release
    local -A programs=([old]=$OLD [new]=$NEW)
    UCXTOOL=${programs[$1]} PEER_PROGRAM=${programs[$2]}
    random_file file $((3 * CHUNK + 7))
    make_tree tree
}

as_peer() {
    UCXTOOL=$PEER_PROGRAM "$@"
}

# Has the client's commands use, and insist on, a family of transports.
over() { # shm|tcp
    VIA=(--tls "$1" --expect-transport "$1")
}

# These four take the arguments that lead to the peer. It keeps its files in "served".
measures() {
    ucxtool 0 bench "$@" "${VIA[@]}" --iters 2 --warmup 1 --repeats 1 --window 2 --wait sleep \
        --mode all --test all --sizes 8,300K
    holds '(.results | length == (5 * 2 + 1) * 3) and all(.results[]; .verified and .bandwidth_bytes_per_s > 0)'
    ucxtool 0 info "$@"
    holds '(.hosts | length == 2) and (.paths | length > 0)'
}

sends() {
    local digest
    digest=$(digest_of file)
    ucxtool 0 send "$@" "${VIA[@]}" file
    holds '.results[0].checksum == $digest' --arg digest "$digest"
    cmp file served/file
    ucxtool 0 send "$@" "${VIA[@]}" --as piped < <(cat file)
    cmp file served/piped
    ucxtool 0 send "$@" "${VIA[@]}" tree -P 2
    same_trees tree served/tree
}

merges() {
    rm -rf update expected
    mkdir -p update/tree/{sub,added}
    random_file update/tree/sub/large $((2 * CHUNK))
    echo added >update/tree/added/file
    cp -a tree expected
    ucxtool 4 send "$@" "${VIA[@]}" update/tree --no-clobber
    diff -r --no-dereference expected served/tree
    ucxtool 0 send "$@" "${VIA[@]}" update/tree -P 2
    cp -a update/tree/. expected
    diff -r --no-dereference expected served/tree
}

puts_and_gets() {
    ucxtool 0 put "$@" "${VIA[@]}" stored file
    cmp file served/stored
    ucxtool 0 get "$@" "${VIA[@]}" stored -o copy
    cmp file copy
    piped 0 get "$@" "${VIA[@]}" stored --offset 1001 --length "$CHUNK" >range
    dd if=file of=expected-range iflag=skip_bytes,count_bytes skip=1001 count="$CHUNK" status=none
    cmp expected-range range
}

uses_regions_and_handlers() { # HOST
    ucxtool 0 put "$1" "${VIA[@]}" scratch file --offset 4097
    ucxtool 0 get "$1" "${VIA[@]}" scratch -o region --length $((4097 + 3 * CHUNK + 7))
    head -c 4097 /dev/zero >zeros
    cat zeros file >expected-region
    cmp expected-region region
    piped 0 am "$1" "${VIA[@]}" echo file >reply
    cmp file reply
    piped 0 am "$1" "${VIA[@]}" label --lines --header '> ' <<<$'one\ntwo' >reply
    [[ $(<reply) == $'> one\n> two' ]]
    piped 4 am "$1" "${VIA[@]}" broken --data x >reply
    fails_with refused 'out of order'
}

works_with_listener() { # shm|tcp
    over "$1"
    as_peer serve_dir --region scratch=4M --handler 'label=printf %s "$UCXTOOL_HEADER"; cat' \
        --handler 'broken=echo out of order >&2; exit 9'
    measures "$SERVED"
    sends "$SERVED"
    merges "$SERVED"
    puts_and_gets "$SERVED"
    uses_regions_and_handlers "$SERVED"
    eventually has_no_partial
}

works_with_recv_and_stream() {
    local transport
    random_file answer $((2 * CHUNK + 3))
    for transport in shm tcp; do
        over "$transport"
        as_peer start_server recv -o "received-$transport" --tag 7 >/dev/null
        ucxtool 0 send "$HOST" "${VIA[@]}" file --tag 7
        server_ends 0
        cmp file "received-$transport"

        as_peer start_server recv >received
        ucxtool 0 send "$HOST" "${VIA[@]}" < <(cat file)
        server_ends 0
        cmp file received

        mkdir "$transport"
        as_peer start_server recv --dir "$transport" >/dev/null
        ucxtool 0 send "$HOST" "${VIA[@]}" tree file -P 2
        server_ends 0
        same_trees tree "$transport/tree"
        cmp file "$transport/file"

        as_peer start_server stream --listen <answer >received
        piped 0 stream "$HOST" "${VIA[@]}" <file >reply
        server_ends 0
        cmp file received
        cmp answer reply
    done
}

# The script counts its runs, to show that ssh did not start some other program.
works_through_ssh() { # shm|tcp
    local peer=(--ssh 127.0.0.1 --peer-program "$PWD/peer" --peer-device lo)
    over "$1"
    start_sshd
    mkdir served
    printf '#!/usr/bin/env bash\necho >>%q\nexec %q "$@"\n' "$PWD/runs" "$PEER_PROGRAM" >peer
    chmod +x peer
    measures "${peer[@]}"
    peer+=(--peer-dir "$PWD/served")
    sends "${peer[@]}"
    merges "${peer[@]}"
    puts_and_gets "${peer[@]}"
    has_lines 10 runs
    eventually has_no_sessions
}

@test "the release's client works with this listener, over shared memory" {
    pair old new
    works_with_listener shm
}

@test "this client works with the release's listener, over shared memory" {
    pair new old
    works_with_listener shm
}

@test "the release's client works with this listener, over tcp" {
    pair old new
    works_with_listener tcp
}

@test "this client works with the release's listener, over tcp" {
    pair new old
    works_with_listener tcp
}

@test "the release's client works with this recv and stream --listen" {
    pair old new
    works_with_recv_and_stream
}

@test "this client works with the release's recv and stream --listen" {
    pair new old
    works_with_recv_and_stream
}

@test "the release's client starts this build through ssh, over shared memory" {
    pair old new
    works_through_ssh shm
}

@test "this client starts the release through ssh, over shared memory" {
    pair new old
    works_through_ssh shm
}

@test "the release's client starts this build through ssh, over tcp" {
    pair old new
    works_through_ssh tcp
}

@test "this client starts the release through ssh, over tcp" {
    pair new old
    works_through_ssh tcp
}

@test "the release's key file is kept, and admits its clients" {
    needs_release
    unset UCXTOOL_KEY
    "$OLD" key >old.key
    cp "$HOME/.config/ucxtool/key" saved
    "$NEW" key >new.key
    cmp old.key new.key
    start_listener
    UCXTOOL=$OLD ucxtool 0 info "$HOST"
    UCXTOOL=$OLD UCXTOOL_KEY=another ucxtool 4 info "$HOST"
    UCXTOOL=$OLD start_listener
    XDG_CONFIG_HOME=$PWD/elsewhere ucxtool 0 info "$HOST" --key-file saved
    XDG_CONFIG_HOME=$PWD/elsewhere ucxtool 4 info "$HOST"
    cmp saved "$HOME/.config/ucxtool/key"
}

has_partial_data() {
    [[ -n $(find served/.ucxtool-partial-* -type f -size +3M) ]]
}

# interrupt SIGNAL PID SOURCE [OPTION...]: has the release send SOURCE as "copy" to $HOST, and
# signals that receiver part of the way through.
interrupt() {
    local processes
    rm -f paused go
    CLIENT_IN=()
    with_fault pause
    UCXTOOL=$OLD start_client send "$HOST" "$3" --as copy "${@:4}"
    CLIENT_IN=()
    eventually test -e paused
    eventually has_partial_data
    mapfile -t processes < <(descendants "$2")
    kill "-$1" "$2"
    eventually are_gone "$2" "${processes[@]}"
    touch go
    ends_with 3 "$CLIENT"
    [[ ! -e served/copy ]]
}

resumes() { # SOURCE [OPTION...]
    ucxtool 0 send "$HOST" "$1" --as copy --resume "${@:2}"
    holds '.results[0].resumed_bytes >= 1048576'
    eventually has_no_partial
}

@test "a file or a pipe that the release's listener left unfinished is resumed" {
    needs_release
    random_file large $((20 << 20 | 3))
    UCXTOOL=$OLD serve_dir -q
    interrupt TERM "$LISTENER" large
    serve_dir
    resumes large
    cmp large served/copy

    rm served/copy
    UCXTOOL=$OLD serve_dir -q
    interrupt KILL "$LISTENER" - --resume <large
    serve_dir
    UCXTOOL=$OLD resumes - < <(cat large)
    cmp large served/copy
}

@test "a tree that the release's recv left unfinished is resumed, by either client" {
    local client
    needs_release
    make_tree tree
    random_file tree/large 20M
    for client in "$NEW" "$OLD"; do
        rm -rf served
        mkdir served
        UCXTOOL=$OLD start_server recv --dir served >/dev/null
        interrupt KILL "$SERVER" tree
        start_server recv --dir served >/dev/null
        UCXTOOL=$client resumes tree -P 2
        server_ends 0
        same_trees tree served/copy
    done
}

# bats test_tags=timed
@test "ranks of the release and of this build refuse each other, and name both releases" {
    local rank builds version
    needs_release
    version=$("$NEW" --version | cut -d ' ' -f 2)
    for rank in 0 1; do
        builds=("$NEW" "$NEW")
        builds[rank]=$OLD
        UCXTOOL=${builds[0]} start_rank 0 2 coll "${BRIEF[@]}" --timeout 2
        UCXTOOL=${builds[1]} start_rank 1 2 coll "${BRIEF[@]}" --timeout 2
        ends_with 2 "${RANK_PID[1]}"
        ends_with 2 "${RANK_PID[0]}"
        grep -lF "rank $rank runs ucxtool 0.1.0, and rank $((1 - rank)) runs $version" stderr rank1.err >told
        has_lines 2 told
    done
}

@test "beside release 0.1.0, as a command or as the listener, compare --run has whole runs" {
    needs_release
    export OLD NEW
    local bench='bench -t lat -s 8 -r 1 --time 2ms'
    start_listener
    compare_runs --rounds 2 --threshold 99% "\"\$NEW\" $bench $HOST" "\"\$OLD\" $bench $HOST"
    holds '.comparison | (.interleaved | not) and .rounds == 2 and .seconds < 25'
    UCXTOOL=$OLD start_listener
    compare_runs --rounds 2 --threshold 99% "\"\$NEW\" $bench $HOST" "\"\$NEW\" $bench $HOST"
    holds '.comparison | (.interleaved | not) and .rounds == 2'
    warns 'ran whole .*ucxtool 0.1.0'
}

@test "a run over time is refused by name against a listener of 0.1.0" {
    needs_release
    UCXTOOL=$OLD start_listener
    ucxtool 4 bench "$HOST" --duration 1s
    fails_with refused '0.1.0'
}

@test "a listener of 0.1.0 gets holes as zeros, and what it cannot do is refused by name" {
    local option
    needs_release
    truncate -s 3M sparse
    echo end >>sparse
    UCXTOOL=$OLD serve_dir
    ucxtool 0 send "$SERVED" sparse --exclude other --bwlimit 1GB/s
    cmp sparse served/sparse
    rm served/sparse
    for option in --encrypt --skip-unchanged --dry-run; do
        ucxtool 4 send "$SERVED" sparse "$option"
        fails_with refused '0.1.0'
    done
    [[ ! -e served/sparse ]]
}
