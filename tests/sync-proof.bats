# The commit proves what the plan assumed, and sync never takes a changed file for unchanged.
# bats file_tags=not:new-ucx
load sync

# Makes "src" and "copy". A sync with --delete sends one file, and skips, updates or deletes the rest.
plan_of_every_kind() {
    rm -rf src copy
    mkdir -p src/{dir,quiet}
    echo data | tee src/{skipped,updated,sent,dir/skipped} >/dev/null
    ln -s skipped src/link
    cp -a src copy
    mkdir -p copy/gone/deep
    echo old | tee copy/{sent,extra,gone/deep/file} >/dev/null
    chmod 600 src/updated
}

@test "a change to anything that the plan skips, updates or deletes stops the commit" {
    local path change
    while read -r path change; do
        plan_of_every_kind
        start_before_commit sync --delete --exclude '*.ckpt' src/ copy
        (cd copy && eval "$change")
        describe_files copy >before
        commit_ends_with 7
        fails_with unsettled "another writer changed (.*/)?$path .*no file was changed"
        describe_files copy | diff before -
        has_no_partial
    done <<'END'
skipped echo DATA >skipped; touch -r ../src/skipped skipped
skipped rm skipped
skipped chmod 666 skipped
dir mv dir old.ckpt; cp -a old.ckpt dir
quiet chmod 777 quiet
link ln -sfn other link
updated echo DATA >updated
extra echo more >>extra
gone/deep/file echo more >>gone/deep/file
gone/deep/late touch gone/deep/late
gone/deep touch gone/deep/model.ckpt
quiet/late touch quiet/late
END
}

@test "a change that the plan does not depend on leaves it valid" {
    plan_of_every_kind
    start_before_commit sync --delete --exclude '*.ckpt' src/ copy
    echo precious | tee copy/{,dir/,quiet/}model.ckpt >copy/sent
    rm copy/{extra,gone/deep/file}
    commit_ends_with 0
    diff -r -x model.ckpt src copy
    [[ $(find copy -name model.ckpt | wc -l) == 3 ]]
    plan_of_every_kind
    start_before_commit sync src/ copy
    touch copy/{late,quiet/late}
    commit_ends_with 0
}

@test "a file that arrives in a directory just as it is deleted undoes the merge" {
    plan_of_every_kind
    with_fault pause-delete
    start_client sync --delete src/ copy --timeout 100
    eventually test -e paused
    echo precious >copy/gone/deep/late
    touch go
    ends_with 7 "$CLIENT"
    [[ $(cat copy/{gone/deep/late,extra,sent} | xargs) == 'precious old old' ]]
}

@test "so does a file from a program whose working directory has been moved aside" {
    plan_of_every_kind
    touch src/new{1..9}
    exec 5<copy/gone
    with_fault pause-rename
    start_client sync --delete --exclude '*.ckpt' src/ copy --timeout 100
    eventually test -e paused
    echo precious >/dev/fd/5/model.ckpt
    touch go
    ends_with 7 "$CLIENT"
    [[ $(<copy/gone/model.ckpt) == precious ]]
}

@test "of two overlapping syncs, the copy is that of the one that succeeds, in every direction" {
    local operands version
    make_hosts one two
    for version in v1 v2 v3; do
        mkdir "$version"
        echo "$version" | tee "$version/config" >"$version/weights"
    done
    cp -p v1/config v2/
    on_host_use one env -u FAULT
    on_host_use two env -u FAULT
    for operands in 'v2/ one/copy' 'v2/ one:copy' "two:$PWD/v2/ one/copy" 'v2/ one,two:copy'; do
        ucxtool 0 sync v1/ one/copy
        # shellcheck disable=SC2086 # They are two words.
        start_before_commit sync $operands
        ucxtool 0 sync v3/ one/copy
        commit_ends_with 7
        diff -r v3 one/copy
    done
    diff -r v2 two/copy
}

@test "merges into a directory and into one below it take turns" {
    local order first
    mkdir -p {outer,inner}/sub
    echo outer | tee outer/sub/{1..9} >/dev/null
    echo inner! | tee inner/sub/{1..9} >/dev/null
    for order in 'outer/ copy inner/sub/ copy/sub' 'inner/sub/ copy/sub outer/ copy'; do
        read -ra order <<<"$order"
        rm -rf copy paused go
        mkdir -p copy/sub
        CLIENT_IN=()
        with_fault pause-rename
        start_client sync "${order[@]:0:2}" --timeout 100
        first=$CLIENT
        eventually test -e paused
        CLIENT_IN=()
        with_fault impatient
        ucxtool 4 sync "${order[@]:2}"
        fails_with refused 'another transfer has been merging'
        touch go
        ends_with 0 "$first"
        diff -r "${order[@]:0:2}"
    done
}

rebuild() { # FILE TEXT
    echo "$2" >"$1"
    touch -d @1700000000 "$1"
}

