# send and recv: sources, trees, tags, and how files are put in place.
# bats file_tags=not:new-ucx
load transfer

make_tree() {
    mkdir -p tree/{empty,deep/er,locked} tree/$'new\nline'
    random_file tree/large 9M
    random_file tree/deep/er/small 4K
    touch tree/zero 'tree/-a "b" \c' tree/$'\xff\xfe\e[0m' "tree/$(printf 'n%.0s' {1..255})"
    echo secret >tree/locked/file
    ln tree/deep/er/small tree/hard
    ln -s ../missing tree/dangling
    ln -s / tree/deep/root
    chmod 750 tree/large
    chmod 400 tree/locked/file
    chmod 1777 tree/empty
    chmod 555 tree/locked tree
    touch -h -d '2001-02-03 04:05:06.789012345' tree/{dangling,deep,large,empty} tree
}

# bats cannot remove a read-only tree as an ordinary user.
unlock() {
    chmod -R u+w .
}

@test "a tree keeps modes, times, symlinks, empty directories and any names" {
    local pairs
    make_tree
    without_privilege
    umask 077
    serve_dir
    for pairs in 1 3; do
        ucxtool 0 send "$SERVED" tree/ --as "by$pairs" -P "$pairs"
        same_trees tree "served/by$pairs"
        holds ".results[0] | .files == 8 and .checksum == null and .pairs == $pairs"
    done
    [[ $(stat -c %h served/by1/hard) == 1 ]]
    ucxtool 0 send "$SERVED" tree --as by1
    same_trees tree served/by1
    has_no_partial
    unlock
}

@test "devices and FIFOs in a tree are skipped with a warning, and set-id bits dropped" {
    mkdir tree
    mkfifo tree/fifo
    install -m 6755 /dev/null tree/program
    serve_dir
    ucxtool 0 send "$SERVED" tree
    warns 'skipped tree/fifo, which is a FIFO'
    [[ $(ls served/tree) == program && $(stat -c %a served/tree/program) == 755 ]]
}

