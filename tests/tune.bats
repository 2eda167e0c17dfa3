# Measuring as other libraries do, the protocols of rows, and tune.
load helpers

SMALL=(--tls shm -t lat -s 8)

@test "each row names its protocol, and the text and the plot mark where it changes" {
    ucxtool 0 bench "${QUICK[@]}" --tls shm -m tag,am,stream,put -t bw -s 64,64K --ucx RNDV_THRESH=4K
    holds '[.results[].protocol] == ["eager", "rendezvous", "eager", "rendezvous", "eager", "eager", "direct", "direct"]
        and (.results[0].protocol_detail | test("short"))'
    "$UCXTOOL" report --format text "$REPORT" | grep -E '64 KiB .* rendezvous from here'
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

# bats test_tags=not:sanitized
@test "tune sets aside what crashes, hangs or corrupts, and confirms and writes the winner" {
    printf '%s\n' '# mine' 'UCX_TEST_FAULT = old' 'UCX_TLS=tcp' >found.conf
    with_fault slow
    ucxtool 0 tune "${SMALL[@]}" --try TEST_FAULT=abort,hang,flip,none --try rndv_scheme=nonsense --write found.conf
    holds '.tuning | .settings == {UCX_TEST_FAULT: "none"} and .change_low > 5 and .change >= .change_low
        and [.set_aside[].settings | .UCX_RNDV_SCHEME // .UCX_TEST_FAULT] == ["abort", "hang", "flip", "nonsense"]'
    holds '.results[0] | .id == "tag/lat/host-host/8" and .change < -0.8'
    "$UCXTOOL" report --format text "$REPORT" | grep -x 'export UCX_TEST_FAULT=none'
    [[ $(tail -n +2 found.conf) == $'UCX_TEST_FAULT=none\n# mine\nUCX_TLS=tcp' ]]
}

# Finds UCX_TEST_FAULT=none.
tune_gives() { # STATUS ARGUMENT...
    CLIENT_IN=()
    with_fault slow
    ucxtool "$1" tune "${SMALL[@]}" --try TEST_FAULT=none "${@:2}"
    CLIENT_IN=()
}

# bats test_tags=not:sanitized
@test "what tune writes is in force, whatever form the old file has" {
    local old
    umask 0
    tune_gives 0 --write ucx.conf
    [[ $(stat -c %a ucx.conf) == 644 ]]
    for old in '[global]\nUCX_TEST_FAULT=old\nUCX_RNDV_THRESH=4K' '  UCX_RNDV_THRESH=4K' \
        '\xef\xbb\xbfUCX_TEST_FAULT : old\r\n  older\r\nUCX_RNDV_THRESH=4K\r\n' \
        'UCX_RNDV_THRESH=4K\n[ucxtool tune]\nUCX_TEST_FAULT=old\n[other]\nCPU model=none such\n'; do
        printf '%b' "$old" >ucx.conf
        tune_gives 0 --write ucx.conf
        ucxtool 0 info
        holds '.hosts[0].ucx_config | .UCX_TEST_FAULT == "none" and .UCX_RNDV_THRESH == "4K"'
    done
}

# bats test_tags=not:sanitized,not:new-ucx
@test "tune fails if a later file or a variable overrides what it wrote" {
    echo UCX_TEST_FAULT=old >ucx.conf
    tune_gives 1 --write "$HOME/ucx.conf"
    fails_with check './ucx.conf overrides its UCX_TEST_FAULT'
    UCX_TEST_FAULT=slow tune_gives 1 --write ucx.conf
    fails_with check 'the variable UCX_TEST_FAULT overrides'
}

# bats test_tags=not:sanitized
@test "a setting that both ends must share is written only with --both-ends" {
    # Without larger segments, such a message takes hundreds of system calls.
    local workload=(--tls tcp -t lat -s 128K --ucx RNDV_THRESH=inf --ucx ZCOPY_THRESH=inf --try TCP_TX_SEG_SIZE=256K)
    echo UCX_TCP_TX_SEG_SIZE=1K >"$HOME/ucx.conf"
    ucxtool 0 tune "${workload[@]}" --write plain.conf
    warns 'UCX_TCP_TX_SEG_SIZE=256K.* was left out of plain.conf.*--both-ends'
    run -1 grep ^UCX_ plain.conf
    ucxtool 0 tune "${workload[@]}" --write shared.conf --both-ends
    grep -x UCX_TCP_TX_SEG_SIZE=256K shared.conf
    grep ^UCX_TCP_RX_SEG_SIZE= shared.conf
    run -2 "$UCXTOOL" tune --both-ends
}

# bats test_tags=not:sanitized,not:new-ucx
@test "a winner may not slow any row, and then the defaults are best" {
    with_fault slow-small
    ucxtool 0 tune --tls shm -t lat -s 8,1K --try TEST_FAULT=slightly-slow-large --write none.conf
    holds '.tuning | .settings == {} and .change == 0 and .trials[0].change > 0.5'
    "$UCXTOOL" report --format text "$REPORT" | grep 'The defaults are best'
    run -1 grep UCX_ none.conf
}

# bats test_tags=not:sanitized,not:new-ucx
@test "without --try, tune takes the settings of the transport in use, to a listener too" {
    start_listener
    ucxtool 0 tune "$HOST" --tls tcp -t lat -s 64K --ucx RNDV_SCHEME=auto --budget 8s
    holds '[.tuning.trials[].settings | keys[]] | any(. == "UCX_TCP_TX_SEG_SIZE")
        and (any(. == "UCX_MM_SEG_SIZE" or . == "UCX_RNDV_SCHEME") | not)'
}

@test "tune refuses bad input, a short budget and a workload that does not run" {
    run -2 "$UCXTOOL" tune --try RNDV_THRESH
    run -2 "$UCXTOOL" tune --try RNDV_THRESH=1,,2
    run -2 "$UCXTOOL" tune --max-latency 1us
    [[ $output == *"limits are for 'ucxtool bench'"* ]]
    ucxtool 2 tune --budget 10ms
    fails_with usage 'too short for this workload'
    ucxtool 6 tune --write missing/ucx.conf
    closed_port
    ucxtool 3 tune "$HOST" --timeout 100ms
    fails_with peer 'cannot connect'
}