@test "a rebuilt file with the same size and time is sent, whatever the sender's clock" {
    local fault
    make_hosts one
    mkdir src
    on_host_use one env -u FAULT
    for fault in none slow-clock; do
        CLIENT_IN=()
        with_fault "$fault"
        rebuild src/file one
        ucxtool 0 sync src/ one:copy
        rebuild src/file two
        ucxtool 0 sync -v src/ one:copy
        changes_are 'send file'
        [[ $(<one/copy/file) == two ]]
    done
}

# Only reading could show the change to the copy "same", so it shows what was not read.
@test "an old source is not read, unless a fraction of a second differs or its ctime has moved" {
    mkdir src
    rebuild src/same one
    rebuild src/linked one
    rebuild src/fraction one
    eventually has_aged src/fraction
    ucxtool 0 sync src/ copy
    rebuild copy/same two
    rebuild copy/fraction two
    touch -d @1700000000.7 copy/fraction
    ucxtool 0 sync -v src/ copy
    changes_are 'send fraction'
    # A copy that has been read and found the same is not read again.
    ln src/linked elsewhere
    ucxtool 0 sync -v src/ copy
    holds '.results[0].changes == []'
    rebuild copy/linked two
    ucxtool 0 sync -v src/ copy
    holds '.results[0].changes == []'
}

@test "a source that is rebuilt before the copy is renamed or linked is found by the next run" {
    mkdir src
    rebuild src/file one
    start_before_commit sync src/ copy
    rebuild src/file two
    eventually has_aged src/file
    commit_ends_with 0
    cp -al copy snapshot
    ucxtool 0 sync src/ copy
    [[ $(cat copy/file snapshot/file | xargs) == 'two one' ]]
}

@test "files with a fixed time are told apart by their sources, however old those are" {
    mkdir v1 v2
    rebuild v1/file one
    rebuild v2/file two
    eventually has_aged v2/file
    ucxtool 0 sync v1/ copy
    ucxtool 0 sync v2/ copy
    [[ $(<copy/file) == two ]]
    ucxtool 0 sync v1/ copy
    [[ $(<copy/file) == one ]]
}

@test "an undone merge does not make an old file look unchanged" {
    local file
    mkdir src
    for file in src/{1..9}; do rebuild "$file" one; done
    ucxtool 0 sync src/ copy
    for file in src/{1..9}; do rebuild "$file" two; done
    eventually has_aged src/9
    with_fault bad-rename
    ucxtool 6 sync src/ copy
    CLIENT_IN=()
    ucxtool 0 sync src/ copy
    same_trees src copy
}

@test "--delete refuses a source with no files, unless it is allowed" {
    local operands
    make_hosts one two
    mkdir -p disk/lost+found other {one,two}/copy/disk
    touch other/file {one,two}/copy/{precious,disk/precious}
    for operands in 'disk/ one/copy' 'disk one:copy' "one:$PWD/disk/ one/copy" 'disk/ one,two:copy' \
        'other/ disk/ one/copy' 'other/ disk one/copy' '-n disk/ one/copy'; do
        # shellcheck disable=SC2086 # They are several words.
        ucxtool 4 sync --delete $operands
        holds '.error.message | test("a source has no files.*--allow-empty-source")'
        [[ $(find one two -name precious | wc -l) == 4 ]]
    done
    ucxtool 0 sync --delete disk other one:new
    ucxtool 0 sync --delete --allow-empty-source disk/ one,two:copy
    same_trees disk two/copy
}

@test "a pull of a directory fails if that is a dangling symlink or a file" {
    local name
    make_hosts served
    ln -s /unmounted served/latest
    touch served/file
    serve_dir
    for name in latest/ file/ 'lat*/'; do
        ucxtool 6 sync "served:$name" copy
        [[ ! -e copy ]]
    done
    mkdir copy
    ucxtool 4 get "$SERVED" latest/ --dir copy
    ucxtool 4 get "$SERVED" file/ --dir copy
    [[ -z $(ls -A copy) ]]
}

@test "a merge on this host finishes after the client is interrupted or killed" {
    local signal processes
    make_hosts one
    mkdir src
    echo new | tee src/{1..9} >/dev/null
    with_fault pause-rename
    for signal in 'TERM one/copy' 'KILL one/copy' 'TERM one:copy'; do
        rm -rf {,one/}{paused,go} one/copy
        start_client sync src/ "${signal#* }"
        eventually sh -c 'test -e paused || test -e one/paused'
        mapfile -t processes < <(descendants "$CLIENT")
        kill "-${signal% *}" "$CLIENT"
        if [[ $signal == 'TERM one/copy' ]]; then
            eventually grep -q 'waiting until' stderr
        else
            eventually are_gone "$CLIENT"
        fi
        touch go one/go
        eventually are_gone "$CLIENT" "${processes[@]}"
        same_trees src one/copy
    done
}

