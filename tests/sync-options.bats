# The options that sync shares with rsync, where the differential test in sync.bats does not reach.
# bats file_tags=not:new-ucx
load sync

names_are() { # DIRECTORY NAME...
    diff <(printf '%s\n' "${@:2}" | sort) <(find "$1" -mindepth 1 -printf '%P\n' | sort)
}

@test "symlinks that lead out of the sources get a warning, or are followed" {
    make_hosts one two
    mkdir -p blobs/sub src
    seq 9 | tee blobs/{a,sub/b} >src/own
    ln -s ../blobs/a src/file
    ln -s "$PWD/blobs/sub" src/dir
    ln -s own src/inside
    ucxtool 0 sync src/ plain
    holds '.warnings | length == 1 and (.[0] | test("may dangle.*2 in all.*-L"))'
    ucxtool 0 sync --copy-unsafe-links src/ one,two:copy
    holds '(.warnings | length) == 0'
    [[ -L two/copy/inside && ! -L two/copy/file && ! -L two/copy/dir ]]
    cmp blobs/sub/b two/copy/dir/b
    # The links in the old copy are replaced, and nothing is written through them.
    describe_tree blobs >before
    ucxtool 0 sync -L "one:$PWD/src/" plain
    [[ -z $(find plain -type l) ]]
    diff -r src plain
    describe_tree blobs | diff before -
}

@test "a followed symlink that dangles or makes a cycle is named, unless it is excluded" {
    mkdir -p src/sub dst/old
    ln -s nowhere src/dangling
    ln -s self src/self
    ucxtool 6 sync -L src/ copy
    holds '.error.message | test("src/dangling, a symlink that leads nowhere") and test("src/self")'
    rm src/self
    ln -s .. src/sub/up
    ucxtool 6 sync -L --exclude dangling src/ copy
    fails_with system 'src/sub/up leads back'
    [[ ! -e copy ]]
    ucxtool 0 sync -L --exclude dangling --exclude up src/ copy
    names_are copy sub

    seq 9 >dst/old/only
    ln -s ../dst/old/only src/new
    ucxtool 4 sync -L --delete-before --exclude dangling --exclude up src/ dst
    fails_with refused 'old/only in the destination is a source'
}

