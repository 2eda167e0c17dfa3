# Collectives: the engines, their figures, and ranks that fail.
load gpu
load group

ENDLESS_COLL=(coll --op all_reduce -s 64K --time 10m -r 1)

needs_ucc() {
    run "$UCXTOOL" coll --ranks 1 --engine ucc -n 1 -r 1 -s 8 -q
    [[ $output != *'built without UCC'* ]] || skip "needs a build with UCC"
}

@test "every operation is right on 1, 2, 3, 4 and 7 ranks, at sizes that do not divide evenly" {
    local ranks
    for ranks in 1 2 3 4 7; do
        ucxtool 0 coll --ranks "$ranks" "${BRIEF[@]}" -s 1,1001,20003,300007,5000011 --root $((ranks - 1))
        holds '(.hosts | map(.rank)) == [range($n)] and (.results | length == 20) and all(.results[];
            .ranks == $n and .slowest_rank < $n and .iterations == 3
            and .size_bytes % (4 * if .op | test("gather|scatter") then $n else 1 end) == 0)' --argjson n "$ranks"
    done
    holds '.results | map(.id) | .[4] == "all_reduce/ucx/host/float32/n7/5000008"
        and .[5] == "broadcast/ucx/host/float32/n7/4/root6" and .[10] == "all_gather/ucx/host/float32/n7/28"'
    holds 'all(.results[].transports; length > 0 and all(endswith("/memory")))'
}

@test "all_to_all is right on any number of ranks, and has the sizes and factor of nccl-tests" {
    local ranks
    for ranks in 1 2 3 7; do
        ucxtool 0 coll --ranks "$ranks" "${BRIEF[@]}" --op AllToAll -s 1,1001,300007
        holds '[.results[].size_bytes] == [4 * $n, 1001 - 1001 % (4 * $n), 300007 - 300007 % (4 * $n)]
            and all(.results[]; .op == "all_to_all"
                and (.busbw_bytes_per_s / .algbw_bytes_per_s - ($n - 1) / $n | fabs) < 1e-5)' --argjson n "$ranks"
    done
    ucxtool 0 coll --ranks 6 "${BRIEF[@]}" --op all,4 -s 600K --tls tcp --window 2 --dtype int64
    holds '([.results[].op][3:] == ["reduce_scatter", "all_to_all"]) and .hosts[0].ucx_config.UCX_RNDV_THRESH == "512K"'
}

# bats test_tags=slow,not:new-ucx
@test "every type and reduction is right, in the small and the large algorithms" {
    local type reduce
    for type in float32 float64 int32 int64 float16 bfloat16 int8; do
        for reduce in sum min max prod avg; do
            ucxtool 0 coll --ranks 5 "${BRIEF[@]}" --op 0,3 -s 1000,200001 --dtype "$type" --reduce "$reduce"
            holds 'all(.results[]; .dtype == $type and .reduce == $how)' --arg type "$type" --arg how "$reduce"
        done
    done
}

@test "it works over tcp, tuned, sleeping, pinned and with a window" {
    needs_two_cpus
    ucxtool 0 coll --ranks 3 "${BRIEF[@]}" -s 8,3M --tls tcp --tuned --wait sleep --expect-transport tcp
    holds 'all(.hosts[]; .ucx_config.UCX_TCP_TX_SEG_SIZE == "512K")'
    ucxtool 0 coll --ranks 2 --time 2ms -r 2 -s 8,1M --cpu "$CPU_A,$CPU_B" --window 5
    holds '[.hosts[].affinity] == [$a, $b] and all(.results[]; (.id | endswith("/w5")) and (.repeats | length == 2))' \
        --arg a "$CPU_A" --arg b "$CPU_B"
    ucxtool 1 coll --ranks 2 "${BRIEF[@]}" -s 8 --tls tcp --expect-transport shm
}

# bats test_tags=not:new-ucx
@test "algbw is size over time, and busbw has each operation's factor" {
    local ranks
    for ranks in 2 3 4; do
        ucxtool 0 coll --ranks "$ranks" "${BRIEF[@]}" -s 48K
        holds 'def near($x): (. / $x - 1 | fabs) < 1e-5;
            all(.results[]; .size_bytes == 49152 and (.latency_us.mean as $mean | .algbw_bytes_per_s | near(49152e6 / $mean)))
            and ([[.results[] | .busbw_bytes_per_s / .algbw_bytes_per_s], [2 * ($n - 1) / $n, 1, ($n - 1) / $n, ($n - 1) / $n]]
                | transpose | all(.[1] as $factor | .[0] | near($factor)))' --argjson n "$ranks"
    done
}

