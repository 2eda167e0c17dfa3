# send --resume.
# bats file_tags=not:new-ucx
load transfer

# Kills a sender of "copy" once some of it has arrived.
cut_off() { # SOURCE [OPTION...]
    start_paused tag "$@"
    eventually has_arrived
    kill -KILL "$CLIENT"
    eventually is_idle
    [[ ! -e served/copy ]]
}

has_arrived() {
    [[ -n $(find served/.ucxtool-partial-* -type f -size +3M) ]]
}

resumes() { # SOURCE FILTER [OPTION...]
    ucxtool 0 send "$SERVED" "$1" --as copy --resume "${@:3}"
    # A recv that is still writing its report has a hidden file.
    [[ -z ${SERVER:-} ]] || server_ends 0
    holds ".results[0].resumed_bytes / 1048576 | $2"
    diff -r --no-dereference "$1" served/copy
    has_no_partial
}

@test "only the rest is sent, and the checksum is the whole file's" {
    random_file file $((20 << 20 | 3))
    serve_dir
    cut_off file
    grep -q "kept in .ucxtool-partial-.*--resume" listener.err
    with_fault trace
    resumes file '. >= 3'
    holds '.results[0] | .checksum == $sum and .size_bytes == 20971523
        and (.size_bytes - .resumed_bytes) / $chunk + 1 >= $calls
        and (.bandwidth_bytes_per_s * .seconds / (.size_bytes - .resumed_bytes) | . > 0.999 and . < 1.001)' \
        --arg sum "$(digest_of file)" --argjson chunk "$CHUNK" --argjson calls "$(wc -l <calls)"
    resumes file '. == 0'
}

@test "damage to the partial file is noticed, and only that block is sent again" {
    random_file file 20M
    serve_dir
    cut_off file
    local partial=(served/.ucxtool-partial-*/copy)
    truncate -s 3M "${partial[0]}"
    echo damage | dd of="${partial[0]}" bs=1 seek=1500000 conv=notrunc status=none
    resumes file '. == 2'
}

@test "a source that has changed or shrunk, and another -P, give the right result" {
    random_file file 30M
    serve_dir
    cut_off file -P 2
    resumes file '. >= 3' -P 3
    rm served/copy
    cut_off file
    truncate -s 2500000 file
    resumes file '. > 2'
    rm served/copy
    random_file file 20M
    cut_off file
    random_file file 20M
    resumes file '. == 0'
}

@test "a resumed tree has nothing that the source has since lost" {
    mkdir -p tree/{gone,changes}
    random_file tree/large 20M
    for name in gone/{1..20} small{1..20} becomes-directory; do echo "$name" >"tree/$name"; done
    ln -s old tree/link
    chmod 444 tree/small*
    without_privilege
    serve_dir
    cut_off tree
    touch "$(echo served/.ucxtool-partial-*)/copy/stray"
    rm -r tree/{gone,changes,becomes-directory,link}
    mkdir tree/becomes-directory
    touch tree/changes
    ln -s new tree/link
    resumes tree '. >= 3' -P 2
    same_trees tree served/copy
}

@test "a pipe is kept only if --resume was given, and can then be resumed" {
    random_file file 20M
    serve_dir
    cut_off - <file
    has_no_partial
    cut_off - --resume <file
    ucxtool 0 send "$SERVED" --as copy --resume < <(cat file)
    holds ".results[0] | .resumed_bytes >= 3145728 and .checksum == \"$(digest_of file)\""
    cmp file served/copy
    rm served/copy
    cut_off - --resume <file
    ucxtool 0 send "$SERVED" --as copy --resume < <(head -c 2M file)
    cmp <(head -c 2M file) served/copy
}

@test "a refusal keeps the partial file, and a fresh transfer removes it" {
    random_file file 20M
    serve_dir
    cut_off file
    touch served/copy
    ucxtool 4 send "$SERVED" file --as copy --no-clobber
    eventually is_idle
    has_arrived
    ucxtool 0 send "$SERVED" file --as copy
    holds '.results[0].resumed_bytes == 0'
    has_no_partial
}

