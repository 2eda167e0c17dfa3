# A job's collectives: groups that run at once, and the mix in NCCL's logs.
load simulation
load group

# call RANK NAME COUNT DATATYPE OP COMM NRANKS: a line as NCCL writes it.
call() {
    printf 'n%d:10%d:77 [0] NCCL INFO %s: opCount 1f sendbuff 0x7f00 recvbuff (nil) count %s datatype %s op %s root 0 comm %s [nranks=%s] stream 0x55\n' \
        "$1" "$@"
}

communicator() { # RANK COMM ITS_RANK NRANKS
    printf 'n%d:10%d:78 [0] NCCL INFO ncclCommInitRankConfig comm %s rank %d nranks %d cudaDev 0 nvmlDev 0 busId 1000 commId 0xbeef - Init COMPLETE\n' \
        "$1" "$@"
}

# A job of four ranks, in tensor-parallel pairs of neighbours and data-parallel pairs across them.
write_job() {
    local rank
    mkdir -p logs/more
    for rank in 0 1 2 3; do
        {
            communicator "$rank" "0xa$rank" "$rank" 4
            communicator "$rank" "0xb$rank" $((rank % 2)) 2
            communicator "$rank" "0xc$rank" $((rank / 2)) 2
            echo 'step 1: loss 2.5'
            for _ in 1 2 3; do
                call "$rank" AllGather 1001 9 0 "0xb$rank" 2
            done
            call "$rank" ReduceScatter 4096 6 4 "0xc$rank" 2
            call "$rank" AllGather 1001 9 0 "0xc$rank" 2
            call "$rank" AllReduce 1 1 2 "0xa$rank" 4
            call "$rank" AlltoAll 100 10 0 "0xa$rank" 4
            call "$rank" Send 500 7 0 "0xa$rank" 4
            call "$rank" Recv 500 7 0 "0xa$rank" 4
            call "$rank" Reduce 8 7 0 "0xa$rank" 4
        } >"logs/rank$rank.log"
    done
    mv logs/rank3.log logs/more
}

JOB_ROWS='[.results[] | "\(.calls) \(.id | sub("/[a-z]+/[a-z]+/"; " "))"] == [
    "3 all_gather bfloat16/n2/4004/div2", "1 all_gather bfloat16/n2/4004/mod2",
    "1 reduce_scatter float16/n2/16384/avg/mod2", "1 all_reduce int8/n4/1/max", "1 all_to_all int8/n4/400",
    "1 sendrecv float32/n4/2000"]'

@test "--split gives a checked row for each group, in every operation" {
    ucxtool 0 coll --ranks 6 --split mod:2 "${BRIEF[@]}" --op all,all_to_all,sendrecv -s 1001,600K --root 2 --trace trace
    holds '(.results | length == 24) and ([.results[].group] | unique == [[0, 2, 4], [1, 3, 5]])
        and .results[1].id == "all_reduce/ucx/host/float32/n3/1000/mod2/group1"
        and all(.results[]; .ranks == 3 and .iterations == 3 and .checked_bytes > 0)
        and .results[1].checked_bytes == 2 * 3 * 1000
        and (.results[0] | .busbw_bytes_per_s / .algbw_bytes_per_s - 4 / 3 | fabs < 1e-5)'
    [[ $(wc -l <trace) == $((12 * 3 * 6)) ]]
    "$UCXTOOL" report "$REPORT" | grep -E '^ +600 KiB +1,3,5 '
    "$UCXTOOL" report "$REPORT" --format csv | grep -F ',1 3 5'
    ucxtool 0 coll --ranks 4 --split div:2 "${BRIEF[@]}" --op sendrecv -s 1M --tls tcp
    holds '[.results[].group] == [[0, 1], [2, 3]] and all(.results[]; .busbw_bytes_per_s == .algbw_bytes_per_s)'
    with_fault flip-high
    ucxtool 5 coll --ranks 4 --split div:2 -n 1 --warmup 0 -r 1 -s 30K --op sendrecv
}

@test "the built-in engine averages, in the narrow types too" {
    local type
    for type in bfloat16 float16 int8 float32; do
        ucxtool 0 coll --ranks 5 "${BRIEF[@]}" --op 0,3 -s 1000,200001 --dtype "$type" --reduce avg
    done
    with_fault flip-high
    ucxtool 5 coll --ranks 3 -n 1 --warmup 0 -r 1 -s 30K --op 0 --dtype bfloat16 --reduce avg
}

