# Where cores are free, one connection reads or writes, applies the cipher and sends in separate threads.
load transfer

# Both ends seem to have many cores.
with_many_cores() {
    export EVENTS=$PWD/events
    : >"$EVENTS"
    LISTENER_IN+=(env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=many-cores)
    with_fault many-cores
}

# Both ends together have started this many since the last call.
has_started_threads() { # COUNT
    [[ $(grep -c '^stage ' "$EVENTS" || true) == "$1" ]]
    : >"$EVENTS"
}

@test "the threads carry encrypted data whole, in every mode" {
    local mode
    with_many_cores
    random_file file $((40 * CHUNK + 1))
    serve_dir
    for mode in "${MODES[@]}"; do
        moves 0 "$mode" file --encrypt --tls tcp
        cmp file copy
        holds '.results[0] | (.checksum // .directions[0].checksum) == $sum' --arg sum "$(digest_of file)"
        has_event stage '' 4
        : >"$EVENTS"
    done
}

@test "without a cipher each end has one thread, and a short transfer or a single core has none" {
    with_many_cores
    mkdir tree
    random_file tree/file $((40 * CHUNK))
    random_file tree/short $((4 * CHUNK))
    serve_dir
    ucxtool 0 send "$SERVED" tree -P 1
    same_trees tree served/tree
    has_started_threads 2
    ucxtool 0 send "$SERVED" tree/short
    has_started_threads 0
    LISTENER_IN=("${LISTENER_IN[@]}" FAULT=none taskset -c "$(one_cpu)") CLIENT_IN=("${LISTENER_IN[@]}")
    serve_dir
    ucxtool 0 send "$SERVED" tree/file --encrypt
    has_started_threads 0
}

one_cpu() {
    "$PYTHON" -c 'import os; print(min(os.sched_getaffinity(0)))'
}

@test "the threads wait for a pipe that pauses, at either end" {
    with_many_cores
    random_file file $((60 * CHUNK))
    mkfifo output
    { dd bs="$CHUNK" count=30 iflag=fullblock status=none && sleep 0.3 && cat; } <output >copy 3>&- &
    local reader=$!
    start_server recv -q -o output
    { head -c $((50 * CHUNK)) && sleep 0.5 && cat; } <file | ucxtool 0 send "$HOST" --encrypt
    server_ends 0
    wait "$reader"
    cmp file copy
    has_started_threads 4
}

@test "a thread's failure to write is named" {
    with_many_cores
    random_file file $((80 * CHUNK))
    LISTENER_IN+=(prlimit "--fsize=$((60 * CHUNK))")
    serve_dir
    ucxtool 6 send "$SERVED" - --as file --encrypt < <(cat file)
    fails_with system 'cannot write .*File too large'
    has_event stage '' 4
    [[ ! -e served/file ]]
}

@test "a thread notices a writer on tmpfs that has come and gone" {
    own_shared_memory
    with_many_cores
    random_file "/proc/$KEEPER/root/dev/shm/file" $((60 * CHUNK))
    serve_dir
    with_fault many-cores,pause
    PAUSE_AT=40 start_client send "$SERVED" /dev/shm/file -P 1 --timeout 100
    eventually test -e paused
    has_event stage '' 2
    "$PYTHON" -c '
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[:] = memory[::-1]' "/proc/$KEEPER/root/dev/shm/file"
    touch go
    ends_with 6 "$CLIENT"
    fails_with system 'changed while it was being read'
}

@test "the cipher's thread works beside the copies of a GPU" {
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
    with_many_cores
    random_file file $((40 * CHUNK + 1))
    serve_dir
    ucxtool 0 send "$SERVED" file --encrypt --mem rocm
    cmp file served/file
    has_started_threads 2
}
