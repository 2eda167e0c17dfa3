# Requests of many blocks: bench --batch.
load helpers

ONCE=(--iters 3 --warmup 0 --repeats 1)

# Three timed requests of blocks, and one to verify, are checked whole.
moves_blocks() { # OPTION...
    ucxtool 0 bench "${ONCE[@]}" -m all --batch 1,37 -s 3,70001 --scatter --pool 8M "$@"
    holds '[.results[] | [.mode, .batch, .size_bytes]]
            == [("tag", "am", "put", "get") as $mode | (1, 37) as $batch | (3, 70001) | [$mode, $batch, .]]
        and all(.results[]; .test == "batch" and .scatter and .checked_bytes == 4 * .batch * .size_bytes
            and .post_us <= .latency_us.p50 and (.transports | length > 0)
            and (.bandwidth_bytes_per_s * .seconds / (3 * .batch * .size_bytes) - 1 | fabs) < 0.001
            and (.share_of_contiguous * .contiguous_bytes_per_s / .bandwidth_bytes_per_s - 1 | fabs) < 0.001)'
}

@test "blocks move in four modes over shared memory" {
    moves_blocks
    holds '.results[-1] | .id == "get/batch/host-host/70001/b37/scatter/pool8388608" and .window == 37'
}

@test "blocks move over tcp: in a window, and as NIXL posts them" {
    moves_blocks --tls tcp -w 4
    holds '.results[-1] | (.id | endswith("/w4")) and .window == 4'
    moves_blocks --tls tcp --like nixl
}

@test "blocks move in GPU memory" {
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
    moves_blocks --mem cuda
    moves_blocks --mem host --peer-mem rocm --staged
}

@test "two blocks that change places give status 5" {
    local mode
    with_fault swap-blocks
    for mode in tag am put get; do
        ucxtool 5 bench "${ONCE[@]}" -m "$mode" --batch 8 -s 1000
        fails_with integrity 'differs.*in block 6 of 8'
    done
}

@test "scattered blocks lie all over both pools, and --like nixl posts them with no callback" {
    with_fault trace-puts
    ucxtool 0 bench "${ONCE[@]}" -m put --batch 50 -s 1000
    jq -es '.[:50] | .[0] as $first | . == [range(50) | [$first[0] + . * 1000, $first[1] + . * 1000, 1]]' puts
    rm puts
    ucxtool 0 bench "${ONCE[@]}" -m put --batch 50 -s 1000 --scatter --pool 4M --like nixl
    jq -es 'length == 200 and all(.[2] == 0) and (map(.[0] - .[1]) | unique | length > 100)
        and all(map(.[0]), map(.[1]); . != sort and (unique | length == 200) and max - min > 2e6)' puts
}

# bats test_tags=slow
@test "a request may have 262,144 blocks" {
    ucxtool 0 bench --iters 1 --warmup 0 -r 1 -m all --batch 262144 -s 8 --scatter
    holds '(.results | length == 4) and all(.results[]; .checked_bytes == 2 * 8 * 262144)'
}

@test "a pool that cannot be had is named as the cause" {
    ucxtool 6 bench --batch 4 --pool 1T -m get
    fails_with system 'the buffers need .*--pool'
}

@test "limits, --duration and the formats take rows of blocks" {
    ucxtool 1 bench "${ONCE[@]}" -m get --batch 16 -s 1K,4K --min-bandwidth 100TB/s --max-p99 1h
    holds '[.results[].limits[] | [.option, .met]] == [["max-p99", true], ["min-bandwidth", false]]'
    ucxtool 0 bench -m am --batch 16 --scatter --duration 200ms --interval 50ms --report saved.json
    holds '.results | length == 1 and (.[0] | .size_bytes == 32768 and .share_of_contiguous > 0
        and (.intervals | length > 0) and .post_us > 0)'
    "$UCXTOOL" report saved.json --format csv >rows
    grep -q ',batch,scatter,pool_bytes,post_us,share_of_contiguous' rows
    "$UCXTOOL" report saved.json --format prometheus >metrics
    grep -q '^ucxtool_post_seconds{' metrics
    grep -q '^ucxtool_bandwidth_bytes_per_second{' metrics
    jq '.results[0].sufficient_size_bytes = 32768' saved.json | "$UCXTOOL" report - --format text >table
    grep -q 'am, requests of 16 scattered blocks' table
    grep -q 'blocks of 32 KiB reach 90%' table
    jq '.results[0].sufficient_size_bytes = null' saved.json | "$UCXTOOL" report - --format text >table
    grep -q 'no block size here reaches 90%' table
}

@test "each row names the smallest size of its mode and batch that reaches 90% of one piece" {
    ucxtool 0 bench -n 3 -r 1 -m am,get --batch 2,64 -s 8,4K,256K
    holds '.results | length == 12 and all(group_by([.mode, .batch])[];
        (map(select(.share_of_contiguous >= 0.9).size_bytes) | min) as $size
        | all(has("sufficient_size_bytes") and .sufficient_size_bytes == $size))'
}
