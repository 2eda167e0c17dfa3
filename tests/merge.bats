# A merge into a tree that exists is all or nothing.
# bats file_tags=not:new-ucx
load merge

@test "no catchable signal, however often and to whichever process, cuts a merge short" {
    local processes signal
    old_and_new_trees
    own_clock
    receiver_has_fault pause-rename
    LISTENER_IN+=(env --default-signal)
    serve_dir
    start_client send "$SERVED" tree -P 2 --timeout 10
    eventually test -e paused
    mapfile -t processes < <(descendants "$LISTENER")
    for signal in TERM TERM INT HUP QUIT USR1 USR2 ALRM XCPU PIPE RTMIN TERM; do
        kill "-$signal" "$LISTENER" "${processes[@]}" 2>/dev/null || true
    done
    pass_time 12 # longer than the client's timeout, and than the listener gives its children
    touch go
    ends_with 0 "$CLIENT"
    warns 'the transfer was complete, and then'
    eventually are_gone "$LISTENER" "${processes[@]}"
    is_merged
    grep -q 'waiting until all of them are' listener.err
    grep -q 'every file had arrived, and is in place' listener.err
}

@test "recv finishes the merge before it ends by the signal, and the sender succeeds" {
    old_and_new_trees
    receiver_has_fault pause-rename
    start_server recv -q --dir served
    start_client send "$HOST" tree
    eventually test -e paused
    kill -USR1 "$SERVER"
    eventually grep -q 'waiting until' server.err
    touch go
    server_ends 138 '(.error.message | test("signal 10.*is in place$")) and .results[0].files == 11'
    ends_with 0 "$CLIENT"
    is_merged
}

@test "a sender that is interrupted in the merge says so, and the merge finishes" {
    old_and_new_trees
    receiver_has_fault pause-rename
    serve_dir
    start_client send "$SERVED" tree
    eventually test -e paused
    kill -TERM "$CLIENT"
    ends_with 143 "$CLIENT"
    fails_with interrupted 'either all of it in place or none$'
    touch go
    eventually is_idle
    is_merged
    REPORT=$LOG holds '.ok'
}

@test "a signal before the merge changes nothing" {
    old_and_new_trees
    receiver_has_fault pause-sync
    touch tree/{1..100}
    start_server recv -q --dir served
    start_client send "$HOST" tree
    eventually test -e paused
    kill -TERM "$SERVER"
    server_ends 143 '.error.message | test("no file was changed; what has arrived is kept")'
    ends_with 3 "$CLIENT"
    fails_with peer 'no file was changed'
    is_old
}

@test "a rename that fails undoes those before it, with hard links and without" {
    local fault
    old_and_new_trees
    for fault in bad-rename bad-rename,no-links bad-rename,nfs bad-rename,nfs,no-links; do
        receiver_has_fault "$fault"
        serve_dir
        ucxtool 6 send "$SERVED" tree
        fails_with system 'Input/output error; no file was changed$'
        eventually is_idle
        is_old
        has_no_partial
    done
    receiver_has_fault no-links
    serve_dir
    ucxtool 0 send "$SERVED" tree
    is_merged
}

# at_every_step FAULT CHECK: a sync that adds, replaces and deletes meets the fault at one step after
# another. The check gets its status.
at_every_step() {
    local step status
    mkdir -p source/{sub,added} before/{sub,gone}
    echo new | tee source/{replaced,sub/replaced,sub/extra,added/file} >/dev/null
    echo older | tee before/{replaced,sub/replaced,stale,gone/file} >/dev/null
    find before -exec touch -d 2001-02-03 {} +
    for ((step = 1; step < 50; step++)); do
        rm -rf copy struck
        cp -a before copy
        status=0
        LD_PRELOAD=$BUILD/tests/fault.so FAULT=$1 FAULT_STEP=$step \
            "$UCXTOOL" sync --delete source/ copy -q 2>stderr || status=$?
        [[ -e struck ]] || break
        echo "step $step: status $status"
        "$2" "$status"
    done
    ((step > 8 && status == 0))
    same_trees source copy
}

is_all_or_nothing() { # STATUS
    if (($1 == 0)); then
        same_trees source copy
    else
        (($1 == 6))
        same_trees before copy
    fi
}

is_finished_by_next() { # STATUS
    (($1 == 3))
    ucxtool 0 sync --delete source/ copy
    same_trees source copy
}

@test "a failure at any step of a merge is made up for, or undone" {
    at_every_step fail-step is_all_or_nothing
}

# bats test_tags=not:sanitized
@test "a kill at any step of a merge is reported, and the next sync finishes it" {
    at_every_step kill-step is_finished_by_next
}

@test "a disk that fails after the renames gives status 6, and says that the files are in place" {
    old_and_new_trees
    receiver_has_fault bad-disk-later
    serve_dir
    ucxtool 6 send "$SERVED" tree
    fails_with system 'cannot sync .*in place, but may not be on the disk'
    same_trees merged served/tree
}