@test "small files share chunks" {
    mkdir tree
    random_bytes 4000K | split -b 4K -a 3 - tree/
    serve_dir
    ucxtool 0 send "$SERVED" tree -P 1
    same_trees tree served/tree
    holds '.results[0] | .files == 1000 and .iterations == 8'
    ucxtool 0 send "$SERVED" tree/* -P 4 --tls tcp
    diff -r -x tree tree served
}

@test "a tree may be deeper than a path is long, up to a stated limit" {
    local name
    name=$(printf 'd%.0s' {1..100})
    mkdir tree
    (cd tree && for _ in {1..60}; do mkdir "$name" && cd "$name"; done && echo bottom >file)
    serve_dir
    ucxtool 0 send "$SERVED" tree
    [[ $(find served -name file -execdir cat {} +) == bottom ]]
    mkdir -p "$(printf 'x/%.0s' {0..401})"
    ucxtool 2 send "$SERVED" x
    fails_with usage '400 levels'
    ucxtool 0 send "$SERVED" x/x
    ucxtool 0 send "$SERVED" x/x
}

@test "sources are stored under their base names" {
    mkdir -p a/b c
    echo 1 >a/b/one
    echo 2 >two
    ln -s two link
    serve_dir
    ucxtool 0 send "$SERVED" a/b/ ./two link c/. /proc/version
    [[ $(cd served && echo * b/*) == 'b c link two version b/one' && ! -L served/link ]]
    cmp /proc/version served/version
    echo 3 | ucxtool 0 send "$SERVED" - two --as three
    ucxtool 0 send "$SERVED" <(echo 4) --as b/four
    [[ $(cat served/three served/b/four | xargs) == '3 4' ]]
    echo 5 | ucxtool 2 send "$SERVED"
    grep -q -- --as stderr
}

@test "a pipe of unknown length goes to stdout" {
    make_tree
    mkfifo archive
    mkdir out
    tar xp -C out <archive 3>&- &
    local reader=$!
    start_server recv >archive
    tar c --format posix tree | ucxtool 0 send "$HOST"
    server_ends 0
    wait "$reader"
    same_trees tree out/tree
    unlock
}

@test "-P splits one file, whose checksum is still the whole file's" {
    random_file file $((21 << 20 | 5))
    start_server recv -q -o copy
    ucxtool 0 send "$HOST" file -P 4
    cmp file copy
    holds ".results[0] | .pairs == 4 and .checksum == \"$(digest_of file)\""
    [[ $(stat -c '%a %y' file) == "$(stat -c '%a %y' copy)" ]]
    start_server recv >copy
    ucxtool 0 send "$HOST" file -P 4
    warns '-P have no effect'
    cmp file copy
}

@test "the manifest is what xxhsum checks, and survives a refusal" {
    mkdir -p tree/sub
    random_file tree/large 7M
    touch 'tree/sub/a \b' tree/sums
    serve_dir
    echo piped | ucxtool 0 send "$SERVED" tree - --as pipe -P 3 --manifest tree/sums
    grep -q 'skipped tree/sums, which is the manifest' stderr
    has_lines 3 tree/sums
    (cd served && xxhsum -c --strict ../tree/sums)
    ucxtool 4 send "$SERVED" tree --no-clobber --manifest tree/sums
    has_lines 3 tree/sums
    touch $'a\\\nb'
    ucxtool 0 send "$SERVED" $'a\\\nb' --manifest sums
    [[ $(<sums) == '\99aa06d3014798d86001c324468d497f  a\\\nb' ]]
}

@test "recv turns away another tag, command or key, and keeps waiting" {
    random_file file 1K
    start_server recv -q -o copy --tag 0xffffffff000000a0/0xfffffffffffffff0
    ucxtool 4 send "$HOST" file
    fails_with refused 'tag 0x0 does not match'
    ucxtool 4 send "$HOST" file --tag 0x7fffffff000000a0
    ucxtool 4 bench "$HOST"
    fails_with refused "'ucxtool recv' has this port"
    UCXTOOL_KEY=other ucxtool 4 send "$HOST" file --tag 0xffffffff000000a0
    [[ ! -e copy ]]
    ucxtool 0 send "$HOST" file --tag 18446744069414584487
    server_ends 0 '.results[0].tag == "0xffffffff000000a7" and (.hosts | length == 2)'
    cmp file copy
    start_server recv -q -o copy --tag 0xffffffffffffffff
    ucxtool 4 send "$HOST" file --tag 0xfffffffffffffffe
    ucxtool 0 send "$HOST" file --tag 0xffffffffffffffff
}

@test "recv fails if its sender says that all is done before anything has arrived" {
    start_server recv -o copy
    run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" early-finish "$PORT"
    server_ends 3 '.error.message | test("unexpected .finish")'
    [[ ! -e copy ]]
}

@test "recv -o refuses several sources or a tree, on both ends" {
    mkdir tree
    touch a b
    start_server recv -q -o copy
    ucxtool 4 send "$HOST" a b
    fails_with refused 'recv --dir'
    server_ends 4
    start_server recv
    ucxtool 4 send "$HOST" tree
    server_ends 4
    [[ ! -e copy ]]
    mkdir out
    start_server recv -q --dir out
    ucxtool 0 send "$HOST" a b tree
    [[ $(cd out && echo *) == 'a b tree' ]]
}

@test "-o keeps a file's mode, follows a symlink, and writes a device or FIFO in place" {
    random_file file 1M
    install -m 600 /dev/null real
    ln -s real link
    start_server recv -q -o link
    ucxtool 0 send "$HOST" file
    cmp file real
    [[ -L link && $(stat -c %a real) == 600 ]]
    mkfifo fifo
    start_server recv -q -o fifo
    start_client send "$HOST" file
    cmp file fifo
    ends_with 0 "$CLIENT"
    start_server recv -q -o /dev/null
    ucxtool 0 send "$HOST" file
    [[ -p fifo && -c /dev/null ]]
}

@test "a tree is merged into one that is there, unless a kind differs or --no-clobber forbids" {
    mkdir -p tree/sub served/tree/sub
    echo new | tee tree/sub/both >tree/added
    echo old | tee served/tree/sub/both >served/tree/kept
    serve_dir
    describe_tree served/tree >before
    ucxtool 4 send "$SERVED" tree --no-clobber
    fails_with refused 'tree/sub/both exists'
    mkdir tree/kept
    ucxtool 4 send "$SERVED" tree
    fails_with refused 'tree/kept exists, and is not a directory'
    rmdir tree/kept
    ucxtool 4 send "$SERVED" tree/added --as tree
    describe_tree served/tree | diff before -
    ucxtool 0 send "$SERVED" tree
    [[ $(cat served/tree/{added,kept,sub/both} | xargs) == 'new old new' ]]
    has_no_partial
}

@test "an error keeps a file's name, whatever words it has" {
    local name='notes on the peer review at this end.txt'
    serve_dir
    echo new >"$name"
    echo old >"served/$name"
    ucxtool 4 send "$SERVED" "$name" --no-clobber
    fails_with refused "^the peer reports: .*$name"
    eventually grep -qF "$name" listener.err
}

@test "nothing is under the final name until all has arrived" {
    mkdir tree
    echo first >tree/a
    random_file tree/b 12M
    serve_dir
    start_paused tag tree
    [[ -z $(ls served) ]]
    touch go
    ends_with 0 "$CLIENT"
    same_trees tree served/copy
}

@test "a hidden file that is removed before the commit is reported as missing" {
    random_file file 12M
    serve_dir
    start_paused tag - <file
    eventually compgen -G 'served/.ucxtool-partial-*/copy'
    rm served/.ucxtool-partial-*/copy
    touch go
    ends_with 6 "$CLIENT"
    fails_with system 'cannot finish .*copy: No such file or directory'
    [[ ! -e served/copy ]]
}