@test "a host that is killed in its merge is named as half merged, with advice that works" {
    local hosts fault
    make_hosts one two
    mkdir src
    echo new | tee src/{1..9} >/dev/null
    for hosts in two one,two; do
        for fault in die-in-rename kill-peer-in-rename; do
            rm -rf {one,two}/copy
            on_host_use two env "LD_PRELOAD=$BUILD/tests/fault.so" "FAULT=$fault"
            ucxtool 3 sync src/ "$hosts:copy"
            holds '.error.message | test("old and some new; to finish.*, run it again") and (test("--resume") | not)'
        done
    done
    rm two.prefix
    ucxtool 0 sync src/ one,two:copy
    warns 'cut off in the middle of its merge'
    same_trees src two/copy
}

@test "a lock that cannot be made, or a guard that cannot start, fails the transfer" {
    mkdir src
    touch src/{a,b}
    with_fault full-at-lock
    ucxtool 6 sync src/ copy
    fails_with system 'cannot lock the directory.*No space left'
    CLIENT_IN=()
    with_fault no-pipes
    ucxtool 6 sync src/ copy
    fails_with system 'cannot start the process that guards'
    [[ ! -e copy ]]
}

@test "a file that is written to during the merge does not get its source's time" {
    mkdir src copy
    echo same | tee src/{1..9} {src,copy}/updated >/dev/null
    touch -d 2001-02-03 src/updated
    with_fault pause-rename
    start_client sync -c src/ copy
    eventually test -e paused
    echo edit >copy/updated
    touch -d 2002-03-04 copy/updated
    touch go
    ends_with 7 "$CLIENT"
    [[ $(ls copy) == updated && $(stat -c %y copy/updated) == 2002-03-04* ]]
}

@test "--delete refuses to remove its own source, and changes nothing" {
    local sources
    make_hosts one
    mkdir -p one/dst/{sub,deep/er,twice/twice} other
    seq 9 | tee one/dst/{old,sub/a,deep/er/b,twice/c,twice/twice/d} >other/e
    ln -s one/dst/sub link
    describe_tree one >before
    for sources in one/dst/{sub,deep/er,twice}/ link/ 'other/ one/dst/sub/a' 'other/ one/dst/deep/er'; do
        read -ra sources <<<"$sources"
        ucxtool 4 sync --delete "${sources[@]}" one/dst
        holds '.error.message | test("is a source of this transfer")'
    done
    ucxtool 4 sync -n --delete one/dst/sub/ one/dst
    ucxtool 4 sync --delete one/dst/sub/ one:dst
    ucxtool 4 sync --delete one:dst/sub/ one/dst
    describe_tree one | diff before -

    # A source that nothing is deleted from may be there, and so may another name of one.
    ucxtool 0 sync --delete one/dst/sub one/dst
    ln other/e one/dst/second-name
    ucxtool 0 sync --delete --exclude /sub one/dst/sub/ other/e one/dst
    [[ $(cd one/dst && echo * sub/*) == 'a e sub sub/a' ]]
}

@test "--delete also knows its own source on another host that shares the file system" {
    make_hosts one
    mkdir -p one/dst/sub empty view
    seq 9 >one/dst/sub/a
    # As another client of a file server does, the overlay shows the same inodes on another device.
    own_mounts
    in_mounts mount -t overlay -o lowerdir=one/dst:empty overlay view || skip_even_in_ci "needs overlayfs"
    on_host_use one env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=nfs
    ucxtool 4 sync --delete view/sub/ one:dst
    fails_with refused 'is a source of this transfer'
    [[ $(ls -A one/dst) == sub && -s one/dst/sub/a ]]
}

@test "a merge can still be undone after a directory whose mode forbids searching it" {
    ((EUID == 0)) || skip "needs root, to read such a source"
    make_hosts one
    mkdir -p {src,one/copy}/closed/deep one/copy/gone
    echo new | tee src/closed/{1..9} >src/closed/deep/file
    echo older | tee one/copy/closed/{1..9} one/copy/closed/deep/stale >one/copy/gone/file
    chmod 600 src/closed
    describe_files one/copy >before
    on_host_use one setpriv --bounding-set -dac_override,-dac_read_search --inh-caps -all \
        env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=pause-rename
    exec 5<one/copy/gone
    start_client sync --delete src/ one:copy --timeout 100
    eventually test -e one/paused
    echo precious >/dev/fd/5/late
    touch one/go
    ends_with 7 "$CLIENT"
    rm one/copy/gone/late
    describe_files one/copy | diff before -
    ucxtool 0 sync --delete src/ one:copy
    same_trees src one/copy
    # The lock is removed from a destination that gets such a mode itself.
    ucxtool 0 sync src/closed/ one:second
    same_trees src/closed one/second
}
