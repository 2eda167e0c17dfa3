# What makes bench fail although it ran: limits, expectations and wrong data.
load helpers

# bats test_tags=not:new-ucx
@test "limits that are met give status 0" {
    ucxtool 0 bench "${QUICK[@]}" -s 8,1M --min-bandwidth 1B/s --max-latency 1h \
        --expect-transport SHM
}

# bats test_tags=not:new-ucx
@test "a missed limit gives status 1, at the default size, with every row" {
    ucxtool 1 bench "${QUICK[@]}" -m tag,put -s 8,4K --min-bandwidth 99TB/s
    fails_with check '^tag/bw/4 KiB .*; put/bw/4 KiB [^;]*$'
    holds '.results | length == 8'
    ucxtool 1 bench "${QUICK[@]}" -s 8,4K --max-latency 1ns
    fails_with check '^tag/lat/8 B [^;]*$'
}

# bats test_tags=not:new-ucx
@test "a limit can name its size, and be repeated" {
    ucxtool 1 bench "${QUICK[@]}" -s 8,4K --max-latency 1ns@4K --max-latency 1h@8 \
        --min-bandwidth 900Tbps@8
    fails_with check '^tag/lat/4 KiB [^;]*; tag/bw/8 B [^;]*$'
}

# bats test_tags=not:new-ucx
@test "atomic is held to a limit only at its own size" {
    ucxtool 1 bench "${QUICK[@]}" -m atomic --min-bandwidth 99TB/s
    fails_with check '^atomic/bw'
    ucxtool 1 bench "${QUICK[@]}" -m atomic,get -s 1M --min-bandwidth 99TB/s
    fails_with check '^get/bw[^;]*$'
    warns 'does not apply to atomic'
    ucxtool 0 bench "${QUICK[@]}" -m atomic,get -s 1M --min-bandwidth 1B/s@8
    warns 'does not apply to get'
}

@test "--expect-transport fails on another transport" {
    ucxtool 1 bench "${QUICK[@]}" -s 8 --tls tcp --expect-transport shm
    fails_with check 'expected the transport shm.*tcp/lo'
    ucxtool 1 bench "${QUICK[@]}" -s 8 --expect-transport rdma
    ucxtool 0 bench "${QUICK[@]}" -s 8 --tls tcp --expect-transport 'rdma, tcp/lo'
}

@test "one wrong bit gives status 5, and no row" {
    local mode test
    with_fault flip
    for mode in tag put; do
        for test in lat bw bibw; do
            ucxtool 5 bench "${QUICK[@]}" -m "$mode" -t "$test" -s 70000
            fails_with integrity 'byte 35000 is'
            holds '.results == []'
        done
    done
}

@test "messages of a window that land in the wrong place give status 5" {
    with_fault misplace
    ucxtool 5 bench "${QUICK[@]}" -m put -t bw -s 64
    holds '.error.side == "peer"'
}

@test "one lost atomic operation gives status 5" {
    with_fault drop
    ucxtool 5 bench -m atomic -t bw -n 1000 -r 1
    fails_with integrity counter
}

@test "data that is damaged on the wire gives status 5 in every mode" {
    local mode
    two_hosts
    start_listener
    # veth checks no checksum. The byte is past the headers of TCP and UCX in a 1,000-byte message.
    firewall "$A" "tcp sport != $PORT ip length > 1000 @th,4800,8 set 0"
    firewall "$B" "tcp dport != $PORT ip length > 1000 @th,4800,8 set 0"
    for mode in tag stream am put get; do
        ucxtool 5 bench "$HOST" --tls tcp -m "$mode" -t lat -s 1000 -n 5 -r 1
        fails_with integrity 'is 0x00'
    done
}

@test "JUnit has a case for each limit of each row" {
    ucxtool 1 bench "${QUICK[@]}" -m tag,am -s 8 --max-latency 1ns --max-latency 1m --min-bandwidth 1B/s
    "$UCXTOOL" report "$REPORT" --format junit | "$PYTHON" "$ROOT/tests/tools/page.py" '(lambda suite:
        [(case.get("name").split("/")[0], case.get("name").split()[1:], case.find("failure") is not None)
            for case in suite.iter("testcase") if " " in case.get("name")]
        == [(mode, name, fails) for mode in ["tag", "am"] for name, fails in
            [(["--max-latency"], True), (["--max-latency", "60.0", "s"], False), (["--min-bandwidth"], False)]]
        and [suite.get("tests"), suite.get("failures")] == ["10", "2"])(xml()[0])'
}
