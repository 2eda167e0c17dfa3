# No copy is open to more people than its source, and every mode and owner is set or the run fails.
# bats file_tags=not:new-ucx
load sync

modes_of() {
    stat -c %a "$@" | xargs
}

needs_acls() {
    ((EUID == 0)) || skip "needs root, to give files other owners"
    command -v setfacl >/dev/null || skip "needs setfacl"
}

# Whether the user 4002, in these groups alone, can read the file. Its directories are not asked.
is_readable() { # FILE GID
    setpriv --reuid 4002 --regid "$2" --clear-groups cat /dev/stdin <"$1" >/dev/null 2>&1
}

@test "put, get and a redirected stdin keep a private file private, new or replaced" {
    local mode
    umask 022
    echo secret >file
    serve_dir
    for mode in 600 640 644; do
        chmod "$mode" file
        cp -p file served/source
        rm -f {,served/}new served/piped
        install -m 666 /dev/null served/old
        install -m 644 /dev/null old
        install -m 644 /dev/null served/in-place
        ucxtool 0 put "$SERVED" in-place file --offset 0
        [[ $(modes_of served/in-place) == "$mode" ]]
        ucxtool 0 put "$SERVED" new file
        ucxtool 0 put "$SERVED" old <file
        ucxtool 0 send "$SERVED" --as piped <file
        ucxtool 0 get "$SERVED" source -o new
        ucxtool 0 get "$SERVED" source -o old --offset 1
        [[ $(modes_of served/{new,old,piped} new old) == "$mode $mode $mode $mode $mode" ]]
    done
    echo public | ucxtool 0 put "$SERVED" from-pipe
    [[ $(modes_of served/from-pipe) == 644 ]]
}

@test "a source's ACL is not kept, and nobody gains by that" {
    needs_acls
    mkdir -p src/dir
    install -m 600 /dev/null src/granted
    install -m 644 /dev/null src/denied
    chmod 700 src src/dir
    setfacl -m u:4001:rwx src src/{dir,granted}
    setfacl -m u:4002:- src/denied
    ucxtool 0 sync src/ copy
    [[ $(modes_of copy copy/{dir,granted,denied}) == '700 700 600 600' ]]
    ucxtool 0 sync -v src/ copy
    holds '.results[0].changes == []'
    serve_dir
    ucxtool 0 put "$SERVED" put src/granted
    ucxtool 0 send "$SERVED" src
    ucxtool 0 get "$SERVED" src --dir copy
    [[ $(modes_of served/{put,src/granted} copy/src/granted) == '600 600 600' ]]
}

@test "a replaced output keeps its ACL, and a directory's default ACL opens no private file" {
    needs_acls
    echo new >file
    chmod 666 file
    mkdir served shared
    install -m 600 -g 4000 /dev/null served/out
    setfacl -m u:4001:rw served/out
    getfacl -n served/out >before
    serve_dir
    ucxtool 0 put "$SERVED" out file
    getfacl -n served/out | diff before -
    setfacl -d -m u:4002:r shared
    chmod 640 file
    ucxtool 0 sync file shared/
    run ! is_readable shared/file 4002
    chmod 644 file
    ucxtool 0 sync file shared/
    is_readable shared/file 4002
    chmod 640 file shared/file
    ucxtool 0 sync file shared/
    run ! is_readable shared/file 4002
    ucxtool 0 sync --exact-modes file shared/
    is_readable shared/file 4002
}