@test "undoing a merge spares a file that another client has put there meanwhile" {
    local names report
    mkdir -p tree served/tree
    echo new | tee tree/{1..9} >/dev/null
    mapfile -t names < <(ls -U tree)
    receiver_has_fault pause-rename
    serve_dir
    start_client send "$SERVED" tree
    report=$REPORT
    eventually test -e paused
    ucxtool 0 put "$SERVED" "tree/${names[6]}" <<<theirs
    mkdir "served/tree/${names[8]}"
    touch go
    ends_with 6 "$CLIENT"
    REPORT=$report holds '.error.message | test("Is a directory; no file was changed$")'
    [[ $(find served/tree -type f -exec cat {} +) == theirs && -d served/tree/${names[8]} ]]
}

# Kills these of the listener's processes in the middle of the merge.
killed_in_merge() { # runner|server|all [OPTION...]
    local server victims
    receiver_has_fault pause-rename
    serve_dir
    start_client send "$SERVED" tree "${@:2}"
    eventually test -e paused
    server=$(pgrep -P "$LISTENER")
    mapfile -t victims < <(descendants "$server")
    case $1 in
    runner) kill -KILL "$(runners_of "$server")" ;;
    server) kill -KILL "$server" ;;
    all) kill -KILL "$(pgrep -P "$server" -x ucx-cleanup)" "$server" ;;
    esac
    ends_with 3 "$CLIENT"
    eventually are_gone "${victims[@]}"
    eventually is_idle
    touch go
}

@test "after SIGKILL both ends say that the tree is half merged, and --resume finishes it" {
    local victim
    old_and_new_trees
    for victim in runner server all; do
        killed_in_merge "$victim"
        fails_with peer 'old and some new; to finish.* --resume'
        grep -q 'old and some new; to finish.* --resume' listener.err
        run -1 diff -r --no-dereference merged served/tree
        ucxtool 0 send "$SERVED" tree --resume
        warns 'cut off in the middle of its merge'
        is_merged
        rm -r served/tree
        cp -a old served/tree
    done
}

@test "a later failure does not forget an unfinished merge" {
    old_and_new_trees
    killed_in_merge server
    ucxtool 4 send "$SERVED" tree --no-clobber
    fails_with refused 'the merge is unfinished'
    eventually is_idle
    ucxtool 0 send "$SERVED" tree
    warns 'cut off in the middle of its merge'
    is_merged
}

@test "--resume finishes a killed merge with --no-clobber too, and still spares other files" {
    mkdir -p tree served/tree
    echo new | tee tree/{1..9} >/dev/null
    killed_in_merge all --no-clobber
    echo theirs | tee tree/theirs >served/tree/theirs
    ucxtool 4 send "$SERVED" tree --no-clobber --resume
    fails_with refused 'tree/theirs exists'
    rm tree/theirs served/tree/theirs
    ucxtool 0 send "$SERVED" tree --no-clobber --resume
    diff -r tree served/tree
    has_no_partial
}

@test "the killed merge of a second writer can be finished too" {
    local first
    mkdir -p tree served/tree
    echo new | tee tree/{1..9} >/dev/null
    mkfifo idle
    exec 5<>idle
    serve_dir
    rmdir served/tree
    start_client send "$SERVED" --as tree <idle
    first=$CLIENT
    eventually runners_of "$first"
    echo started >&5
    eventually compgen -G 'served/.ucxtool-partial-*-0/tree'
    mkdir served/tree
    killed_in_merge server --no-clobber
    kill "$first"
    eventually test ! -e served/.ucxtool-partial-*-0
    ucxtool 0 send "$SERVED" tree --no-clobber --resume
    warns 'cut off in the middle of its merge'
    diff -r tree served/tree
    has_no_partial
}

# The listener runs this in a mount namespace of its own. $SEEN is the test's directory as it sees it.
serve_after() { # COMMAND
    needs_namespaces
    LISTENER_IN=(unshare --mount sh -c "$1"' && exec "$@"' sh "${LISTENER_IN[@]}")
    serve_dir
    SEEN=/proc/$LISTENER/cwd
}

@test "a mounted file, a read-only mount and another user's directory are refused before any data moves" {
    old_and_new_trees
    echo old >outside
    serve_after 'mount --bind outside served/tree/b/2'
    ucxtool 4 send "$SERVED" tree
    fails_with refused 'tree/b/2 is a mount point'
    ucxtool 0 put "$SERVED" tree/b/2 tree/b/2 --offset 0
    [[ $(<outside) == new ]]
    serve_after 'mount --bind -o ro served/tree/b served/tree/b'
    ucxtool 6 send "$SERVED" tree
    fails_with system 'tree/b/.*: Read-only file system$'
    chown 65534 served/tree/b
    without_privilege
    serve_dir
    ucxtool 6 send "$SERVED" tree
    fails_with system 'tree/b/.*: Permission denied$'
    is_old
    eventually has_no_partial
}

