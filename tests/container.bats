# Every command within the limits of a default container: 64 MB of /dev/shm, and 256 descriptors.
# bats file_tags=not:sanitized
load transfer
load group

in_container() {
    own_shared_memory
    "${INSIDE[@]}" mount -o remount,size=64m /dev/shm
    CLIENT_IN+=(prlimit --nofile=256)
    LISTENER_IN=("${CLIENT_IN[@]}")
    RANK_IN=("${CLIENT_IN[@]}")
}

# bats test_tags=slow
@test "bench, info, coll and mesh work in a container" {
    local rank
    in_container
    ucxtool 0 bench "${QUICK[@]}" -P 8 -s 8,1M --expect-transport shm
    ucxtool 0 bench -n 2 -r 1 -m put -t bw -s 80M --tls posix
    ucxtool 0 info
    ucxtool 0 coll --ranks 16 "${BRIEF[@]}" -s 8 --op all_reduce --expect-transport shm
    steady_times
    for rank in 0 1 2; do
        start_rank "$rank" 3 mesh -t bw -s 64K -n 5
    done
    ends_with 0 "${RANK_PID[0]}"
    holds '.results | length == 6'
}

@test "every transfer works in a container" {
    local mode
    in_container
    random_file file 16M
    serve_dir
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file --expect-transport shm
        cmp file copy
    done
    start_server recv -q -o copy
    ucxtool 0 send "$HOST" file -P 8 --expect-transport shm
    server_ends 0
    cmp file copy
}

@test "the deepest tree is sent, merged and removed with 256 descriptors" {
    local bottom
    bottom=$(printf 'x/%.0s' {1..400})
    in_container
    mkdir -p "$bottom"
    echo first | tee "${bottom}file" x/x/y >x/y
    serve_dir
    ucxtool 0 send "$SERVED" x
    echo second >"${bottom}file"
    ucxtool 0 send "$SERVED" x --resume
    same_trees x served/x
    has_no_partial
}

@test "shared memory works when other programs have filled /dev/shm" {
    local tls
    in_container
    "${INSIDE[@]}" fallocate -l 64m /dev/shm/filler
    for tls in all shm ^tcp; do
        ucxtool 0 bench "${QUICK[@]}" -m tag,put -s 8,1M --tls "$tls" --expect-transport shm
    done
}

# bats test_tags=slow
@test "a limit on open files that is too low is named" {
    CLIENT_IN=(prlimit --nofile=48)
    ucxtool 6 bench -P 64
    fails_with system "limit of 48 open files.*ulimit -n"
    ucxtool 6 coll --ranks 64
    fails_with system "limit of 48 open files.*ulimit -n"
    ucxtool 6 listen --bind 127.0.0.1 -p 0
    fails_with system "limit of 48 open files.*ulimit -n.*--max-clients"
    CLIENT_IN=(prlimit --nofile=48:1024)
    ucxtool 0 bench -P 40 -n 1 -r 1 -s 8 -t bw --tls tcp --wait sleep
}