# bats test_tags=not:new-ucx
@test "--op takes codes and spellings, and nothing else" {
    ucxtool 0 coll --ranks 2 "${BRIEF[@]}" -s 8 --op '3, AllReduce,ALL-GATHER,1,all_reduce'
    holds '[.results[].op] == ["reduce_scatter", "all_reduce", "all_gather", "broadcast"]'
    run -2 "$UCXTOOL" coll --ranks 2 --op 7
    [[ $output == *'unknown(7)'* ]]
    run -2 "$UCXTOOL" coll --ranks 2 --op gather
    [[ $output == *reduce_scatter* ]]
}

# bats test_tags=not:new-ucx
@test "another code from a peer is refused as unknown(N)" {
    start_listener
    run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" unknown-op "$PORT"
    [[ $output == *'unknown(9)'* ]]
}

@test "what cannot run is refused before any rank starts" {
    ucxtool 2 coll
    fails_with usage 'there are no ranks'
    ucxtool 2 coll --ranks 2 --root 2
    ucxtool 2 coll --ranks 2 --engine nccl
    ucxtool 2 coll --ranks 2 --engine ucx --mem cuda
    ucxtool 2 coll --ranks 2 --rank 0
    ucxtool 2 mesh --ranks 257
    fails_with usage 'limit of 256'
    ucxtool 6 coll --ranks 2 --trace missing/trace
    run -2 "$UCXTOOL" coll --ranks 1025
    run -2 "$UCXTOOL" coll --ssh
    ucxtool 2 coll --ranks 2 --device nosuch0
    fails_with usage 'rank 0 .*nosuch0'
    ucxtool 6 coll --ranks 8 -s 64G
    fails_with system 'MiB is available'
}

# bats test_tags=not:new-ucx
@test "limits hold the p50 and the bus bandwidth, at the size that was measured" {
    ucxtool 0 coll --ranks 3 "${BRIEF[@]}" -s 8,1000 --min-bandwidth 1B/s --max-latency 1h
    ucxtool 1 coll --ranks 3 "${BRIEF[@]}" -s 8,1000 --op all_gather --min-bandwidth 1TB/s --max-latency 1ns
    fails_with check 'n3/996 B has a bus bandwidth of .*n3/12 B has a p50'
}

# bats test_tags=not:new-ucx
@test "--trace has a line for each timed operation and rank, and they make up the row" {
    ucxtool 0 coll --ranks 3 -n 4 -r 2 --op 0,1 -s 1K --trace trace.jsonl
    holds '($trace | length == 2 * 4 * 2 * 3 and all(.size_bytes == 1024 and .start_us > 0))
        and ($trace | group_by(.op, .rank) | all(map(.start_us) | . == sort))
        and (($trace | map(select(.op == "broadcast").duration_us) | max) - .results[1].latency_us.max | fabs < 0.01)' \
        --slurpfile trace trace.jsonl
    ucxtool 6 coll --ranks 2 "${BRIEF[@]}" -s 8 --trace /dev/full
}

@test "a wrong bit gives status 5 in every operation, and names the rank" {
    local op
    with_fault flip-high
    for op in 0 1 2 3; do
        ucxtool 5 coll --ranks 3 -n 1 --warmup 0 -r 1 -s 30K --op "$op"
        fails_with integrity 'rank [0-2] .*is wrong at element'
        holds '.results == []'
    done
}

# bats test_tags=slow
@test "64 ranks meet and agree" {
    ucxtool 0 coll --ranks 64 "${BRIEF[@]}" -s 8,1K
    holds '.hosts | length == 64'
}

start_four() {
    local rank
    trace_events
    for rank in 0 1 2 3; do
        start_rank "$rank" 4 "${ENDLESS_COLL[@]}" "$@"
    done
    eventually has_event run "${RANK_PID[0]}"
    LEFT=$(for rank in 0 1 2 3; do descendants "${RANK_PID[rank]}"; done)
}

# others_name PATTERN RANK...: they exit 3, and say so.
others_name() {
    local rank
    for rank in "${@:2}"; do
        ends_with 3 "${RANK_PID[rank]}"
        if ((rank == 0)); then
            fails_with peer "${1//\\/\\\\}"
        else
            grep -Eq "$1" "rank$rank.err"
            [[ ! -s rank$rank.out ]]
        fi
    done
}