@test "an immutable or append-only file or directory is refused before any data moves" {
    local row
    old_and_new_trees
    serve_after 'mount -t tmpfs none served && cp -a old served/tree'
    chattr +i "$SEEN/served/tree/kept" || skip "the kernel's tmpfs has no immutable flag"
    for row in '4 i b/2' '4 a b/2' '6 i b' '6 a b'; do
        read -r status flag name <<<"$row"
        chattr "+$flag" "$SEEN/served/tree/$name"
        ucxtool "$status" send "$SERVED" tree
        holds '.error.message | test("tree/b/.*(immutable or append-only|Operation not permitted$)")'
        same_trees old "$SEEN/served/tree"
        chattr "-$flag" "$SEEN/served/tree/$name"
    done
}

@test "a tree is merged across mount points, without using the room beside them" {
    old_and_new_trees
    random_file tree/b/large 12M
    cp -a tree/. merged
    serve_after 'mount -t tmpfs -o size=1m none served && cp -a old served/tree &&
        mount -t tmpfs none served/tree/b && cp -a old/b/. served/tree/b'
    start_paused tag tree --as tree
    kill -KILL "$CLIENT"
    eventually is_idle
    diff -r -x '.ucxtool-partial-*' --no-dereference old "$SEEN/served/tree"
    ucxtool 0 send "$SERVED" tree --resume -P 2
    holds '.results[0].resumed_bytes > 0'
    same_trees merged "$SEEN/served/tree"
    [[ $(ls -A "$SEEN/served") == tree ]]
    ucxtool 0 send "$SERVED" tree/b --as tree/b
}

@test "a tree is merged although its parent cannot be written to" {
    old_and_new_trees
    chmod 555 served
    without_privilege
    start_server recv -q --dir served
    ucxtool 0 send "$HOST" tree
    server_ends 0
    is_merged
    serve_dir
    ucxtool 6 send "$SERVED" tree --as other
    fails_with system 'Permission denied'
    [[ $(stat -c %a served) == 555 ]]
    chmod 755 served
}

@test "--no-clobber leaves the modes of directories, which are otherwise copied" {
    mkdir -p {served/,}tree/{private,shared,sticky,locked,empty}
    chmod 755 tree/*
    touch tree/{private,shared,sticky,locked}/new
    chmod 700 served/tree/{private,empty}
    ((EUID != 0)) || chgrp 4321 served/tree/shared
    chmod 2770 served/tree/shared
    chmod 1777 served/tree/sticky
    chmod 555 served/tree/locked
    touch -d 2001-02-03 served/tree/empty
    ((EUID != 0)) || LISTENER_IN=(setpriv --bounding-set '-dac_override,-fowner,-fsetid' --inh-caps -all)
    serve_dir
    ucxtool 0 send "$SERVED" tree --no-clobber
    [[ $(stat -c %a served/tree/* | xargs) == '700 555 700 2770 1777' ]]
    [[ $(stat -c %y served/tree/empty) == 2001-02-03* ]]
    diff -r tree served/tree
    ucxtool 0 send "$SERVED" tree
    same_trees tree served/tree
}

# Prints the group, the set-group-id bit and the ACLs of all that is under a directory.
inherited_under() {
    (cd "$1" && find . -mindepth 1 -printf '%P %G ' -perm -2000 -printf 'set-gid\n' -o -printf '\n' | sort &&
        find . -mindepth 1 | sort | xargs getfacl --numeric)
}

@test "merged files get a directory's group and default ACL, as with cp" {
    local fault
    ((EUID == 0)) || skip "needs root, to give a directory another group"
    command -v setfacl >/dev/null || skip "needs setfacl"
    mkdir -p tree/{group/new/deeper,acl/new,plain}
    touch tree/{group/{,new/,new/deeper/},acl/{,new/},plain/}file
    ln -s file tree/group/link
    chmod 2755 tree/group
    for fault in none nfs; do
        rm -rf served by-cp
        mkdir -p {served,by-cp}/tree/{group,acl,plain}
        chgrp 4321 {served,by-cp}/tree/group
        chmod 2755 {served,by-cp}/tree/group
        setfacl -d -m u:1234:rx {served,by-cp}/tree/acl
        # What the listener's own directory passes on must not reach the others.
        chgrp 999 served
        chmod g+s served
        setfacl -d -m u:999:rwx served
        cp -r tree by-cp/
        receiver_has_fault "$fault"
        serve_dir
        ucxtool 0 send "$SERVED" tree
        inherited_under by-cp/tree >expected
        inherited_under served/tree | diff expected -
        grep -q 'user:1234' expected
    done
}