@test "--update keeps a newer file, and what it assumes is checked before the commit" {
    local name
    mkdir src dst
    echo source | tee src/{newer,older} >src/absent
    ln src/newer src/twin
    for name in newer older absent; do
        rm -f dst/*
        echo copy | tee dst/newer >dst/older
        touch -d '2020-01-01 00:00:00.2' src/*
        touch -d '2020-01-01 00:00:00.3' dst/newer
        touch -d '2019-01-01' dst/older
        start_before_commit sync -u src/ dst
        echo late >"dst/$name"
        commit_ends_with 7
        [[ $(<"dst/$name") == late ]]
    done
    ucxtool 0 sync -uH src/ dst
    [[ $(cat dst/{newer,older,absent,twin} | xargs) == 'copy source late source' ]]
}

@test "--update sends nothing for the other hard links of a file whose one name is newer" {
    local name other
    mkdir src
    seq 9 >src/a
    ln src/a src/b
    ln src/a src/c
    touch -d 2020-01-01 src/a
    for name in a b c; do
        rm -rf dst
        ucxtool 0 sync -H src/ dst
        rm "dst/$name"
        echo newer >"dst/$name"
        ucxtool 0 sync -uHv src/ dst
        holds '.results[0] | .skipped_files == 3 and (.changes | length) == 0'
        for other in dst/*; do
            [[ $other != "dst/$name" ]] || continue
            rm "$other"
            ucxtool 0 sync -uH src/ dst
            cmp src/a "$other"
            [[ $(stat -c %h "$other") == 2 && $(<"dst/$name") == newer ]]
        done
    done

    # The same size and time do not make a rebuilt file the same.
    seq 9 | tac >src/a
    touch -d 2020-01-01 src/a
    ucxtool 0 sync -uH src/ dst
    cmp src/a dst/a
    cmp src/a dst/b
}

@test "what has moved to the destination is not replaced by the symlink that was left for it" {
    local name
    mkdir -p src dst/step1
    seq 9 | tee dst/{log,step1/model} >src/a
    describe_files dst >before
    for name in log step1 step1/; do
        ln -s "$PWD/dst/$name" "src/${name%/}"
        ucxtool 4 sync --delete src/ dst
        fails_with refused "dst/${name%/} would be replaced by a symlink to itself"
        describe_files dst | diff before -
        rm "src/${name%/}"
    done
    # Another name of the file may become a symlink to it.
    ucxtool 0 sync src/ dst
    ln dst/a dst/b
    ln -s a src/b
    ucxtool 0 sync src/ dst
    [[ -L dst/b ]]
}

@test "a list of files works as people save it, and a bad one is refused by its cause" {
    make_hosts one
    make_source
    printf '\xef\xbb\xbfa\r\n\r\n  \r\n# note\r\n./sub/deep/d\r\na\r\n/empty' >list
    ucxtool 0 sync --files-from list src one:copy
    names_are one/copy a sub sub/deep sub/deep/d empty
    ucxtool 0 sync --files-from - "one:$PWD/src" pulled <list
    diff <(describe_files one/copy) <(describe_files pulled)

    ucxtool 0 sync --files-from list --exclude d src fewer
    names_are fewer a empty

    printf 'a \nsub/none\n' >list
    ucxtool 6 sync --files-from list src bad
    fails_with system 'src/a , whose line.*white space.*src/sub/none, which --files-from names'
    echo ../list >list
    ucxtool 2 sync --files-from list src bad
    fails_with usage 'plain path inside the source'
    echo sub/./c >list
    ucxtool 2 sync --files-from list src bad
    fails_with usage 'plain path inside the source'
    ucxtool 2 sync --files-from list src one bad
    fails_with usage 'takes one source'
    printf 'a\0\n\0' >list
    run -2 "$UCXTOOL" sync --files-from list src bad
    [[ $output == *UTF-16* && ! -e bad ]]
}

@test "a pull takes a list that is larger than other requests may be" {
    make_hosts one
    mkdir one/src
    touch one/src/{a,b,c}
    seq 600000 | sed 's|.*|./a|' >list
    echo b >>list
    ucxtool 0 sync --files-from list one:src copy
    names_are copy a b
}

@test "--mkpath makes the parents, but not in a dry run, and leaves none after a failure" {
    mkdir src
    seq 9 >src/a
    ucxtool 6 sync src/a new/er/name
    fails_with system 'new/er: No such file.*--mkpath'
    ucxtool 0 sync -n --mkpath src/a new/er/name
    start_before_commit sync --mkpath src/ new/er/copy
    mkdir new/er/copy/a
    commit_ends_with 4
    rm -r new
    ucxtool 6 sync --mkpath src/ "new/er/$(printf '%0300d' 0)"
    [[ ! -e new ]]
    ucxtool 0 sync --mkpath src/a new/er/name
    cmp src/a new/er/name
}

@test "a disk with room for one checkpoint takes the next with --delete-before" {
    own_mounts
    mkdir -p disk src/step1
    in_mounts mount -t tmpfs -o size=5m none disk
    random_file src/step1/model 3M
    seq 9 >src/config
    ucxtool 0 sync src/ disk/copy
    # Deleting this name changes the ctime of a file that the plan skips.
    in_mounts ln disk/copy/config disk/copy/step1/config
    touch -d 2020-01-01 src/step1/model
    ucxtool 0 sync -v src/ disk/copy
    holds 'any(.results[0].changes[]; . == {action: "update", path: "step1/model"})'
    mv src/step{1,2}
    ucxtool 6 sync --delete src/ disk/copy
    fails_with system 'No space left.*--delete-before'
    ucxtool 0 sync -n --delete-before src/ disk/copy
    in_mounts test -e disk/copy/step1/model
    ucxtool 0 sync --delete-before src/ disk/copy
    in_mounts diff -r src disk/copy
}

@test "--delete-before deletes nothing if the plan is refused, and nothing that was not planned" {
    mkdir -p src dst/old
    seq 9 | tee src/a >dst/old/b
    mkdir empty
    ucxtool 4 sync --delete-before empty/ dst
    start_before_commit sync --delete-before src/ dst
    [[ ! -e dst/old ]]
    mkdir dst/old
    echo late >dst/old/b
    commit_ends_with 7
    fails_with unsettled 'except by --delete-before'
    names_are dst old old/b
}

@test "on XFS, the unchanged blocks of a file need no second copy" {
    command -v mkfs.xfs >/dev/null || skip "needs mkfs.xfs"
    own_mounts
    mkdir disk
    truncate -s 300M image
    mkfs.xfs -q -m reflink=1 image
    in_mounts mount -o loop image disk || skip_even_in_ci "needs a kernel with XFS, and a loop device"
    random_file model 12M
    ucxtool 0 sync model disk/
    in_mounts fallocate -l "$(($(in_mounts df --output=avail -k disk | tail -1) - 8192))K" disk/filler
    change_at model 5000000 100
    ucxtool 0 sync model disk/
    in_mounts cmp model disk/model
}

@test "--delete keeps the namesakes of any number of special files" {
    local deep
    deep=$(printf '%0200d/' 1 2 3 4 5)
    mkdir -p {src,dst}/"$deep"
    (cd "src/$deep" && seq 1500 | xargs mkfifo && touch file)
    touch "dst/$deep"{7,extra}
    ucxtool 0 sync --delete src/ dst
    names_are "dst/$deep" 7 file
}

@test "a destination that is not writable takes changes in a directory that is" {
    mkdir -p src/{x,y} dst/{x,y}
    seq 9 | tee src/{f,x/g} >src/y/a
    cp -a src/{f,x} dst
    chown -R 4001 src dst/y
    as_user 4001 4001
    ucxtool 0 sync src/{f,x,y} dst
    diff -r src dst
}

@test "a destination inside its source is refused, unless it is excluded" {
    mkdir m
    seq 9 >m/a
    ucxtool 4 sync m/ m/sub
    fails_with refused "copied into itself.*--exclude '/sub'"
    ucxtool 0 sync --exclude /sub m/ m/sub
    ucxtool 4 sync m m/sub/
    fails_with refused "--exclude '/m/sub'"
    ucxtool 0 sync m/ m
    names_are m a sub sub/a
}

@test "options that change no result are accepted, and -h by itself is the help" {
    mkdir src dst
    touch src/a dst/old
    ucxtool 0 sync -avhzW --info=progress2 --stats --compress-level 1 --delete-after src/ dst
    names_are dst a
    ucxtool 0 sync --no-auth src/ dst
    holds '.warnings[0] | test("--no-auth has no effect")'
    run -0 "$UCXTOOL" sync -h
    [[ $output == Usage:* ]]
}
