# sync from several hosts, each into a directory of its own.
load sync

# Gives each host "results", with a file that only it has.
make_results() { # HOST...
    local host
    make_hosts "$@"
    make_source
    for host; do
        cp -a src "$host/results"
        echo "$host" >"$host/results/from-$host"
    done
}

@test "each host gets a directory and a row, and the options act in each directory alone" {
    local host
    make_results n{1..3}
    ucxtool 0 sync -n 'me@n[1-3]:results/' out
    holds '[.results[] | any(.changes[]; .path == "from-n2")] == [false, true, false]'
    [[ ! -e out ]]
    ucxtool 0 sync 'me@n[1-3]:results/' out
    holds '[.results[].host] == ["me@n1", "me@n2", "me@n3"] and ([.results[].id] | unique | length == 3)'
    holds '.failed_hosts == [] and (.hosts | length == 4) and [.checks[].verdict] == ["pass", "pass", "pass"]'
    touch out/notes out/n2/extra out/n3/kept.o
    ucxtool 0 sync -v --delete --exclude '*.o' 'n[1-3]:results/' out/
    holds '[.results[] | [.changes[] | select(.action == "delete").path]] == [[], ["extra"], []]'
    rm out/n3/kept.o
    ucxtool 0 sync --delete 'n[3]:results/' out/
    for host in n{1..3}; do
        same_trees "$host/results" "out/$host"
    done
    [[ $(ls -A out) == $'n1\nn2\nn3\nnotes' ]]
    has_lines 10 logins
    has_no_partial
}

@test "a single file and a directory without a slash go into the host's directory" {
    make_results n{1..2}
    printf '\xef\xbb\xbfn1 slots=2\r\nn2' >hosts
    ucxtool 0 sync --mkpath '@hosts:results/from-*' new/one
    [[ $(cat new/one/n1/from-n1 new/one/n2/from-n2) == $'n1\nn2' ]]
    ucxtool 1 sync n1,n2:results two --expect-transport rdma
    holds '.failed_hosts == [] and (.results | length == 2)'
    same_trees n2/results two/n2/results
}

@test "the hosts share the rate of --bwlimit" {
    make_hosts n{1..4}
    random_file n1/file 100K
    tee n{2..4}/file <n1/file >/dev/null
    ucxtool 0 sync --bwlimit 1MB/s 'n[1-4]:file' out
    holds 'all(.results[]; .bandwidth_bytes_per_s < 400000)'
}

@test "hosts that are down, lack the source or cannot be stored are named, and the others finish" {
    make_results n1 taken n5
    mkdir lacks out
    touch out/taken
    ucxtool 3 sync n1,down,lacks,taken,n5:results/ out
    holds '[.results[].host] == ["n1", "n5"]'
    holds '[.failed_hosts[] | [.host, .kind]] == [["down", "peer"], ["lacks", "system"], ["taken", "system"]]'
    fails_with peer '3 of 5 hosts failed.*down: .*No route.*lacks: .*results'
    same_trees n5/results out/n5
    [[ $(ls -A out) == $'n1\nn5\ntaken' ]]
    ucxtool 3 sync 'down[1-40]:results/' none
    holds '.failed_hosts | length == 40'
    [[ ! -e none ]]
}

@test "names that collide or cannot be a directory are refused before any login" {
    local list
    make_hosts n1
    for list in a@n1,b@n1 n1,N1; do
        ucxtool 2 sync "$list:results/" out
        fails_with usage 'would share the directory'
    done
    for list in n1,.. n1,. n1,.ucxtool-partial-1 n1,me@-x $'n1,a\033b'; do
        run -2 "$UCXTOOL" sync "$list:results/" out
        [[ $output =~ "cannot give its name to a directory"|"is not a" ]]
    done
    touch file
    ucxtool 4 sync 'n[1-2]:results/' file
    [[ ! -e out && ! -e logins ]]
}

@test "a host whose disk hangs holds up no other, and is then dropped" {
    local hung
    make_results n{1..2}
    on_host_use n1 env FAULT=hung-disk
    own_clock
    start_client sync 'n[1-2]:results/' out --timeout 10
    eventually has_event finish
    eventually same_trees n2/results out/n2
    eventually has_event hang
    hung=$(awk '$1 == "hang" { print $2; exit }' "$EVENTS")
    in_a_hurry eventually are_gone "$hung"
    ends_with 3 "$CLIENT"
    fails_with peer 'n1: timed out: the disk of the peer did not answer for 30'
}

@test "an interrupt lets a merge finish, and leaves the other directories as they were" {
    make_results n{1..2}
    mkdir -p out/n{1,2}
    on_host_use n2 env FAULT=hung-disk
    trace_events
    with_fault pause-rename
    start_client sync 'n[1-2]:results/' out --timeout 10m
    eventually test -e paused
    eventually has_event hang
    kill -TERM "$CLIENT"
    eventually has_event error
    touch go
    ends_with 143 "$CLIENT"
    fails_with interrupted 'all of its changes or none'
    same_trees n1/results out/n1
    [[ -z $(ls out/n2) ]]
}
