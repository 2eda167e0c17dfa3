# put and get, on regions and on files.
load transfer

@test "a region starts as zeros, and keeps what each client puts" {
    start_listener --region a=3M:host --region b=16
    piped 0 get "$HOST" a | cmp - <(head -c 3M /dev/zero)
    random_file file 2M
    ucxtool 0 put "$HOST" a file --offset 1M
    printf 0123456789 | ucxtool 0 put "$HOST" b
    printf abc | ucxtool 0 put "$HOST" b - --offset 0x4 --tls tcp
    piped 0 get "$HOST" a --offset 1M | cmp - file
    [[ $(piped 0 get "$HOST" b --offset 2 --length 7) == 23abc78 ]]
    [[ -z $(piped 0 get "$HOST" b --offset 16) && -z $(piped 0 get "$HOST" b --length 0) ]]
}

@test "a range that does not fit is refused before any access" {
    start_listener --region r=1M
    random_file file 1M
    ucxtool 4 put "$HOST" r file --offset 1
    fails_with refused 'out of range.*which has 1048576 bytes$'
    ucxtool 4 put "$HOST" r /dev/null --offset 1048577
    ucxtool 4 get "$HOST" r --offset 1 --length 1M -o copy
    ucxtool 4 get "$HOST" r --offset 8000T --length 8000T -o copy
    ucxtool 4 get "$HOST" other -o copy
    fails_with refused 'no region .other.*its regions: r'
    [[ ! -e copy ]]
    piped 0 get "$HOST" r | cmp - <(head -c 1M /dev/zero)
    ucxtool 4 put "$HOST" r </dev/zero
    fails_with refused 'out of range.*may be partly written'
}

# bats test_tags=not:new-ucx
@test "put replaces a file whole, or with --offset writes in place" {
    serve_dir --region hidden=4
    mkdir served/sub
    echo 0123456789 >served/sub/file
    chmod 640 served/sub/file
    ln served/sub/file old
    printf abc | ucxtool 0 put "$SERVED" sub/file --offset 4
    printf end | ucxtool 0 put "$SERVED" sub/file --offset 11
    [[ $(<old) == $'0123abc789\nend' ]]
    [[ $(piped 0 get "$SERVED" sub/file --offset 3 --length 5) == 3abc7 ]]
    ucxtool 4 put "$SERVED" sub/file old --offset 15
    ucxtool 4 get "$SERVED" sub/file --length 15 -o copy
    ucxtool 4 put "$SERVED" missing old --offset 1
    ucxtool 4 put "$SERVED" missing/file old
    fails_with refused "no directory 'missing'"
    printf new | ucxtool 0 put "$SERVED" sub/file
    [[ $(<served/sub/file) == new && $(stat -c %a served/sub/file) == 640 && $(<old) == 0123* ]]
    ucxtool 0 put "$SERVED" hidden <<<abc
    [[ $(ls -A served) == sub ]]
}

@test "a killed client never costs the listener a region" {
    local tls mode
    random_file file 12M
    serve_dir --region copy=12M --region source=12M
    ucxtool 0 put "$SERVED" source file
    for tls in shm tcp; do
        for mode in put get; do
            start_paused "$mode" file --tls "$tls"
            kill -KILL "$CLIENT"
            eventually is_idle
        done
        start_paused put file --tls "$tls"
        kill -KILL "$PEER"
        ends_with 3 "$CLIENT"
        fails_with peer 'may be partly written'
    done
    piped 0 get "$SERVED" source | cmp - file
    ucxtool 0 put "$SERVED" copy file
}

has_one_client() {
    [[ $(pgrep -c -P "$LISTENER") == 1 ]]
}

@test "puts to one range take turns, and others go on beside them" {
    random_file first 12M
    random_file second 12M
    own_clock
    serve_dir --region copy=13M
    start_paused put first --timeout 10m
    local paused=$CLIENT
    ucxtool 0 put "$SERVED" copy --offset 12M <<<beside
    AFTER=locked in_a_hurry ucxtool 4 get "$SERVED" copy -o half --timeout 10
    fails_with refused 'in use by another for 10.0 s; try again, or raise --timeout$'
    eventually has_one_client
    : >"$EVENTS"
    start_client put "$SERVED" copy second
    eventually has_event locked
    touch go
    ends_with 0 "$paused"
    ends_with 0 "$CLIENT"
    piped 0 get "$SERVED" copy --length 12M | cmp - second
}

@test "a region can be filtered into itself" {
    start_listener --region r=30M
    piped 0 get "$HOST" r | tr '\0' x | ucxtool 0 put "$HOST" r
    [[ $(piped 0 get "$HOST" r | tr -d x | wc -c) == 0 ]]
}

@test "a get waits for a put that makes the file grow, and has all of it" {
    random_file file 12M
    trace_events
    serve_dir
    touch served/copy
    start_paused put file --offset 0
    local paused=$CLIENT
    start_client get "$SERVED" copy -o got
    eventually has_event locked
    touch go
    ends_with 0 "$paused"
    ends_with 0 "$CLIENT"
    cmp file got
}

@test "a put that fails makes no file, and a file with no true size is refused" {
    serve_dir
    ucxtool 2 put "$SERVED" new --offset 0 --tls nosuch <<<data
    eventually is_idle
    [[ -z $(ls -A served) ]]
    ucxtool 0 put "$SERVED" new --offset 0 <<<data
    [[ $(<served/new) == data ]]
    start_listener --dir /proc/sys/kernel --read-only
    piped 4 get "$HOST" ostype
}

# bats test_tags=not:new-ucx
@test "a put to a misspelt region says that it makes a file" {
    echo data >file
    serve_dir --region scratch=1M
    ucxtool 0 put "$HOST" scrach file
    warns 'becomes a new file'
    for name in scratch scrach new.bin; do
        ucxtool 0 put "$HOST" "$name" file
        holds '.warnings == []'
    done
}
