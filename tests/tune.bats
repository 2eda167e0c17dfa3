# Measuring as other libraries do, the protocols of rows, and tune. simulation-gate.bats has its verdicts.
load helpers

SMALL=(--tls shm -t lat -s 8)

@test "each row names its protocol, and the text and the plot mark where it changes" {
    ucxtool 0 bench "${QUICK[@]}" --tls shm -m tag,am,stream,put -t bw -s 64,64K --ucx RNDV_THRESH=4K
    holds '[.results[].protocol] == ["eager", "rendezvous", "eager", "rendezvous", "eager", "eager", "direct", "direct"]
        and (.results[0].protocol_detail | test("short"))'
    "$UCXTOOL" report --format text "$REPORT" | grep -E '^  64 KiB.*: .*\(rendezvous\)'
    "$UCXTOOL" report --format html "$REPORT" | grep -E 'from 64 KiB [^;<]*, rendezvous'
    mv "$REPORT" first.json

    ucxtool 0 bench "${QUICK[@]}" --tls shm -t bw -s 64,64K --ucx RNDV_THRESH=inf
    holds 'all(.results[]; .protocol == "eager")'
    "$UCXTOOL" report --format html first.json "$REPORT" >page
    grep -qF '</span> UCX_RNDV_THRESH=4K <span' page
    grep -qF '</span> UCX_RNDV_THRESH=inf <span' page

    ucxtool 0 bench "${QUICK[@]}" --tls tcp -m get,atomic -t lat -s 8
    holds 'all(.results[]; .protocol == "emulated")'
}

@test "a profile has rows of its own, keeps the user's settings, and says what it costs" {
    ucxtool 0 bench "${QUICK[@]}" -t lat -s 8 --like ucxx --ucx MAX_RNDV_RAILS=2
    holds '(.results[0] | .id == "tag/lat/host-host/8/like-ucxx" and .transports == ["tcp/lo"])
        and all(.hosts[].ucx_config; .UCX_RNDV_THRESH == "8192" and .UCX_MAX_RNDV_RAILS == "2")'
    warns 'UCX_MM_ERROR_HANDLING=y brings it back'
    UCX_MM_ERROR_HANDLING=y ucxtool 0 bench "${QUICK[@]}" -t lat -s 8 --error-handling peer --expect-transport shm
    holds '.results[0].id == "tag/lat/host-host/8/errors-peer" and (any(.warnings[]; test("brings")) | not)'
    ucxtool 0 bench "${QUICK[@]}" -t bw -s 1M --like nixl --error-handling none --expect-transport shm
    holds '.results[0] | .id == "tag/bw/host-host/1048576/like-nixl/errors-none" and .protocol == "eager"'
    ucxtool 3 bench "${QUICK[@]}" "${SMALL[@]}" --error-handling peer
    fails_with peer 'UCX_MM_ERROR_HANDLING=y'
}

@test "tune sets aside settings with which a real run crashes, corrupts or does not start, to a listener too" {
    ulimit -c 0
    steady_times
    start_listener
    ucxtool 0 tune "$HOST" "${SMALL[@]}" --try SELECT_DISTANCE_MD=abort,flip,none --try rndv_scheme=nonsense
    holds '.tuning | .settings == {} and [.set_aside[].settings[]] == ["abort", "flip", "nonsense"]'
}

# bats test_tags=alone,not:sanitized,not:new-ucx
@test "tune finds the setting that takes a real delay of 2 ms away" {
    with_fault slow
    ucxtool 0 tune "${SMALL[@]}" -n 5 --warmup 1 --try SELECT_DISTANCE_MD=none --budget 15s
    holds '.tuning.settings == {UCX_SELECT_DISTANCE_MD: "none"}'
}

@test "tune refuses bad input, a short budget and a workload that does not run" {
    run -2 "$UCXTOOL" tune --try RNDV_THRESH
    run -2 "$UCXTOOL" tune --try RNDV_THRESH=1,,2
    run -2 "$UCXTOOL" tune --both-ends
    run -2 "$UCXTOOL" tune --max-latency 1us
    [[ $output == *"limits are for 'ucxtool bench'"* ]]
    ucxtool 2 tune --budget 10ms
    fails_with usage 'too short for this workload'
    ucxtool 6 tune --write missing/ucx.conf
    closed_port
    ucxtool 3 tune "$HOST" --timeout 100ms
    fails_with peer 'cannot connect'
}