# bats test_tags=not:new-ucx
@test "with one host at half rate, only its group is slow, and a limit names that group" {
    local coll=(coll --hosts 'n[0-7]' --op all_reduce -s 1M)
    simulate 0 'port=8Gb/s; host=n5 port=4Gb/s' "${coll[@]}" --split div:2
    holds '[.results[] | .algbw_bytes_per_s / 1e8 | round] == [10, 10, 5, 10] and .results[2].group == [4, 5]'
    simulate 1 'port=8Gb/s; host=n5 port=4Gb/s' "${coll[@]}" --split mod:4 --min-bandwidth 6Gb/s
    holds '[.results[] | select(.limits[0].met | not).group] == [[1, 5]]'
    simulate 0 'from=n5 slower=10; host=n2 quota=50%' coll --hosts 'n[0-7]' --op 0 -s 8 --split mod:2
    holds '[.results[] | .slowest_rank, [.disturbed[]?.rank]] == [null, [2], 5, []]'
}

# bats test_tags=not:new-ucx
@test "compare --run takes the groups in turns" {
    local command="'$UCXTOOL' coll --ranks 4 --split div:2 --op 0 -s 8 --wait sleep"
    steady_times
    ucxtool 0 compare --run --rounds 2 --allow-inconclusive "$command" "$command"
    holds '.comparison.interleaved and ([.results[].id | sub(".*/"; "")] | sort == ["group0", "group1"])'
}

# bats test_tags=not:new-ucx
@test "what cannot be split or replayed is refused with its cause" {
    ucxtool 2 coll --ranks 5 --split mod:2
    fails_with usage '2 does not divide the 5 ranks'
    ucxtool 2 coll --ranks 4 --split div:2 --root 2
    run -2 "$UCXTOOL" coll --ranks 4 --split 2
    run -2 "$UCXTOOL" coll --ranks 4 --split mod:0
    run -2 "$UCXTOOL" coll --ranks 4 --dry-run
    write_job
    run -2 "$UCXTOOL" coll --from logs --dry-run -s 8
    run -2 "$UCXTOOL" coll --from logs --dry-run --trace trace
    run -2 "$UCXTOOL" coll --from logs/rank0.log --dry-run --report logs/rank0.log
    ucxtool 2 coll --from logs --ranks 2
    fails_with usage 'need 4 ranks, and this run has 2'
    ucxtool 2 coll --from logs missing --dry-run
    fails_with usage 'cannot read missing: No such file'
    gzip -k logs/rank0.log
    ucxtool 2 coll --from logs/rank0.log.gz --dry-run
    fails_with usage 'compressed'
    echo hello >other
    ucxtool 2 coll --from other --dry-run
    fails_with usage 'NCCL_DEBUG_SUBSYS=INIT,COLL'
}

@test "--from measures the mix among the ranks of each communicator" {
    write_job
    ucxtool 0 coll --from logs --ranks 5 "${BRIEF[@]}" --max-latency 1h@4004
    holds '[.results[] | [.calls, .ranks, .stride]] == [[3, 2, 1], [1, 2, 2], [1, 2, 2], [1, 4, 1], [1, 4, 1], [1, 4, 1]]'
    holds '[.results[].limits | length] == [1, 1, 0, 0, 0, 0]'
    ucxtool 0 coll --from logs --ranks 4 "${BRIEF[@]}"
    holds "$JOB_ROWS"
    holds '(([.results[] | .calls * .latency_us.p50] | add) / 1e6 / .mix_seconds - 1 | fabs) < 1e-5'
    "$UCXTOOL" report "$REPORT" --format prometheus | grep '^ucxtool_mix_seconds'
    "$UCXTOOL" report "$REPORT" | grep 'unknown, and left out: Reduce, 1 call'
}

# bats test_tags=not:new-ucx
@test "a row of the mix takes the time of the slowest group" {
    write_job
    simulate 0 'from=n3 slower=10' coll --hosts 'n[0-3]' --from logs -r 1
    holds '.results[0] | .stride == 1 and .latency_us.p50 > 20'
}