@test "a kill just before the hidden directory is removed leaves none" {
    serve_dir
    echo data >served/file
    mkdir out
    with_fault kill-at-rmdir
    run -137 "${CLIENT_IN[@]}" "$UCXTOOL" get "$HOST" file -o out/copy
    cmp served/file out/copy
    rm out/copy
    eventually rmdir out
}

@test "two writers to one name never mix, and --no-clobber lets only one win" {
    random_file first 12M
    random_file second 13M
    serve_dir
    start_paused tag first
    ucxtool 0 send "$SERVED" second --as copy
    cmp second served/copy
    touch go
    ends_with 0 "$CLIENT"
    cmp first served/copy

    rm served/copy
    start_paused tag first --no-clobber
    ucxtool 0 put "$SERVED" copy second
    touch go
    ends_with 4 "$CLIENT"
    cmp second served/copy
    eventually has_no_partial
}

@test "no name or symlink reads or writes outside --dir" {
    local name
    mkdir -p outside served tree
    echo secret >outside/file
    echo new | tee file >tree/file
    ln -s ../outside served/out
    ln -s ../outside/file served/link
    ln -s ../outside served/tree
    mkfifo served/fifo
    serve_dir
    describe_tree outside >before
    for name in ../outside/file "$PWD/outside/file" out/file out/new x/../../outside/file .. . \
        .ucxtool-partial-0 fifo; do
        ucxtool 4 send "$SERVED" file --as "$name"
        ucxtool 4 put "$SERVED" "$name" file
        ucxtool 4 put "$SERVED" "$name" file --offset 0
        ucxtool 4 get "$SERVED" "$name" -o copy
    done
    ucxtool 4 get "$SERVED" link -o copy
    fails_with refused symlink
    ucxtool 4 put "$SERVED" link file
    ucxtool 4 put "$SERVED" link file --offset 0
    ucxtool 4 send "$SERVED" tree
    fails_with refused symlink

    # A symlink that was sent is no way out either, and a file takes a symlink's place.
    mkdir sent
    ln -s ../../outside sent/door
    ucxtool 0 send "$SERVED" sent
    ucxtool 4 send "$SERVED" file --as sent/door/file
    ucxtool 4 send "$SERVED" tree --as sent/door
    ucxtool 0 send "$SERVED" file --as link
    describe_tree outside | diff before -
    [[ $(<outside/file) == secret && ! -e copy && ! -L served/link ]]
}

@test "--read-only allows only get, and no --dir allows no file" {
    mkdir served
    echo old >served/file
    echo new >file
    serve_dir --read-only --region r=1K
    ucxtool 4 send "$SERVED" file
    fails_with refused read-only
    ucxtool 4 put "$SERVED" file file
    ucxtool 4 put "$SERVED" other file --offset 0
    ucxtool 0 put "$SERVED" r file
    [[ $(piped 0 get "$SERVED" file) == old && $(ls -A served) == file ]]
    start_listener
    ucxtool 4 send "$HOST" file
    fails_with refused '--dir DIR'
    ucxtool 4 get "$HOST" file -o copy
    ucxtool 4 put "$HOST" file file
}

@test "status 0 waits for the disk, unless --no-sync is given" {
    mkdir many
    touch file many/{1..100}
    LISTENER_IN=(env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=bad-disk)
    serve_dir
    ucxtool 6 send "$SERVED" file
    holds '.error | .side == "peer" and (.message | test("Input/output error"))'
    ucxtool 6 send "$SERVED" many
    ucxtool 6 put "$SERVED" file file
    [[ -z $(ls served) ]]
    touch served/file
    ucxtool 6 put "$SERVED" file file --offset 0
    ucxtool 0 send "$SERVED" file many --no-sync
    ucxtool 0 put "$SERVED" file file --no-sync
}

