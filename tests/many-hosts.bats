# sync and send to several hosts, which relay the data.
load sync
load fabric

rows_are() { # FILTER JSON
    holds "[.results[] | $1] == $2"
}

@test "each host gets what it lacks, and a row of its own" {
    local host
    make_hosts n{1..4}
    make_source
    ucxtool 0 sync src/ 'n[1-4]:copy'
    rm n2/copy/a
    change_at n3/copy/large 0 10
    change_at n4/copy/large $((2 << 20)) 10
    touch n1/copy/extra
    ucxtool 0 sync -v --delete --pairs 2 --encrypt src/ 'n[1-4]:copy'
    rows_are '[.host, .sent_bytes, [.changes[].path]]' \
        '[["n1", 0, ["extra"]], ["n2", 3893, ["a"]], ["n3", 2097152, ["large"]], ["n4", 2097152, ["large"]]]'
    holds '.failed_hosts == [] and (.hosts | length == 5) and all(.results[]; .encrypted and .transports != [])'
    for host in n{1..4}; do
        same_trees src "$host/copy"
    done
    has_lines 8 logins
    has_no_partial
}

# bats test_tags=not:new-ucx
@test "the sender's link carries the data once" {
    local node
    make_hosts n{1..3}
    make_nodes 4
    for node in 1 2 3; do
        on_host_use "n$node" ip netns exec "${NODE[node]}" env "SSH_CONNECTION=" UCX_NET_DEVICES=rail0
    done
    random_file file 20M
    CLIENT_IN=(ip netns exec "${NODE[0]}" env UCX_NET_DEVICES=rail0)
    ucxtool 0 sync --tls tcp file 'n[1-3]:'
    cmp file n3/file
    has_sent 0 $((20 << 20))
    run -1 has_sent 0 $((22 << 20))
    has_sent 2 $((20 << 20))
}

@test "hosts that are missing, refuse or are full are named, and the others finish" {
    needs_namespaces
    make_hosts n1 full refuses n5
    make_source
    touch refuses/copy
    printf '#!/bin/sh\nmount -t tmpfs -o size=2m none "$HOME" && exec "$@"\n' >small
    on_host_use full unshare --mount sh "$PWD/small"
    ucxtool 3 sync src/ n1,down,full,refuses,n5:copy
    rows_are .host '["n1", "n5"]'
    holds '[.failed_hosts[] | [.host, .kind]] == [["down", "peer"], ["full", "system"], ["refuses", "refused"]]'
    fails_with peer '3 of 5 hosts failed.*down: .*No route.*full: .*No space left'
    same_trees src n1/copy
    same_trees src n5/copy
    has_no_partial
    rm full.prefix refuses/copy
    mkdir down
    ucxtool 0 sync src/ n1,down,full,refuses,n5:copy
    rows_are '.sent_bytes > 0' '[false, true, true, true, false]'
}

# Starts a sync to three hosts, which waits in the middle until there is a file "go".
start_paused_chain() { # [OPTION...]
    make_hosts n{1..3}
    random_file file 20M
    CLIENT_IN=(env PAUSE_AT=100)
    with_fault pause
    touch n{1..3}/go
    start_client sync file 'n[1-3]:' "$@"
    eventually test -e paused
}

process_on() { # HOST
    local pid
    for pid in $(pgrep -P "$CLIENT" -f -- ' --peer$'); do
        [[ $(readlink "/proc/$pid/cwd") != "$PWD/$1" ]] || echo "$pid"
    done | grep .
}

@test "a host that is killed midway is bypassed, and the others resume" {
    start_paused_chain
    eventually sh -c '[ "$(cat n3/.ucxtool-partial-*/file | wc -c)" -gt 8000000 ]'
    kill -KILL "$(process_on n2)"
    touch go
    ends_with 3 "$CLIENT"
    holds '[.failed_hosts[].host] == ["n2"] and [.results[].host] == ["n1", "n3"] and all(.results[]; .resumed_bytes > 7000000)'
    cmp file n1/file
    cmp file n3/file
    [[ ! -e n2/file ]]
    has_lines 3 logins
    CLIENT_IN=()
    ucxtool 0 sync file 'n[1-3]:'
    holds '[.results[].sent_bytes] | .[0] == 0 and .[2] == 0 and .[1] < 14000000'
    cmp file n2/file
}

@test "each try computes the checksum of a split file afresh" {
    make_hosts n{1..2}
    random_file file 4M
    on_host_use n1 env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=flip-payload
    ucxtool 0 send --ssh --hosts 'n[1-2]' -P 2 file
    holds '[.results[].checksum] == [$sum, $sum]' --arg sum "$(digest_of file)"
    cmp file n2/file
}

@test "the ssh that -e names asks no questions either, and a script gets no options" {
    make_hosts n{1..2} bin
    printf '#!/bin/sh\necho "$1 $2 $3" >>options\nshift 3\nexec "%s" "$@"\n' "$UCXTOOL_SSH" >bin/ssh
    chmod +x bin/ssh
    seq 9 >file
    PATH=$PWD/bin:$PATH ucxtool 0 sync -e 'ssh -4' file 'n[1-2]:'
    [[ $(uniq options) == '-4 -o BatchMode=yes' ]]
    printf '#!/bin/sh\necho "$1" >>firsts\nexec "%s" "$@"\n' "$UCXTOOL_SSH" >bin/ssh
    ucxtool 0 sync -e "$PWD/bin/ssh" file 'n[1-2]:'
    [[ $(sort firsts) == $'n1\nn2' ]]
}