@test "a group that has rights of its own is kept, or else loses them" {
    as_user 4001 4100 4200
    mkdir src out out/project
    chgrp 4100 out/project
    chmod 2775 out/project
    install -m 640 -o 4001 -g 4200 /dev/null src/member
    install -m 664 -o 4001 -g 4300 /dev/null src/stranger
    install -m 644 -o 4001 -g 4200 /dev/null src/public
    chown -R 4001 out
    ucxtool 0 sync src/* out/
    [[ $(stat -c %a:%g out/{member,stranger,public} | xargs) == '640:4200 644:4100 644:4100' ]]
    ucxtool 0 sync -v src/* out/
    holds '.results[0].changes == []'
    ucxtool 0 sync src/* out/project/
    [[ $(stat -c %a:%g out/project/member) == 600:4100 ]]
    warns 'a mode was narrowed.*--exact-modes'
    ucxtool 0 sync --exact-modes src/* out/project/
    [[ $(stat -c %a:%g out/project/member) == 640:4100 ]]
    holds '.warnings == []'
    ucxtool 0 sync -a src/* out/project/
    [[ $(stat -c %a:%g out/project/{member,stranger,public} | xargs) == '640:4200 644:4100 644:4200' ]]
}

@test "-a keeps owners and groups as root, in either direction" {
    local operands
    ((EUID == 0)) || skip "needs root, to give files other owners"
    make_hosts one
    make_source
    chown -hR 4001:4200 src
    chown 4002 src/a
    chmod 4750 src/a
    owners_of() { (cd "$1" && find . -printf '%P %U %G %m\0' | LC_ALL=C sort -z); }
    for operands in 'src/ one:copy' "one:$PWD/src/ one/copy"; do
        rm -rf one/copy
        # shellcheck disable=SC2086 # They are two words.
        ucxtool 0 sync -a $operands
        cmp <(owners_of src) <(owners_of one/copy)
    done
    chown 4003:4300 src/large
    ucxtool 0 sync -av src/ one:copy
    changes_are 'update large'
    cmp <(owners_of src) <(owners_of one/copy)
}

@test "groups are matched by name, and a number that is another group's there is not used" {
    own_mounts
    make_hosts one
    install -m 640 -g 4200 /dev/null known
    install -m 640 -g 4300 /dev/null unknown
    printf 'lab:x:4200:\nmine:x:4300:\n' >group-here
    printf 'lab:x:4201:\nothers:x:4300:\n' >group-there
    in_mounts mount --bind group-here /etc/group
    printf '#!/bin/sh\nmount --bind %s /etc/group && exec "$@"\n' "$PWD/group-there" >there
    on_host_use one unshare --mount sh "$PWD/there"
    ucxtool 0 sync -a known unknown one:
    [[ $(stat -c %a:%g one/{known,unknown} | xargs) == '640:4201 600:0' ]]
}

@test "a mode or a time that only another user can set fails the run, which changes nothing" {
    local victim
    as_user 4001 4100
    mkdir -p src/dir
    echo data >src/file
    chown -R 4001:4100 src
    for victim in file dir .; do
        rm -rf copy
        cp -a src copy
        chown 4002 "copy/$victim"
        chmod 777 "copy/$victim"
        rm -f copy/dir/new
        install -o 4001 /dev/null src/new
        describe_files copy >before
        ucxtool 6 sync src/ copy
        fails_with system "cannot set the mode and time of .*another user's"
        describe_files copy | diff before -
        rm src/new
    done
}

@test "--omit-dir-times and --omit-dir-modes let a user add to another user's directory" {
    as_user 4001 4100
    mkdir -p {src,copy}/dir
    touch src/dir/file
    chown -R 4002:4100 src copy
    chmod 775 {src,copy}{,/dir}
    ucxtool 6 sync src/ copy
    fails_with system 'give --omit-dir-times'
    ucxtool 0 sync -O src/ copy
    mkdir src/dir/new
    chmod 755 src src/dir{,/new}
    ucxtool 6 sync -O src/ copy
    fails_with system 'and --omit-dir-modes'
    ucxtool 0 sync -O --omit-dir-modes src/ copy
    diff -r src copy
    [[ $(modes_of copy copy/dir{,/new}) == '775 775 755' ]]
}

@test "a set-id bit goes with the source's, and is never given to a copy with another owner" {
    mkdir src
    echo data | tee src/{cleared,kept} >/dev/null
    chmod 4755 src/*
    cp -a src copy
    chmod 755 src/cleared
    install -m 4755 /dev/null src/new
    ucxtool 0 sync src/ copy
    [[ $(modes_of copy/{cleared,kept,new}) == '755 4755 755' ]]
}

@test "a new mode does not reach another name of the same file" {
    mkdir src copy
    echo data >src/private
    cp -p src/private src/public
    chmod 600 src/private
    chmod 644 src/public
    cp -p src/private copy/
    ln copy/private copy/public
    ucxtool 0 sync src/ copy
    [[ $(modes_of copy/{private,public}) == '600 644' ]]
    ln src/private src/private2
    ln src/public src/public2
    ln -f copy/private copy/public
    ucxtool 0 sync -H src/ copy
    [[ $(modes_of copy/{private,public}{,2}) == '600 600 644 644' ]]
}

@test "a destination that takes the contents of several directories is as private as any of them" {
    install -d -m 755 public
    install -d -m 700 private
    ucxtool 0 sync public/ private/ copy
    [[ $(modes_of copy) == 700 ]]
}

@test "a private directory is closed before its first file arrives, new or old" {
    local made
    mkdir -p src/sub
    touch src/sub/{1..9} src/{1..9}
    chmod 700 src src/sub
    with_fault pause-rename
    for made in false true; do
        rm -rf copy paused go
        if $made; then install -d -m 755 copy copy/sub; fi
        start_client sync src/ copy
        eventually test -e paused
        [[ -z $(find copy -name '.ucxtool-*' -prune -o -type d -perm /077 -print) ]]
        touch go
        ends_with 0 "$CLIENT"
    done
}