@test "a stopped rank of four is named by all the others, with its host" {
    own_clock
    start_four --timeout 10
    kill -STOP "${RANK_PID[2]}"
    in_a_hurry others_name "rank 2 \($HOSTNAME\) is stuck" 0 1 3
    kill -CONT "${RANK_PID[2]}"
    ends_with 3 "${RANK_PID[2]}"
    # shellcheck disable=SC2086
    eventually are_gone $LEFT
}

@test "a killed rank or worker is named at once, and not a neighbour that lost it" {
    local tls
    for tls in all tcp; do
        start_four --timeout 10m --tls "$tls"
        kill -KILL "${RANK_PID[2]}"
        others_name "rank 2 \($HOSTNAME\) is dead" 0 1 3
        start_four --timeout 10m --tls "$tls"
        kill -KILL "$(runners_of "${RANK_PID[1]}")"
        others_name "rank 1 \($HOSTNAME\) is dead" 0 1 2 3
    done
}

@test "a rank that never comes is named, and so is a rank 0 that is not there" {
    own_clock
    start_rank 0 3 coll --timeout 10
    start_rank 1 3 coll
    eventually has_event beat "$PID"
    in_a_hurry others_name '1 of 3 ranks did not come within 10.0 s: rank 2' 0 1
    start_rank 1 3 coll --timeout 0.5
    others_name 'cannot join rank 0 \(127.0.0.1\)' 1
}

@test "an interrupted run reports its rows, and leaves no process" {
    new_report
    background env --default-signal=INT "$UCXTOOL" coll --ranks 3 --time 20ms -r 1000 -s 8 --trace trace >"$REPORT" 2>stderr
    eventually grep -qs all_gather trace
    LEFT=$(descendants "$PID")
    kill -INT "$PID"
    ends_with 130 "$PID"
    holds '.error.kind == "interrupted" and (.results | length >= 2)'
    # shellcheck disable=SC2086
    eventually are_gone $LEFT
}

# bats test_tags=slow
@test "across four nodes it takes their network, and a cut link ends it" {
    make_nodes 4
    on_nodes 0 coll "${BRIEF[@]}" -s 8,1M
    holds '[.hosts[].hostname] == ["node0", "node1", "node2", "node3"] and all(.results[]; .transports == ["tcp/rail0"])'
    firewall "${NODE[3]}" 'ip saddr 10.0.0.3 drop'
    own_clock
    AFTER=coll_connect in_a_hurry on_nodes 3 coll "${BRIEF[@]}" -s 8 --timeout 10
    # An end of that link may be inside connect(2), or all may be waiting.
    fails_with peer '(node[23]. is stuck: nothing moved|nothing moved.*node2).*ucxtool mesh'
}

# bats test_tags=not:system,not:sanitized
@test "the ucc engine is right on every operation" {
    local ranks
    needs_ucc
    for ranks in 1 2 3 4 7; do
        ucxtool 0 coll --ranks "$ranks" --engine ucc "${BRIEF[@]}" -s 1,20003,1000003 --root $((ranks - 1))
    done
    holds '(.plan.engine_version | startswith("UCC ")) and (.results | length == 12)'
    ucxtool 0 coll --ranks 5 --engine ucc "${BRIEF[@]}" -s 1,20003,1000003 --op all_to_all
    ucxtool 0 coll --ranks 3 --engine ucc "${BRIEF[@]}" -s 9000 --dtype bfloat16 --tls tcp
    ucxtool 0 coll --ranks 7 --engine ucc -n 3 --warmup 1 -r 4 -s 8,100K --tls tcp
    ucxtool 0 coll --ranks 3 --engine ucc "${BRIEF[@]}" -s 9000 --dtype int64 --reduce prod
}

has_no_ports() {
    ss -Hltnp >ports
    ! grep -E "pid=(${LEFT//$'\n'/|})," ports
}

