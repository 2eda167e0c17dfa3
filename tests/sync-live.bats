# sync copies a tree that a job is still using.
# bats file_tags=not:new-ucx
load sync

# Starts a sync of "src" into "host/copy", and holds it after the listing, before any file is read.
start_listed() { # local|push|pull|chain [OPTION...]
    local CLIENT_IN=("${CLIENT_IN[@]}" env "PAUSE_AT=${AT:-prepare}") operands
    make_hosts host other
    case $1 in
    local) operands=(src/ host/copy) ;;
    push) operands=(src/ host:copy) ;;
    pull) operands=("other:$PWD/src/" host/copy) ;;
    chain) operands=(src/ 'other,host:copy') ;;
    esac
    rm -f paused go
    with_fault pause
    on_host_use host env -u FAULT
    on_host_use other env -u FAULT
    start_client sync "${operands[@]}" "${@:2}" --timeout 10m
    eventually test -e paused
}

goes_on_to() { # STATUS
    touch go
    ends_with "$1" "$CLIENT"
}

checkpoint() { # NAME
    mkdir -p "src/$1"
    echo "$1" | tee "src/$1/a" >"src/$1/b"
    ln -sfn "$1" src/latest
}

# Has the client run a command after each listing, and in a pull a second one before the next.
after_each_listing() { # COMMAND [COMMAND]
    CLIENT_IN=(env "ON_FRAME=case \$1 in prepare) $1 ;; list_again) ${2:-} ;; esac")
    with_fault on-frame
    on_host_use other env -u FAULT
}

@test "a log that is held open arrives as it was listed, and the next run sends the rest" {
    local way log
    for way in local push pull chain; do
        rm -rf src host other
        mkdir src
        random_file src/log 2M
        exec {log}>>src/log
        touch -d '1 minute ago' src/log
        cp src/log listed
        start_listed "$way"
        echo more >>src/log
        goes_on_to 0
        exec {log}>&-
        # On a busy machine the log may be too old to be taken for one, and is then listed again.
        cmp -s listed host/copy/log || cmp src/log host/copy/log
        ucxtool 0 sync src/ host/copy
        cmp src/log host/copy/log
    done
}

@test "a file that is rewritten to a greater length is not cut off, but read again" {
    local held
    mkdir src
    echo '{"loss": 9}' | tee src/closed >src/held
    echo fixed >src/other
    chmod 444 src/other
    exec {held}>>src/held
    start_listed pull
    echo '{"loss": 0.125}' | tee src/closed >src/held
    goes_on_to 0
    exec {held}>&-
    diff <(describe_files src) <(describe_files host/copy)
    holds '.results[0].size_bytes == 38 and .vanished == null and .changing == null'
}

@test "a change in the middle of a file costs only that file, and only its changed blocks" {
    local pairs
    for pairs in 1 3; do
        rm -rf src host
        mkdir src
        random_file src/large 40M
        seq 1000 | tee src/{a,b,c} >src/d
        AT=12 start_listed push --pairs "$pairs"
        change_at src/large 0 10
        truncate -s 39M src/large
        goes_on_to 0
        diff <(describe_files src) <(describe_files host/copy)
        holds '.results[0].resumed_bytes > 0'
    done
}

@test "what vanishes is left out and listed, as if the listing had come later" {
    local way
    for way in local push pull chain; do
        rm -rf src host other
        checkpoint step1
        mkdir -p host
        ucxtool 0 sync src/ host/copy
        checkpoint step2
        echo gone >src/gone
        start_listed "$way" --delete
        checkpoint step3
        rm -r src/{step1,step2,gone}
        goes_on_to 0
        diff <(describe_files src) <(describe_files host/copy)
        holds '["gone", "step2/", "step2/a", "step2/b"] - .vanished == []'
    done
}

@test "a link whose target vanishes is left out, and the copy keeps its old link and target" {
    checkpoint step1
    mkdir host
    ucxtool 0 sync src/ host/copy
    checkpoint step2
    rm -r src/step1
    start_listed push --delete
    rm -r src/step2
    goes_on_to 0
    [[ $(<host/copy/latest/a) == step1 && ! -e host/copy/step2 ]]
    holds 'any(.vanished[]; . == "latest")'
}