# bats test_tags=not:new-ucx
@test "the mix is the same however the logs were saved" {
    write_job
    gzip -k logs/rank0.log
    ucxtool 0 coll --from logs logs/rank1.log --dry-run
    holds "$JOB_ROWS"
    holds '.mix == {files: 4, lines: 56, ranks: 4, logged_ranks: 4, joined_sizes: false,
        unknown: [{op: "Reduce", calls: 1}], unreadable_lines: 0, unreadable: []}'
    warns 'skipped logs/rank0.log.gz'
    # One file with a launcher's prefixes, RCCL's keys, a byte-order mark, CR LF, and no last end.
    printf '\357\273\277' >joined
    sed 's/^/[default0]:/; s/ count/ acc (nil)&/; s/0x55$/& task 0 globalrank 1/; s/$/\r/' logs/*.log logs/more/* >>joined
    truncate -s -2 joined
    ucxtool 0 coll --dry-run --from joined
    holds "($JOB_ROWS) and .mix.lines == 56"
    ucxtool 0 coll --dry-run --from logs/rank0.log
    warns 'no even spacing for a communicator of 2 ranks'
    holds '.results[0] | .calls == 4 and .size_bytes == 4004'
    run -2 "$UCXTOOL" compare "$REPORT" "$REPORT"
}

# bats test_tags=not:new-ucx
@test "colours, the job's own output, a second copy and MSCCL's names do not change the mix" {
    local log
    write_job
    cat logs/*.log logs/more/* >job
    sed '2~2s/^/\x1b[0m/' job | grep --color=always -e NCCL -e opCount >coloured
    sed '/opCount/{1~2s/^/loss=2.5/}' job >glued
    sed 's/AllGather/mscclFunc&/; s/AllReduce/mscclpp_nccl&/' job >msccl
    for log in coloured glued msccl; do
        ucxtool 0 coll --dry-run --from "$log"
        holds "($JOB_ROWS) and .mix.logged_ranks == 4"
    done
    ucxtool 0 coll --dry-run --from job logs
    holds "($JOB_ROWS) and .mix.unreadable_lines == 0"
    # The parts of a log that was rotated are no copies.
    split -l 6 logs/rank0.log part
    ucxtool 0 coll --dry-run --from part*
    holds '.results[0].calls == 4'
    sed '5s/$/\x1b[32m [repeated 31x across cluster]\x1b[0m/' job >folded
    ucxtool 2 coll --dry-run --from folded
    fails_with usage 'folded:5; run the job with RAY_DEDUP_LOGS=0'
    gzip -r logs
    ucxtool 2 coll --dry-run --from logs
    fails_with usage 'unpack'
}

# bats test_tags=not:new-ucx
@test "the ids of communicators give their ranks, in any order of setup, and if a setup is lost" {
    local rank edit
    write_job
    for rank in 0 1 2 3; do
        find logs -name "rank$rank.log" -exec sed "2s/beef/b$((rank / 2))/
            3s/commId 0xbeef/parent 0xa$rank splitCount 1 color $((rank % 2)) key 0/" {} +
    done >job
    for edit in '2{h;d};3G' 1d 2d 3d; do
        sed "$edit" job >edited
        ucxtool 0 coll --dry-run --from edited
        holds "($JOB_ROWS) and (.warnings | length == 1)"
    done
    # A rank that has lost its setup may still be the busiest.
    { sed 2d job; call 0 AllGather 1001 9 0 0xb0 2; } >edited
    ucxtool 0 coll --dry-run --from edited
    holds '.results[0].calls == 4'
    # The stages of a pipeline have a communicator for each pair.
    for rank in 0 1 2 3 4 5 6 7; do
        communicator "$rank" 0xa "$rank" 8
        if ((rank >= 2)); then
            communicator "$rank" 0xb 1 2 | sed "s/beef/$rank/"
            call "$rank" Recv 500 7 0 0xb 2
        fi
        if ((rank < 6)); then
            communicator "$rank" 0xc 0 2 | sed "s/beef/$((rank + 2))/"
            call "$rank" Send 500 7 0 0xc 2
        fi
    done >pipeline
    ucxtool 0 coll --dry-run --from pipeline
    holds '[.results[] | .calls, .ranks, .stride] == [1, 2, 2] and .warnings == []'
}

# bats test_tags=not:new-ucx
@test "torn lines and unknown calls are counted, and do not change the others" {
    {
        call 0 AllReduce 64 7 0 0xa 2
        printf %.92s "$(call 1 AllReduce 64 7 0 0xa 2)"
        call 0 AllReduce 64 7 0 0xa 2
        echo ' datatype 7 op 0 root 0 comm 0xa [nranks=2] stream 0x55'
        call 0 AllReduce 99999999999999999999 7 0 0xa 2
        call 0 AllReduce -1 7 0 0xa 2
        call 0 AllReduce 64 7 0 0xa 0
        call 0 AllReduce 64 12 0 0xa 2
        call 0 AllReduce 64 7 5 0xa 2
        call 0 AllGather 18446744073709551615 7 0 0xa 2
        call 0 Broadcast 0 7 0 0xa 2
    } >log
    ucxtool 0 coll --from log --dry-run
    holds '[.results[] | .size_bytes, .calls] == [256, 2] and .mix.logged_ranks == 1
        and .mix.unreadable == [range(2; 7) | "log:\(.)"] and [.mix.unknown[].op] == ["AllReduce of datatype 12",
            "AllReduce with a custom op", "AllGather of too much data", "Broadcast of no data"]'
    warns 'leaves out 4 unknown calls and 5 lines'
}

# bats test_tags=not:new-ucx
@test "endless sizes and an endless line are read in flat memory" {
    local line limit=()
    line=$(call 0 AllReduce %d 7 0 0xa 2)
    is_sanitized || limit=(prlimit --data=$((32 << 20)))
    { awk -v line="$line\n" 'BEGIN { for (i = 1; i <= 50000; i++) printf line, i }' && head -c 40M /dev/zero | tr '\0' x; } |
        "${limit[@]}" "$UCXTOOL" coll --from /dev/stdin --dry-run >report 2>stderr
    REPORT=report holds '.mix.joined_sizes and .mix.unreadable == ["/dev/stdin:50001"] and (.results | length <= 256)
        and ([.results[].calls] | add == 50000) and (([.results[] | .calls * .size_bytes] | add) / (2 * 50000 * 50001) - 1 | fabs < 1e-4)'
}

@test "on the doubles, NCCL runs groups, averages and a job's mix, with shares of 16 bytes" {
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
    NCCL_ALIGNED=1 ucxtool 0 coll --ranks 6 --split mod:2 --mem cuda "${BRIEF[@]}" -s 8,1000 \
        --op 0,2,3,4,sendrecv --dtype bfloat16 --reduce avg
    holds '[.results[] | select(.group[0] == 1).size_bytes] == [8, 1000, 48, 960, 48, 960, 48, 960, 8, 1000]'
    NCCL_FAULT=drop ucxtool 5 coll --ranks 3 --mem cuda "${BRIEF[@]}" -s 64 --op 0 --dtype bfloat16 --reduce avg
    write_job
    ucxtool 0 coll --from logs --ranks 4 --mem cuda "${BRIEF[@]}"
    holds "$JOB_ROWS"
}

# bats test_tags=not:new-ucx,not:sanitized
@test "an NCCL rank leaves room for the proxy thread, in the turns of compare too" {
    local coll=(coll --mem cuda --op 0 -s 8) command
    needs_two_cpus
    export LD_LIBRARY_PATH=$BUILD/tests/doubles NCCL_PROXY=1
    steady_times
    CLIENT_IN=(env "LD_PRELOAD=$LD_PRELOAD $BUILD/tests/doubles/libnccl.so.2")
    ucxtool 0 "${coll[@]}" --ranks 1 "${BRIEF[@]}"
    ucxtool 6 "${coll[@]}" --ranks 1 "${BRIEF[@]}" --cpu "$CPU_A"
    command="'$UCXTOOL' ${coll[*]} --ranks 2"
    ucxtool 0 compare --run --rounds 1 --allow-inconclusive "$command" "$command"
    holds '.comparison.interleaved'
}

# bats test_tags=not:system,not:sanitized
@test "the ucc engine runs groups, sendrecv, averages and a job's mix" {
    run "$UCXTOOL" coll --ranks 1 --engine ucc -n 1 -r 1 -s 8 -q
    [[ $output != *'built without UCC'* ]] || skip "needs a build with UCC"
    ucxtool 0 coll --ranks 6 --split mod:2 --engine ucc "${BRIEF[@]}" -s 1001,600K --op all,4,5 --dtype bfloat16 --reduce avg
    holds '.results | length == 24'
    call 0 Send 500 1 0 0xa 2 >log
    ucxtool 0 coll --from log --ranks 3 --engine ucc "${BRIEF[@]}"
}