# bats test_tags=not:system,not:sanitized
@test "the ucc engine closes its ports once the ranks are connected" {
    needs_ucc
    start_four --engine ucc --tls tcp
    eventually has_no_ports
    run ! are_gone "${RANK_PID[2]}"
    # The ranks are still at work, and have no reports yet.
    rm reports/*
}

# bats test_tags=slow
@test "on the doubles, nccl is the engine for GPU memory, with the GPU of each local rank" {
    local type reduce
    export LD_LIBRARY_PATH=$BUILD/tests/doubles
    ucxtool 0 coll --ranks 2 --mem cuda "${BRIEF[@]}" -s 1,70001 --root 1 --window 2
    holds '[.hosts[].gpu.index] == [0, 1] and .plan.engine_version == "NCCL 2.28.3"
        and .results[0].id == "all_reduce/nccl/cuda/float32/n2/4/w2"'
    ucxtool 0 coll --ranks 3 --mem rocm:1 "${BRIEF[@]}" -s 9001
    holds '[.hosts[].gpu.index] == [1, 0, 1] and (.plan.engine_version | startswith("RCCL"))'
    warns 'rank 0 .* and rank 2 .* are on one GPU'
    for type in float16:sum bfloat16:sum bfloat16:prod float16:min int32:max int64:sum float64:prod int32:avg int8:max; do
        ucxtool 0 coll --ranks 4 --mem cuda "${BRIEF[@]}" -s 9001 --dtype "${type%:*}" --reduce "${type#*:}"
    done
    ucxtool 0 coll --ranks 3 --mem cuda "${BRIEF[@]}" -s 1,70001 --op all_to_all
    NCCL_FAULT=drop ucxtool 5 coll --ranks 3 --mem cuda "${BRIEF[@]}" -s 9001 --op all_to_all
    for reduce in sum prod min max; do
        NCCL_FAULT=drop ucxtool 5 coll --ranks 4 --mem cuda "${BRIEF[@]}" -s 64 --op 0 --reduce "$reduce"
    done
    ucxtool 6 coll --ranks 2 --mem cuda "${BRIEF[@]}" -s 2M
    fails_with system 'NCCL cannot .*invalid argument'
}

# bats test_tags=not:new-ucx
@test "compare and report take its reports" {
    steady_times
    ucxtool 0 coll --ranks 2 --time 2ms -s 8,64K
    local base=$REPORT
    # Probes of the machine that differ would leave any change in doubt.
    jq '.results[] |= (.repeats[0] as $first | .repeats[] = $first)' "$base" >steady.json
    jq '.results[0].repeats[].latency_us.p50 *= 1.3' steady.json >slower.json
    ucxtool 1 compare steady.json slower.json
    holds '.results[0] | .verdict == "regressed" and .metric == "latency_p50_us"'
    "$UCXTOOL" report "$base" | grep -E '^ +64 KiB( +[0-9.]+ [num]s){3}( +[0-9.]+ [kMG]B/s){2} +- '
    "$UCXTOOL" report "$base" --format html | grep -c 'Bus bandwidth'
}

# bats test_tags=not:new-ucx
@test "a rank takes from rank 0 no setting that names a file, unless it was given the same" {
    local options=(coll "${BRIEF[@]}" --op broadcast -s 8) log=(--ucx "LOG_FILE=$PWD/log.%p")
    start_rank 0 2 "${options[@]}" "${log[@]}"
    start_rank 1 2 "${options[@]}"
    ends_with 4 "${RANK_PID[0]}"
    ends_with 4 "${RANK_PID[1]}"
    fails_with refused 'rank 1 .*UCX_LOG_FILE.*environment of this rank'
    start_rank 0 2 "${options[@]}" "${log[@]}"
    start_rank 1 2 "${options[@]}" "${log[@]}"
    ends_with 0 "${RANK_PID[0]}"
    ends_with 0 "${RANK_PID[1]}"

    background "$PYTHON" "$ROOT/tests/tools/peer.py" leader 0 >said
    eventually test -s said
    MEETING=127.0.0.1:$(<said) start_rank 1 2 "${options[@]}"
    ends_with 3 "${RANK_PID[1]}"
    grep -q "'LD_PRELOAD' is not the name of a UCX setting" said
}

# bats test_tags=alone
@test "a rank whose worker is stopped is named too" {
    own_clock
    start_four --timeout 10
    kill -STOP "$(runners_of "${RANK_PID[3]}")"
    in_a_hurry others_name "rank 3 \($HOSTNAME\) is stuck" 0 1 2 3
}

@test "UCX is told the number of peers, and leaves a transport that does not scale to it" {
    local scale=(--tls 'posix,tcp' --ucx MM_MAX_NUM_EPS=1 -s 8 "${BRIEF[@]}")
    ucxtool 0 coll --ranks 2 "${scale[@]}" --expect-transport posix
    ucxtool 0 coll --ranks 3 "${scale[@]}" --expect-transport tcp
}