@test "a file that keeps changing gives status 7 and changes nothing, unless it may be skipped" {
    local source
    make_hosts other
    mkdir src
    for source in src/ "other:$PWD/src/"; do
        rm -rf copy
        mkdir copy
        echo old | tee copy/{state,extra} src/state >src/new
        ln -f src/state src/second
        after_each_listing "echo \$\$ >>$PWD/count && tac $PWD/count >$PWD/src/state"
        ucxtool 7 sync -H --delete "$source" copy
        fails_with unsettled 'and 1 more kept changing, so no file was changed.*--skip-changing'
        [[ $(echo copy/*) == 'copy/extra copy/state' ]]
        ucxtool 7 sync -H --delete --skip-changing "$source" copy
        holds '(.changing | sort) == ["second", "state"] and .results[0].verified'
        [[ $(ls -A copy) == $'new\nstate' && $(<copy/state) == old ]]
    done
}

@test "a file that is always back after it has vanished is not taken for gone" {
    make_hosts other
    mkdir src copy
    echo old >copy/last
    echo newer >src/last
    after_each_listing 'rm -f src/last' 'echo newer >src/last'
    ucxtool 7 sync "other:$PWD/src/" copy
    fails_with unsettled 'last kept changing'
}

@test "no link arrives whose target is left out with the directory that holds it" {
    local top step
    make_hosts other
    for top in . "$PWD/src"; do
        step='d=step$$; mkdir -p src/$d/empty; echo new >src/$d/file'
        step+="; ln -sfn $top/\$d/empty src/latest"
        rm -rf src
        sh -c "$step"
        after_each_listing "rm -r src/step*; $step"
        ucxtool 7 sync "other:$PWD/src/" copy
        fails_with unsettled 'latest kept changing'
        [[ ! -e copy ]]
    done
}

@test "a destination that is the source itself keeps what the job has written since the listing" {
    local way log
    for way in local push pull chain; do
        rm -rf src host other
        checkpoint step1
        mkdir host
        ln -s ../src host/copy
        exec {log}>>src/log
        echo first >>"/dev/fd/$log"
        start_listed "$way" --delete
        echo second >>"/dev/fd/$log"
        checkpoint step2
        goes_on_to 0
        echo third >>"/dev/fd/$log"
        exec {log}>&-
        [[ $(xargs <src/log) == 'first second third' && $(<src/latest/a) == step2 ]]
        [[ $way != chain ]] || cmp src/step1/a other/copy/step1/a
    done
}

@test "so does a directory that both ends have mounted, and the rest is still synced" {
    local way log
    own_mounts
    mkdir -p src/shared/old {host,other}/copy/shared
    in_mounts mount --bind src/shared host/copy/shared
    for way in local push pull chain; do
        echo "$way" | tee src/own >host/copy/extra
        ln -sfn old src/shared/latest
        exec {log}>src/shared/log
        echo first >>"/dev/fd/$log"
        start_listed "$way" --delete
        echo second >>"/dev/fd/$log"
        mkdir "src/shared/$way"
        echo new | tee "src/shared/$way/a" >"src/shared/old/$way"
        ln -sfn "$way" src/shared/latest
        goes_on_to 0
        echo third >>"/dev/fd/$log"
        exec {log}>&-
        [[ $(cat src/shared/{log,latest/a,"old/$way"} | xargs) == 'first second third new new' ]]
        [[ $(readlink src/shared/latest) == "$way" ]]
        [[ $(<host/copy/own) == "$way" && ! -e host/copy/extra ]]
        has_no_partial
    done
    cmp {src,other/copy}/shared/pull/a
}

@test "a directory that only has the inode number of its source is synced, and those in it are tried" {
    own_mounts
    mkdir -p {src,host/copy}/disk shared
    in_mounts mount -t tmpfs none src/disk
    in_mounts mount -t tmpfs none host/copy/disk
    [[ $(in_mounts stat -c %i {src,host/copy}/disk | uniq | wc -l) == 1 ]] ||
        skip_even_in_ci "needs a kernel that numbers each tmpfs by itself"
    in_mounts mkdir {src,host/copy}/disk/shared
    in_mounts mount --bind shared src/disk/shared
    in_mounts mount --bind shared host/copy/disk/shared
    in_mounts touch src/disk/new host/copy/disk/extra
    start_listed push --delete
    touch shared/late
    goes_on_to 0
    [[ $(in_mounts ls -A host/copy/disk | xargs) == 'new shared' && $(ls -A shared) == late ]]
}

@test "other sources, and other names, still arrive in the directory that holds a source" {
    mkdir here far away
    seq 9 | tee here/own far/first >away/last
    ln -s last away/link
    touch here/extra
    ucxtool 0 sync --delete far/ here/own away/{link,last} here
    holds '.results[0].skipped_files == 1'
    ucxtool 0 sync here/own here/second
    [[ $(cd here && echo *) == 'first last link own second' ]]
}

@test "what --delete-before has deleted stays in the report after another listing" {
    mkdir -p src host/copy
    echo old | tee src/state >host/copy/extra
    AT=move start_listed push -v --delete-before
    echo longer >src/state
    goes_on_to 0
    changes_are 'delete extra' 'send state'
    holds '.results[0].deleted == 1'
}

@test "a gather names the host of what has vanished or keeps changing" {
    make_hosts n1
    mkdir n1/run
    echo old | tee n1/run/{gone,state} >n1/run/still
    after_each_listing 'rm -f n1/run/gone; echo $$ >>count; tac count >n1/run/state'
    on_host_use n1 env -u FAULT
    ucxtool 7 sync --skip-changing 'n[1]:run/' out
    holds '.vanished == ["n1: gone"] and .changing == ["n1: state"]'
    [[ $(ls -A out/n1) == still ]]
}

@test "files are put in place first, then links, and deletions come last" {
    checkpoint old
    ln -s old src/was
    ucxtool 0 sync src/ copy
    rm -r src/{old,was}
    checkpoint step
    ln -s latest src/best
    mkdir src/links
    ln -s ../step src/links/one
    with_fault trace-renames
    ucxtool 0 sync --delete src/ copy
    [[ $(grep -v '^\.' renames | xargs) == 'step links latest best was old' ]]
}

@test "-c reads no holes, and takes a hole and written zeros for the same" {
    mkdir src copy
    truncate -s 1T {src,copy}/huge
    truncate -s 3M src/same {src,copy}/differs
    head -c 3M /dev/zero >copy/same
    change_at src/differs 1M 10
    dd if=src/differs of=copy/differs bs=1M skip=1 seek=2 count=1 conv=notrunc status=none
    ucxtool 0 sync -c -n src/ copy
    holds '[.results[0].changes[] | select(.action == "send").path] == ["differs"]'
}

@test "the partial data of other sources is named, and --delete removes it" {
    mkdir src next
    random_file src/large 20M
    echo new >next/file
    AT=12 start_listed local
    kill -TERM "$CLIENT"
    goes_on_to 143
    ucxtool 0 sync next/ host/copy
    holds 'any(.warnings[]; test("has left .ucxtool-partial-"))'
    ucxtool 0 sync --delete next/ host/copy
    [[ $(ls -A host/copy) == file ]]
}

# LIVE_ROUNDS=100 gives the full proof.
# bats test_tags=slow
@test "a loop keeps four hosts up to date with a training run" {
    local round run=$ROOT/tests/tools/training-run.py
    make_hosts n{1..4} src
    background "$PYTHON" "$run" job src
    background "$PYTHON" "$run" watch n{1..4}/run >faults
    eventually test -L src/latest
    for ((round = 0; round < ${LIVE_ROUNDS:-3}; round++)); do
        ucxtool 0 sync --delete src/ 'n[1-4]:run'
        "$PYTHON" "$run" check n{1..4}/run
    done
    touch stop
    wait "$PID"
    [[ ! -s faults ]]
}
