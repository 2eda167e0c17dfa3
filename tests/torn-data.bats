# No transfer delivers a mix of old and new bytes, or replaces data by nothing, with status 0.
# bats file_tags=not:new-ucx
load transfer

# Fills the file with A through a mapping, and with B once the file "flip" exists.
start_mapper() { # FILE
    rm -f mapped flip flipped
    background "$PYTHON" -c '
import mmap, os, sys, time
size = 12 << 20
file = open(sys.argv[1], "w+b")
file.truncate(size)
memory = mmap.mmap(file.fileno(), size)
memory[:] = b"A" * size
open("mapped", "w").close()
for _ in range(10000):
    if os.path.exists("flip"):
        memory[:] = b"B" * size
        break
    time.sleep(0.01)
open("flipped", "w").close()
time.sleep(100)' "$1"
    eventually test -e mapped
}

flip() {
    touch flip
    eventually test -e flipped
}

@test "a file that is written through a mapping while it is read is refused, in every mode" {
    local mode
    serve_dir
    for mode in tag put get am; do
        start_mapper "file-$mode"
        start_paused "$mode" "file-$mode" --timeout 100
        flip
        touch go
        ends_with 6 "$CLIENT"
        fails_with system 'changed while it was being read'
        [[ ! -e served/copy ]]
    done
}

@test "on tmpfs, where such a write leaves no trace, it is refused too, however many connections" {
    own_shared_memory
    local file=/proc/$KEEPER/root/dev/shm/file
    serve_dir
    start_mapper "$file"
    ucxtool 0 send "$SERVED" /dev/shm/file --as whole -P 3
    holds '.results[0].checksum == $sum' --arg sum "$(digest_of "$file")"
    cmp "$file" served/whole
    start_paused tag /dev/shm/file -P 3 --timeout 100
    flip
    touch go
    ends_with 6 "$CLIENT"
    fails_with system 'changed while it was being read'
}

@test "so is a writer on tmpfs that comes and goes while the file is read" {
    own_shared_memory
    random_file "/proc/$KEEPER/root/dev/shm/file" 12M
    serve_dir
    start_paused tag /dev/shm/file --timeout 100
    "$PYTHON" -c '
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[:] = memory[::-1]' "/proc/$KEEPER/root/dev/shm/file"
    touch go
    ends_with 6 "$CLIENT"
}

@test "a write through a mapping after one sync is found by the next" {
    start_mapper file
    ucxtool 0 sync file copy
    stat -c %y file >before
    flip
    [[ $(stat -c %y file) != "$(<before)" ]]
}

@test "a writer that restores the time is noticed, and a file that is linked or deleted is read to its end" {
    random_file file 12M
    serve_dir
    start_paused tag file --timeout 100
    touch -r file time
    printf changed | dd of=file conv=notrunc status=none
    touch -r time file
    touch go
    ends_with 6 "$CLIENT"
    fails_with system 'file changed while it was being read'
    start_paused tag file --timeout 100
    ln file snapshot
    touch go
    ends_with 0 "$CLIENT"
    rm snapshot
    cp file expected
    start_paused get file --timeout 100
    rm file served/source
    touch go
    ends_with 0 "$CLIENT"
    cmp expected copy
}

cut_put_off() { # NAME OPTION...
    local CLIENT_IN=()
    rm -f paused go
    with_fault pause
    start_client put "$SERVED" "$@"
    eventually test -e paused
    kill -KILL "$CLIENT"
    eventually is_idle
}

@test "after a put that was cut off, a get of its range fails until that is written again" {
    local place
    random_file new 12M
    head -c 6M new >half
    for place in region file nfs; do
        mkdir -p served
        truncate -s 16M "served/$place"
        [[ $place != nfs ]] || LISTENER_IN=(env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=nfs)
        serve_dir --region region=16M
        cut_put_off "$place" new --offset 1M
        if [[ $place != region ]]; then
            serve_dir
            ucxtool 4 get "$SERVED" "$place" --dir .
        fi
        [[ $place != file ]] || ucxtool 4 sync served/file copy
        ucxtool 4 get "$SERVED" "$place" -o copy
        fails_with refused 'did not finish, so its 12582912 bytes from the offset 1048576'
        ucxtool 0 get "$SERVED" "$place" -o copy --length 1M
        ucxtool 0 get "$SERVED" "$place" -o copy --offset 13M
        ucxtool 0 put "$SERVED" "$place" half --offset 1M
        ucxtool 0 get "$SERVED" "$place" -o copy --length 7M
        ucxtool 4 get "$SERVED" "$place" -o copy --length 8M
        tail -c 6M new | ucxtool 0 put "$SERVED" "$place" --offset 7M
        ucxtool 0 get "$SERVED" "$place" -o copy
        cmp -i 0:1M -n 12M new copy
        has_no_partial
    done
}

@test "a put in place that cannot be read back is refused before it writes" {
    mkdir served
    echo old >served/file
    chmod 200 served/file
    ((EUID != 0)) || LISTENER_IN=(setpriv --bounding-set '-dac_override,-dac_read_search' --inh-caps -all)
    serve_dir
    ucxtool 6 put "$SERVED" file --offset 0 <<<new
    fails_with system 'to read the data back: Permission denied'
    chmod 600 served/file
    [[ $(<served/file) == old ]]
}

@test "an empty stdin that was not named replaces no data" {
    mkdir served
    echo precious | tee served/model >out
    serve_dir
    ucxtool 4 put "$SERVED" model </dev/null
    fails_with refused 'stdin is empty.*give - for stdin'
    true | ucxtool 4 send "$SERVED" --as model
    start_server recv -q -o out
    true | ucxtool 4 send "$HOST"
    server_ends 4
    [[ $(cat served/model out | xargs) == 'precious precious' ]]
    ucxtool 0 put "$SERVED" new </dev/null
    ucxtool 0 put "$SERVED" model - </dev/null
    [[ -e served/new && ! -s served/model ]]
}

@test "listen --once gives status 0 only after a transfer that succeeded" {
    random_file file 12M
    serve_dir --once
    kill -TERM "$LISTENER"
    ends_with 143 "$LISTENER"
    serve_dir --once
    start_paused tag file
    kill -TERM "$LISTENER"
    ends_with 143 "$LISTENER"
    touch go
    [[ ! -e served/copy ]]
}
