# sync, to and from one host.
# bats file_tags=not:new-ucx
load sync
load group

agrees_with_rsync() { # FIRST_SEED COUNT [UID]
    ((EUID == 0)) || skip "needs root, without which rsync fails on read-only directories"
    command -v rsync >/dev/null || skip "needs rsync"
    make_hosts unused
    chmod 755 .
    "$PYTHON" "$ROOT/tests/tools/rsync_oracle.py" "$UCXTOOL" "$BUILD/tests/fault.so" "${ORACLE_SEED:-$1}" \
        "${ORACLE_CASES:-$2}" "${@:3}"
}

@test "random trees, edits, patterns and second writers give the tree that rsync gives" {
    agrees_with_rsync 1 6
}

@test "the same holds for an ordinary user, whose read-only directories are in the way" {
    agrees_with_rsync 1001 4 4001
}

# bats test_tags=slow
@test "the same holds for many more trees" {
    agrees_with_rsync 7 44
}

# bats test_tags=slow
@test "the same holds for many more of an ordinary user" {
    agrees_with_rsync 1005 26 4001
}

# bats test_tags=fabric
@test "through a real sshd it pushes and pulls, encrypted, and a second run sends nothing" {
    make_source
    start_sshd
    ucxtool 0 sync -av --encrypt src/ 127.0.0.1:copy
    same_trees src "$HOME/copy"
    holds '.results[0] | .encrypted and .host == "127.0.0.1" and .files == 6 and .sent_bytes == .size_bytes and .skipped_files == 0'
    ucxtool 0 sync -v src/ '127.0.0.1:~/copy'
    holds '.results[0] | .sent_bytes == 0 and .skipped_files == 6 and .changes == []'
    ucxtool 0 sync --no-encrypt 127.0.0.1:copy/ back
    same_trees src back
    holds '.results[0] | (.encrypted | not) and .sent_bytes == .size_bytes'
    mkdir some
    ucxtool 0 sync '127.0.0.1:copy/*.o' 127.0.0.1:copy/a some
    [[ $(echo some/*) == 'some/a some/b.o' ]]
    has_no_partial
}

@test "a large file that changed in place sends only the blocks that differ, however many connections" {
    local pairs
    make_hosts one
    random_file file 24M
    ucxtool 0 sync file one:
    for pairs in 1 3; do
        change_at file $((7 << 20 | 5)) 1M
        random_bytes 100 >>file
        ucxtool 0 sync --pairs "$pairs" file one:
        cmp file one/file
        holds '.results[0] | .sent_bytes > 2097152 and .sent_bytes < 2097152 + 1000 and .pairs == $n' --argjson n "$pairs"
    done
    truncate -s 3M file
    ucxtool 0 sync file one:
    cmp file one/file
    holds '.results[0].sent_bytes == 0'
}

@test "--checksum finds a change that kept the size and the time, and sends no file for a new time" {
    make_hosts one
    make_source
    eventually has_aged src/sub/c
    ucxtool 0 sync src/ one:
    change_at one/sub/c 3 1000
    touch -r src/sub/c one/sub/c
    ucxtool 0 sync -v src/ one:
    holds '.results[0].changes == []'
    touch src/large
    ucxtool 0 sync -vc src/ one:
    changes_are 'send sub/c' 'update large'
    same_trees src one
}

@test "holes are neither sent nor filled, by sync or by send" {
    make_hosts one
    truncate -s 3G sparse
    change_at sparse 4096 5000
    change_at sparse $((2 << 30 | 8192)) 1M
    ucxtool 0 sync --pairs 2 sparse one:
    holds '.results[0] | .size_bytes == 3221225472 and .sent_bytes == 1048576 + 8192 and .resumed_bytes == 0'
    (($(stat -c %b one/sparse) < 4000))
    cmp -n 4M sparse one/sparse
    cmp -i 2G -n 4M sparse one/sparse
    truncate -s 9000001 sparse
    serve_dir
    ucxtool 0 send "$SERVED" sparse
    cmp sparse served/sparse
    (($(stat -c %b served/sparse) < 100))
    holds '.results[0] | .checksum == $sum and .size_bytes == 9000001 and .sent_bytes == 8192' --arg sum "$(digest_of sparse)"
}

@test "a new mode of the destination itself is listed, by a dry run too" {
    make_hosts one
    make_source
    ucxtool 0 sync src/ one:copy
    chmod 700 one/copy
    ucxtool 0 sync -n src/ one:copy
    changes_are 'update ./'
    ucxtool 0 sync -v --omit-dir-modes src/ one:copy
    holds '.results[0].changes == []'
    ucxtool 0 sync -v src/ one:copy
    changes_are 'update ./'
    same_trees src one/copy
}

@test "a dry run lists what a real one then does, and changes nothing" {
    local changes=('send a' 'create new/' 'send new/e' 'update b.o' 'delete gone/' 'delete gone/f' 'delete kept/g')
    make_hosts one
    make_source
    ucxtool 0 sync -n src/ one:copy
    [[ ! -e one/copy ]]
    ucxtool 0 sync src/ one:copy
    mkdir src/new one/copy/{gone,kept}
    echo more | tee -a src/{a,new/e} one/copy/{gone/f,kept/g} >one/copy/kept/h.keep
    chmod 600 src/b.o
    describe_tree one >before
    ucxtool 0 sync -n --delete --exclude '*.keep' src/ one:copy
    changes_are "${changes[@]}"
    holds '.results[0] | .dry_run and .deleted == 3 and .sent_bytes == 0 and .needed_bytes == 3903'
    describe_tree one | diff before -
    "$UCXTOOL" report "$REPORT" | grep -x 'delete gone/f'
    ucxtool 0 sync -v --delete --exclude '*.keep' src/ one:copy
    changes_are "${changes[@]}"
    [[ -e one/copy/kept/h.keep && ! -e one/copy/gone && ! -e one/copy/kept/g ]]
}

@test "nothing is replaced or deleted until all has arrived, and a failed merge is undone" {
    make_hosts one
    make_source
    mkdir -p one/copy/{a/inner,gone}
    touch one/copy/{a/inner/x,gone/y,sub,b.o,extra}
    chmod 555 one/copy/gone
    describe_tree one/copy | sed 1d >before
    with_fault flip-payload
    ucxtool 5 sync --delete src/ one:copy
    describe_tree one/copy | sed 1d | diff before -
    CLIENT_IN=()
    with_fault bad-rename
    ucxtool 6 sync --delete src/ one:copy
    fails_with system 'no file was changed'
    describe_tree one/copy | sed 1d | diff before -
    CLIENT_IN=()
    ucxtool 4 sync src/ one:copy
    fails_with refused 'copy/a is a directory that is not empty.*--delete'
    ucxtool 0 sync --delete src/ one:copy
    same_trees src one/copy
}

@test "a sync that is cut off goes on from there, in either direction" {
    local operands
    make_hosts one
    mkdir src
    random_file src/large 30M
    for operands in 'src/ one:copy' 'one:copy/ back'; do
        rm -f {,one/}{paused,go}
        CLIENT_IN=(env PAUSE_AT=40)
        with_fault pause
        # shellcheck disable=SC2086 # They are two words.
        start_client sync $operands
        eventually sh -c 'test -e paused || test -e one/paused'
        kill -TERM "$CLIENT"
        ends_with 143 "$CLIENT"
        fails_with interrupted 'to send only the rest, run it again$'
        CLIENT_IN=()
        # shellcheck disable=SC2086
        ucxtool 0 sync $operands
        holds '.results[0] | .resumed_bytes >= 10485760 and .sent_bytes + .resumed_bytes == .size_bytes'
    done
    same_trees src back
    has_no_partial
}

@test "all unreadable sources are named before anything moves, here or there" {
    make_hosts one
    make_source
    without_privilege
    [[ ${#CLIENT_IN[@]} == 0 ]] || CLIENT_IN=(setpriv --bounding-set '-dac_override,-dac_read_search' --inh-caps -all)
    chmod 0 src/a src/sub/deep
    ucxtool 6 sync src/ one:copy
    fails_with system 'src/a: Permission denied.*--exclude'
    holds '(.unreadable | length == 2) and (.error.message | test("src/sub/deep: Permission denied"))'
    [[ ! -e logins ]]
    touch src/more{1..9}
    chmod 0 src/more*
    ucxtool 6 sync "one:$PWD/src" back
    grep 'cannot read .*/src/.*: Permission denied$' stderr >named
    has_lines 11 named
    [[ ! -e back ]]
    ucxtool 0 sync --exclude a --exclude deep --exclude 'more?' src/ one:copy
    chmod 700 src/sub/deep
}

@test "a file of patterns works as people save it" {
    local file
    make_hosts one
    make_source
    printf '*.o\n# a comment\n\n/sub/\n' >plain
    printf '\xef\xbb\xbf*.o \r\n; a comment\r\n\r\n- /sub/' >windows
    for file in plain windows; do
        ucxtool 0 sync --exclude-from "$file" src/ "one:$file"
        [[ -e one/$file/a && ! -e one/$file/b.o && ! -e one/$file/sub ]]
    done
    iconv -t UTF-16 plain >wide
    run -2 "$UCXTOOL" sync --exclude-from wide src/ one:
    [[ $output == *UTF-16* ]]
}

@test "what it lacks of rsync, and bad operands, are refused by name" {
    local line
    make_hosts one
    make_source
    while IFS='|' read -ra line; do
        # shellcheck disable=SC2086 # The arguments are several words.
        run -2 "$UCXTOOL" sync ${line[0]}
        [[ $output == *"${line[1]}"* ]]
    done <<'END'
-avzX src one:|rsync's option -X is not supported
-AX --frob -f-a src --inplace --zap=1 one:|also not supported: -X, --frob, -f, --inplace, --zap
--inplace src one:|rsync's option --inplace is not supported
--frobnicate src one:|'--frobnicate'
--delete-excluded src one:|option --delete-excluded is not supported
src|give a SOURCE and a DESTINATION
one:a two:b|cannot both be on other hosts
src one:a two:a|for several destinations, write one list
one:a two:b .|all sources must be on one host
a@node,b@node:a .|would share the directory
src one::module|rsync daemon
--bwlimit fast src one:|is not a rate
END
    ucxtool 6 sync src/ one:no/such
    fails_with system 'make its parent first'
    touch one/file
    ucxtool 4 sync src/ one:file
    ucxtool 6 sync one:missing .
    ucxtool 3 sync src down:
    fails_with peer 'No route to host'
    run -6 "$UCXTOOL" send src one:/tmp/
    [[ $output == *"'ucxtool sync'"* ]]
    run -2 "$UCXTOOL" get one:file .
    [[ $output == *"'ucxtool sync'"* ]]
}

@test "send and get have the same abilities against a listener" {
    make_source
    serve_dir
    ucxtool 0 send "$SERVED" src --exclude '*.o' --encrypt
    [[ ! -e served/src/b.o ]]
    ucxtool 0 send "$SERVED" src --as renamed.o --exclude /src/large --exclude '*.o'
    [[ -d served/renamed.o && ! -e served/renamed.o/large ]]
    rm -r served/renamed.o
    ucxtool 0 send "$SERVED" src -n --skip-unchanged
    changes_are 'send src/b.o'
    ucxtool 0 send "$SERVED" src --skip-unchanged
    holds '.results[0] | .skipped_files == 5 and .sent_bytes == 3893 and (.encrypted | not)'
    mkdir back
    ucxtool 0 get "$SERVED" src --dir back -P 2
    same_trees src back/src
    change_at served/src/large 0 10
    ucxtool 0 get "$SERVED" . --dir back --skip-unchanged --encrypt
    holds '.results[0].sent_bytes == 1048576'
    cmp served/src/large back/src/large
    ln -s "$PWD" served/out
    ucxtool 4 get "$SERVED" out/src --dir back
    ucxtool 4 get "$SERVED" ../src --dir back
    ucxtool 4 get "$SERVED" missing --dir back
    has_no_partial
}

@test "--bwlimit is never exceeded, by whichever end sends" {
    random_file file 1M
    serve_dir
    ucxtool 0 send "$SERVED" file --bwlimit 1024 --no-sync
    holds '.results[0].seconds > 0.95'
    ucxtool 0 get "$SERVED" file -o copy --bwlimit 2MB/s --no-sync
    holds '.results[0].bandwidth_bytes_per_s < 2100000'
    cmp file copy
}

@test "among thousands of files, exactly the changed ones are sent" {
    make_hosts one
    mkdir -p src/d{1..4}
    touch src/d{1..4}/f{1..1000}
    ucxtool 0 sync --no-sync src/ one:
    echo new >src/d1/f7
    chmod 600 src/d3/f900
    rm -r one/d4/f1
    ucxtool 0 sync -v --no-sync src/ one:
    changes_are 'send d1/f7' 'update d3/f900' 'update d4/' 'send d4/f1'
    holds '.results[0].skipped_files == 3998'
    same_trees src one
}

@test "odd operands neither delete nor replace what rsync would leave" {
    make_hosts one
    mkdir -p empty backup one/d same
    touch file backup/other one/d/.rc
    ucxtool 4 sync empty file
    [[ -f file ]]
    ucxtool 0 sync --delete 'one:~' backup/
    [[ -e backup/other && -e backup/one/d/.rc ]]
    ucxtool 0 sync --delete 'one:d/.*' backup/
    [[ -e backup/other && -e backup/.rc ]]
    ucxtool 6 sync --delete 'one:d/.?' backup/
    ucxtool 2 sync file 'one:~no-such-user'
    mkfifo 'same/fi*fo'
    ucxtool 0 sync --delete same/ "one:$PWD/same"
    ucxtool 0 sync --delete "one:$PWD/same/" same
    [[ -p 'same/fi*fo' ]]
}

@test "what an interrupted run left in a directory does not keep that from being deleted" {
    make_hosts one
    mkdir -p src/d one/copy/d
    random_file src/d/new 10M
    on_host_use one env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=nfs
    with_fault pause
    start_client sync src/ one:copy
    eventually test -e paused
    kill -TERM "$CLIENT"
    ends_with 143 "$CLIENT"
    compgen -G 'one/copy/d/.ucxtool-partial-in-*'
    rm -r src/d
    CLIENT_IN=()
    ucxtool 0 sync --delete --allow-empty-source src/ one:copy
    [[ -z $(ls -A one/copy) ]]
}
