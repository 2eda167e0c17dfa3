# bench --threads. scripts/check-threads runs this file under ThreadSanitizer.
load helpers

ONCE=(--iters 5 --warmup 1 --repeats 1)

measures_on_threads() { # OPTION...
    ucxtool 0 bench "${ONCE[@]}" -T 3 -m all -t all -s 8,100K "$@"
    holds '(.results | length == 33) and all(.results[]; .threads == 3 and .checked_bytes >= 3 * .size_bytes
        and .iterations == (if .test == "bibw" then 30 else 15 end) and (.transports | length > 0))'
}

@test "each thread has a worker of its own, in every mode and test" {
    measures_on_threads
    holds '.results[0] | .id == "tag/lat/host-host/8/t3" and .shared_worker == false'
    measures_on_threads --tls tcp --wait sleep
}

# bats test_tags=slow
@test "threads share one worker, in every mode and test" {
    measures_on_threads --shared-worker
    holds '.results[0] | .id == "tag/lat/host-host/8/t3/shared" and .shared_worker'
    measures_on_threads --shared-worker --tls tcp --wait sleep
}

@test "threads move requests of blocks, in several processes" {
    local worker
    for worker in '' --shared-worker; do
        ucxtool 0 bench "${ONCE[@]}" -T 2 -P 2 -m all --batch 20 -s 20K --scatter --wait sleep ${worker:+"$worker"}
        holds '(.results | length == 4) and all(.results[]; .iterations == 20 and .post_us > 0
            and .checked_bytes == 4 * 2 * 20 * 20480 and .share_of_contiguous > 0)'
    done
}

@test "the intervals of a run count every thread" {
    ucxtool 0 bench -T 2 -s 4K -t bw --duration 300ms --interval 50ms
    holds '.results[0] | ([.intervals[] | .seconds * .bandwidth_bytes_per_s] | add) as $bytes
        | ($bytes / .seconds / .bandwidth_bytes_per_s - 1 | fabs) < 0.01'
}

@test "threads use GPU memory" {
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
    ucxtool 0 bench "${ONCE[@]}" -T 2 -m tag,am,put,get -s 100K --mem cuda
    holds '(.results | length == 8) and all(.results[]; .iterations == 10)'
    ucxtool 2 bench "${ONCE[@]}" -T 2 -s 8 --mem cuda --staged --shared-worker
    fails_with usage 'must be staged'
}

@test "damage in a thread other than the first gives status 5" {
    with_fault flip-in-thread
    ucxtool 0 bench "${ONCE[@]}" -s 4K
    ucxtool 5 bench "${ONCE[@]}" -s 4K -T 3
    fails_with integrity differs
    ucxtool 5 bench "${ONCE[@]}" -s 4K -T 3 --shared-worker -t bibw
    fails_with integrity differs
}