@test "recv -o resumes after it was itself killed" {
    random_file file 20M
    mkdir served
    start_server recv -q -o served/copy
    SERVED=$HOST LISTENER=$SERVER start_paused tag file
    eventually has_arrived
    kill -KILL "$SERVER"
    ends_with 3 "$CLIENT"
    fails_with peer 'again with --resume'
    start_server recv -q -o served/copy
    SERVED=$HOST resumes file '. >= 3'
}

@test "a stored partial transfer of format 1 is resumed" {
    mkdir -p served copy/sub
    tar xzf "$ROOT/tests/samples/partial-format1.tar.gz" --no-same-owner -C served
    head -c 20M <(yes 'format 1') >copy/sub/large
    ln -s sub/large copy/link
    serve_dir
    resumes copy '. == 5'
}

@test "a stored partial transfer of format 2 is resumed, with its inner directory" {
    mkdir -p served copy/sub
    tar xzpf "$ROOT/tests/samples/partial-format2.tar.gz" --no-same-owner -C served
    chmod g+s served/copy/sub
    head -c 20M <(yes 'format 2') >copy/sub/large
    ln -s sub/large copy/link
    serve_dir
    resumes copy '. == 5'
}

@test "the partial file is kept when the process that writes it is killed" {
    random_file file 20M
    serve_dir
    start_paused tag file
    eventually has_arrived
    kill -KILL "$(runners_of "$PEER")"
    ends_with 3 "$CLIENT"
    resumes file '. >= 3'
}

has_pulled() {
    [[ -n $(find pulled/.ucxtool-partial-* -type f -size +3M) ]]
}

# Serves "file" from a listener that holds each transfer until the file "go" is there.
serve_paused() {
    local CLIENT_IN=()
    with_fault pause
    LISTENER_IN=("${CLIENT_IN[@]}")
    serve_dir
    random_file served/file 20M
    mkdir pulled
}

start_pulling() { # [OPTION...]
    rm -f paused go
    start_client get "$SERVED" file --dir pulled "$@"
    eventually test -e paused
    eventually has_pulled
}

@test "a pull keeps its partial file too when the process that writes it is killed" {
    serve_paused
    start_pulling
    kill -KILL "$(runners_of "$CLIENT")"
    ends_with 6 "$CLIENT"
    fails_with system 'again with --resume'
    touch go
    ucxtool 0 get "$SERVED" file --dir pulled --resume
    holds '.results[0].resumed_bytes >= 3145728'
    cmp served/file pulled/file
}

@test "after a source has changed, a pull keeps its partial file only with --resume" {
    serve_paused
    start_pulling
    echo more >>served/file
    touch go
    ends_with 6 "$CLIENT"
    has_no_partial
    start_pulling --resume
    echo more >>served/file
    touch go
    ends_with 6 "$CLIENT"
    has_pulled
}

@test "the partial file is kept when the process that sends it is killed" {
    random_file file 20M
    serve_dir
    start_paused tag file
    eventually has_arrived
    kill -KILL "$(runners_of "$CLIENT")"
    ends_with 6 "$CLIENT"
    eventually is_idle
    resumes file '. >= 3'
}

@test "--resume waits for an attempt that has yet to time out, and says if that goes on" {
    random_file file 20M
    own_clock
    serve_dir
    start_paused tag file --timeout 10
    eventually has_arrived
    kill -STOP "$CLIENT"
    start_client send "$SERVED" file --as copy --resume --timeout 1h
    AFTER=retry in_a_hurry eventually has_event start "$CLIENT"
    ends_with 0 "$CLIENT"
    holds '.results[0].resumed_bytes >= 3145728'
    cmp file served/copy
    start_paused tag file --timeout 10m
    resume_beside_writer file
    warns 'nothing is resumed'
}
