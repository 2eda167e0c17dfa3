# Several nodes receive into one directory, whose locks hold on one node only.
# bats file_tags=not:new-ucx,not:sanitized
load merge

# Starts a listener that sees neither the locks nor the processes of any other. Sets $SERVED.
start_node() { # [FAULT]
    needs_namespaces
    LISTENER_IN=(unshare --pid --mount-proc --kill-child
        env "LD_PRELOAD=$BUILD/tests/fault.so" "FAULT=nfs,${1:-}")
    serve_dir
}

has_arrived() {
    [[ -n $(find served -path '*/.ucxtool-partial-*/*' -type f -size +3M) ]]
}

# Stops the renewal of the node's leases, and makes them look an hour old.
seems_dead() { # LISTENER
    local pid
    for pid in $(descendants "$1" | grep .); do
        [[ $(ps -o comm= -p "$pid") != ucx-cleanup ]] || kill -STOP "$pid"
    done
    find served -name '.ucxtool-partial-own-lease.*' -exec touch -d '1 hour ago' {} +
}

@test "two nodes that receive one name each store their own bytes" {
    local first mode
    random_file first 12M
    random_file second 13M
    own_clock
    start_node
    first=$SERVED
    start_node
    for mode in tag put; do
        SERVED=$first start_paused "$mode" first
        moves 0 "$mode" second
        cmp second copy
        resume_beside_writer second
        warns 'nothing is resumed'
        touch go
        ends_with 0 "$CLIENT"
        cmp first served/copy
        has_no_partial
    done
}

@test "a node that is wrongly taken for dead fails, and cannot spoil the file of the one that resumed" {
    local first_node
    random_file first 20M
    head -c 3M first >second
    random_bytes 17M >>second
    start_node
    first_node=$LISTENER
    start_paused tag first
    eventually has_arrived
    seems_dead "$first_node"
    start_node
    local first_report=$REPORT
    ucxtool 0 send "$SERVED" second --as copy --resume
    holds '.results[0].resumed_bytes == 3145728'
    touch go
    ends_with 4 "$CLIENT"
    REPORT=$first_report holds '.error.message | test("took them over.*no file was changed")'
    cmp second served/copy
    eventually has_no_partial
}

@test "a transfer that was cut off on one node is resumed in place on another" {
    local inode
    random_file file 20M
    start_node
    start_paused tag file
    eventually has_arrived
    kill -KILL "$CLIENT"
    eventually grep -q 'is kept in' listener.err
    inode=$(stat -c %i served/.ucxtool-partial-*/copy)
    start_node
    ucxtool 0 send "$SERVED" file --as copy --resume
    holds '.results[0].resumed_bytes >= 3145728'
    cmp file served/copy
    [[ $(stat -c %i served/copy) == "$inode" ]]
}

@test "a lease is renewed while its transfer lives" {
    random_file file 12M
    start_node
    start_paused tag file
    touch -d '1 hour ago' served/.ucxtool-partial-*/.ucxtool-partial-own-lease.*
    eventually has_fresh_lease
}

has_fresh_lease() {
    [[ -n $(find served -name '.ucxtool-partial-own-lease.*' -mmin -1) ]]
}

@test "a merge that a crashed node left is finished from another, once its lease has expired" {
    local processes
    old_and_new_trees
    start_node pause-rename
    start_client send "$SERVED" tree
    eventually test -e paused
    mapfile -t processes < <(descendants "$LISTENER")
    kill -KILL "$LISTENER"
    ends_with 3 "$CLIENT"
    eventually are_gone "${processes[@]}"
    start_node
    ucxtool 0 send "$SERVED" tree --resume
    warns 'cut off in the middle of its merge'
    holds '.results[0].resumed_bytes > 0'
    is_merged
}

@test "two nodes merge one after the other" {
    local first
    mkdir -p first second served/tree
    echo first | tee first/{1..9} >/dev/null
    echo second | tee second/{1..9} >/dev/null
    touch served/tree/{1..9}
    start_node pause-rename
    start_client send "$SERVED" first --as tree
    first=$CLIENT
    eventually test -e paused
    trace_events
    start_node
    touch second/{10..80}
    start_client send "$SERVED" second --as tree
    eventually has_event retry
    [[ $(cat served/tree/*) != *second* ]]
    touch go
    ends_with 0 "$first"
    ends_with 0 "$CLIENT"
    diff -r second served/tree
    has_no_partial
}

@test "--no-clobber lets only one node win, where a rename takes no flags" {
    random_file first 12M
    echo second >second
    start_node
    start_paused tag first --no-clobber
    start_node
    ucxtool 0 send "$SERVED" second --as copy --no-clobber
    touch go
    ends_with 4 "$CLIENT"
    cmp second served/copy
    [[ $(stat -c %h served/copy) == 1 ]]
}

@test "a put in place fails if one on another node has written between its chunks" {
    local first_report
    random_file first 12M
    random_file second 12M
    mkdir served
    touch served/copy
    start_node
    start_paused put first --offset 0
    first_report=$REPORT
    eventually test -s served/copy
    start_node
    ucxtool 0 put "$SERVED" copy second --offset 0
    touch go
    ends_with 4 "$CLIENT"
    REPORT=$first_report holds '.error.message | test("another writer changed that range.*partly written$")'
}