# The server has taken its signal, or else the client is gone.
has_heard_of_it() {
    grep -q 'waiting until' server.err || are_gone "$CLIENT"
}

@test "a signal, or a lost sender, does not cut a merge short" {
    local victim
    mkdir -p tree served/tree
    LISTENER_IN=(env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=pause-rename)
    for victim in SERVER:143 CLIENT:0; do
        echo old | tee served/tree/{1..10} >/dev/null
        echo new | tee tree/{1..10} >/dev/null
        rm -f paused go
        start_server recv -q --dir served
        start_client send "$HOST" tree
        eventually test -e paused
        if [[ $victim == SERVER:* ]]; then kill -TERM "$SERVER"; else kill -KILL "$CLIENT"; fi
        eventually has_heard_of_it
        touch go
        server_ends "${victim#*:}"
        diff -r tree served/tree
        eventually are_gone "$CLIENT"
    done
    REPORT=$SERVER_REPORT holds '.results[0].files == 10 and (.warnings[0] | test("was complete"))'
}

@test "a tree is stored under any umask and beside a lock on the directory, without its partial transfers" {
    mkdir -p tree/{sub,.ucxtool-partial-0} served
    random_file tree/sub/file 5M
    touch tree/.ucxtool-partial-0/stale
    without_privilege
    LISTENER_IN+=(sh -c 'umask 277 && exec "$@"' sh)
    serve_dir
    exec 5<served
    flock 5
    ucxtool 0 send "$SERVED" tree -P 2
    warns 'partial-0, which is a partial transfer'
    cmp tree/sub/file served/tree/sub/file
    ucxtool 0 put "$SERVED" file tree/sub/file
    [[ $(stat -c %a served/file) == 400 && $(ls -A served/tree) == sub ]]
}

@test "split files have the checksums of xxhsum, also with holes and --resume" {
    serve_dir
    mkdir tree
    random_file tree/long $((100 * 1024 * 1024 + 1))
    random_file tree/short 6M
    random_file tree/small 1K
    truncate -s 70M tree/holes
    cat tree/small >>tree/holes
    ucxtool 0 send "$SERVED" tree -P 3 --manifest sums
    [[ $(wc -l <sums) == 4 ]]
    (cd served && xxhsum -c ../sums)
    for name in long holes; do
        ucxtool 0 send "$SERVED" "tree/$name" -P 2 --resume
        holds ".results[0] | .pairs == 2 and .checksum == \"xxh128:$(xxhsum -H2 <"tree/$name" | cut -c 1-32)\""
        cmp "tree/$name" "served/$name"
    done
}

@test "--no-file-checksum reports no checksum of a split file, which still arrives whole" {
    serve_dir
    random_file file 80M
    ucxtool 0 send "$SERVED" file -P 2 --no-file-checksum
    holds '.results[0] | .checksum == null and .pairs == 2'
    cmp file served/file
    run -2 "$UCXTOOL" send "$SERVED" file --no-file-checksum --manifest sums
    [[ $output == *'--manifest needs'* ]]
}

# bats test_tags=slow,not:sanitized,not:new-ucx
@test "a large file does not stay in the receiver's page cache" {
    [[ $(stat -f -c %T .) =~ ^(ext|xfs|btrfs) ]] || skip_even_in_ci "needs a disk"
    serve_dir
    random_file file 200M
    ucxtool 0 send "$SERVED" file
    (($(fincore -b -n -o RES served/file) < 100 << 20))
    cmp file served/file
}

@test "an order to commit before all data has moved does not reach a runner" {
    echo old >copy
    start_server recv -q -o copy
    run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" early-commit "$PORT"
    [[ $output == *"unexpected 'commit'"* ]]
    server_ends 3
    [[ $(<copy) == old ]]
}

@test "a listener deletes nothing, even for a client that asks for it as a sync does" {
    mkdir -p tree served/tree
    echo new >tree/new
    echo old >served/tree/old
    serve_dir --no-auth
    background "$PYTHON" "$ROOT/tests/tools/peer.py" overreach "$PORT" >relay
    eventually test -s relay
    ucxtool 0 send "127.0.0.1:$(<relay)" tree --skip-unchanged --no-auth
    cmp tree/new served/tree/new
    [[ $(<served/tree/old) == old ]]
}