@test "a host that stops answering is bypassed after the timeout" {
    own_clock
    start_paused_chain --timeout 10
    local stopped
    stopped=$(process_on n1)
    kill -STOP "$stopped"
    touch go
    in_a_hurry eventually are_gone "$stopped"
    ends_with 3 "$CLIENT"
    holds '[.failed_hosts[] | .host, (.message | test("silent.*raise --timeout"))] == ["n1", true] and [.results[].host] == ["n2", "n3"]'
    cmp file n3/file
}

# Sets $HUNG.
has_hung_or_ended() {
    HUNG=$(awk '$1 == "hang" { pid = $2 } END { print pid }' "$EVENTS")
    are_gone "$CLIENT" || { [[ -n $HUNG ]] && ! are_gone "$HUNG"; }
}

@test "a host that spoils what it relays, or relays nothing, harms no other" {
    make_hosts n{1..4}
    random_file file 3M
    on_host_use n2 env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=flip-payload
    ucxtool 0 send --ssh --hosts 'n[1-4]' file
    rows_are .host '["n1", "n2", "n3", "n4"]'
    cmp file n3/file
    has_lines 4 logins
    rm n?/file
    on_host_use n2 env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=hang
    own_clock
    start_client send --ssh --hosts 'n[1-4]' file --timeout 10
    # Each try that has n2 relay hangs, and then its timeout passes.
    while eventually has_hung_or_ended && ! are_gone "$CLIENT"; do
        in_a_hurry eventually are_gone "$HUNG"
    done
    ends_with 3 "$CLIENT"
    rows_are .host '["n1", "n3", "n4"]'
    fails_with peer 'n2: timed out'
    cmp file n4/file
}

@test "a host whose disk hangs is dropped after three timeouts, and the others finish" {
    make_hosts n{1..3}
    random_file file 20M
    on_host_use n2 env FAULT=hung-disk
    own_clock
    start_client sync file 'n[1-3]:' --timeout 10
    eventually has_hung_or_ended
    in_a_hurry eventually are_gone "$HUNG"
    ends_with 3 "$CLIENT"
    rows_are .host '["n1", "n3"]'
    fails_with peer 'n2: timed out: the disk of the peer did not answer for 30.*no file was changed'
    cmp file n3/file
    [[ ! -e n2/file ]]
}

# bats test_tags=slow
@test "a disk that is only slow is waited for, in a chain and in a pull" {
    make_hosts n1 n2
    mkdir src
    touch src/slow{1..400}
    cp -a src n2/copy
    on_host_use n2 env FAULT=slow-disk
    own_clock
    ucxtool 0 sync -n src/ 'n[1-2]:copy' --timeout 10
    (($(stat -c %s "$TEST_CLOCK") >= 400))
    ucxtool 0 sync -n n2:copy/ back --timeout 10
    holds '.results[0].files == 400'
}

@test "a host whose disk fails in the commit fails alone" {
    make_hosts n{1..3}
    make_source
    on_host_use n2 env "LD_PRELOAD=$BUILD/tests/fault.so" FAULT=bad-rename
    ucxtool 6 sync src/ 'n[1-3]:copy'
    holds '[.failed_hosts[].host] == ["n2"] and [.results[].host] == ["n1", "n3"]'
    has_lines 3 logins
    same_trees src n3/copy
}

@test "hosts that share a directory write it once" {
    make_hosts n{1..4} shared
    make_source
    mkdir shared/copy
    touch shared/copy/extra
    ucxtool 0 sync --delete src/ "n[1-4]:$PWD/shared/copy"
    same_trees src shared/copy
    holds '(.results | length == 4) and ([.results[].sent_bytes] | add) == .results[0].size_bytes'
    has_lines 4 logins
    rm -r shared/copy
    ucxtool 0 send --ssh --hosts 'n[1-4]' --peer-dir "$PWD/shared" --no-clobber src
    holds '(.results | length == 4) and ([.results[].sent_bytes] | add) == .results[0].size_bytes'
    has_no_partial
}

@test "send --hosts reaches listeners, from a file of hosts too" {
    local number
    make_source
    own_clock
    for number in 1 2 3; do
        mkdir "dir$number"
        start_listener --dir "dir$number" --require-encryption
        printf '%s\r\n' "127.0.0.1:$PORT" >>hosts
    done
    ucxtool 0 send --hosts @hosts src --encrypt
    for number in 1 2 3; do
        same_trees src "dir$number/src"
    done
    eventually has_lines 1 "$LOG"
    REPORT=$LOG holds '.ok and (.results | length == 1)'
    [[ $(jq -c .hosts "$LOG") == "$(jq -c '[.hosts[0, 3]]' "$REPORT")" ]]
    closed_port
    : >"$EVENTS"
    start_client send --hosts "$HOST,$(head -n 1 hosts)" src/a --encrypt --timeout 10
    AFTER=accepted in_a_hurry eventually has_event start "$CLIENT"
    ends_with 3 "$CLIENT"
    holds '(.failed_hosts[0].message | test("refused")) and (.results | length == 1)'
    ucxtool 2 send --hosts @hosts - --as name </dev/null
    fails_with usage 'a pipe cannot go to several hosts'
}
