# This build opens what the last release wrote, and compares itself with it. The two do not talk.
# bats file_tags=not:new-ucx,not:sanitized
load compatibility

@test "the release's key file is kept, and admits a client" {
    needs_release
    unset UCXTOOL_KEY
    "$OLD" key >old.key
    cp "$HOME/.config/ucxtool/key" saved
    "$NEW" key >new.key
    cmp old.key new.key
    start_listener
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
    resumes - < <(cat large)
    cmp large served/copy
}

@test "a tree that the release's recv left unfinished is resumed" {
    needs_release
    make_tree tree
    random_file tree/large 20M
    mkdir served
    UCXTOOL=$OLD start_server recv --dir served >/dev/null
    interrupt KILL "$SERVER" tree
    start_server recv --dir served >/dev/null
    resumes tree -P 2
    server_ends 0
    same_trees tree served/copy
}

@test "a client of the release and this listener, or the reverse, are refused with both releases' names" {
    local version
    needs_release
    version=$("$NEW" --version | cut -d ' ' -f 2)
    start_listener
    UCXTOOL=$OLD ucxtool 4 info "$HOST" --timeout 10m
    fails_with refused "ucxtool 0.2.0.*ucxtool $version.*same release on both"
    UCXTOOL=$OLD start_listener
    ucxtool 4 info "$HOST" --timeout 10m
    fails_with refused "ucxtool 0.2.0.*ucxtool $version.*one release on both ends"
    eventually grep -q "refused .*ucxtool $version" listener.err
}

@test "compare --run of two releases has whole runs, in either order, whichever release compares" {
    local bench='bench -t lat -s 8 -r 1 --time 2ms' comparer order
    needs_release
    export OLD NEW
    for comparer in "$NEW" "$OLD"; do
        for order in OLD:NEW NEW:OLD; do
            UCXTOOL=$comparer compare_runs --rounds 2 --threshold 99% "\"\$${order%:*}\" $bench" "\"\$${order#*:}\" $bench"
            holds '(.comparison | (.interleaved | not) and .rounds == 2) and (.results | length == 1)'
        done
    done
}
