# When and how each process ends after a fault. The timeout is the default of 30 s, and a process
# counts from the last heartbeat, which may be up to 1 s old.
# bats file_tags=not:new-ucx
load simulation

LONG=(-s 64K --time 10m -r 1)

bench_with() { # STATUS FAULT [OPTION...]
    simulate "$1" "$2 at=10s" bench --ssh b -t bw "${LONG[@]}" "${@:3}"
}

coll_with() { # FAULT
    simulate 3 "$1 at=10s" coll --ssh --hosts 'n[0-2]' --op all_reduce "${LONG[@]}"
}

@test "a process that is killed or interrupted ends the other end at once" {
    bench_with 3 'host=b kill=supervisor'
    fails_with peer 'lost the connection'
    ends_are 'coordinator head 3 10.0' 'supervisor b 137 10.0'
    bench_with 3 'host=b kill=runner'
    fails_with peer 'a worker process on the peer was ended by signal 9'
    ends_are 'coordinator head 3 10.0' 'supervisor b 3 10.0'
    bench_with 6 'host=head kill=runner'
    fails_with system 'a worker process on this end was ended by signal 9'
    ends_are 'coordinator head 6 10.0' 'supervisor b 3 10.0'
    bench_with 143 interrupt
    ends_are 'coordinator head 143 10.0' 'supervisor b 3 10.0'
}

@test "a crash is reported as the cause, ahead of the connection that it breaks" {
    bench_with 6 'from=b to=head crash'
    fails_with system 'a worker process on the peer was ended by signal 6'
    bench_with 3 fail
    fails_with peer 'UCX lost the peer'
    ends_are 'coordinator head 3 10.6' 'supervisor b 3 10.6'
}

@test "silence and a stall are told apart, and end both ends within the timeout" {
    bench_with 3 cut
    fails_with peer 'the peer was silent for 30.0 s'
    ends_are 'coordinator head 3 39.0' 'supervisor b 3 39.0'
    bench_with 3 'host=b stop=supervisor' --timeout 5
    fails_with peer 'the peer was silent for 5.00 s'
    ends_are 'coordinator head 3 14.8'
    bench_with 3 stall
    fails_with peer 'UCX made no progress for 30.0 s .in tag bw at 64 KiB'
    ends_are 'coordinator head 3 39.0' 'supervisor b 3 39.0'
    bench_with 3 'host=head stop=runner'
    fails_with peer 'because a worker process on this end is stopped'
    holds '.error.side == "local"'
}

@test "the other end leaves by itself when the command is killed or stopped" {
    local fault
    for fault in 'kill=coordinator:supervisor b 3 10.0' 'host=head stop=all:supervisor b 3 39.0'; do
        SCENARIO="${fault%:*} at=10s" SIMULATION_LOG=ends run ! "$SIMULATOR" bench --ssh b -t bw "${LONG[@]}"
        grep -x "${fault#*:}" ends
        rm ends
    done
}

@test "a long row, a cut within the timeout and a pause of both ends are no timeout" {
    simulate 0 '' bench --ssh b -m tag,put,get -s 8 --time 1m -r 1 --timeout 1
    bench_with 0 'cut for=29s'
    bench_with 0 'stop=all for=100s' -t lat
    holds '.results[0].latency_us.max < 8'
    ends_are 'coordinator head 0 1201.4' 'supervisor b 0 1201.4'
}

@test "a login that takes too long or fails is named" {
    simulate 3 'login=1m' bench --ssh b
    fails_with peer 'timed out: ssh did not start ucxtool on b'
    ends_are 'coordinator head 3 30.0' 'supervisor b 3 60.0'
    simulate 3 unreachable bench --ssh b
    fails_with peer 'cannot start ucxtool on b through ssh, which exited with status 255'
    simulate 3 'host=b cut on=admitted' coll --ssh --hosts a,b
    grep -x 'supervisor b 3 30.0' ends
    simulate 0 'login=4s' coll --ssh --hosts a,b -s 8 --timeout 1s
}

@test "a rank that is killed is named at once, and not a neighbour that lost it" {
    coll_with 'host=n1 kill=supervisor'
    fails_with peer '^rank 1 .n1. is dead'
    ends_are 'coordinator head 3 10.0' 'supervisor n'{0,2}' 3 10.0' 'supervisor n1 137 10.0'
    coll_with 'host=n1 kill=runner'
    fails_with peer '^rank 1 .n1. is dead: a worker process'
}

@test "a rank that is stuck is named, and a dead link names none" {
    coll_with 'host=n1 cut'
    fails_with peer '^rank 1 .n1. is stuck: it was silent for 30.0 s'
    ends_are 'coordinator head 3 39.4' 'supervisor n'{0,1,2}' 3 39.4'
    coll_with 'host=n1 stop=runner'
    fails_with peer '^rank 1 .n1. is stuck: nothing moved for 30.0 s'
    ends_are 'coordinator head 3 41.0' 'supervisor n'{0,1,2}' 3 41.0'
    coll_with 'from=n1 to=n2 stall'
    fails_with peer 'all ranks answer, but nothing moved for 30.0 s'
}

# survives STATUS SECONDS FRAMES ARGUMENT...: each fault of the host b, at each of those frames.
survives() {
    local fault frame
    for fault in kill=supervisor stop=supervisor stop=runner stop=all cut stall; do
        for frame in $3; do
            echo "$fault at $frame"
            rm -f ends
            SCENARIO="host=b $fault on=$frame" SIMULATION_LOG=ends run "-$1" "$SIMULATOR" "${@:4}" -q
            awk -v most="$2" '$4 > most { print; late = 1 } END { exit late }' ends
        done
    done
}

@test "no fault at any step of the protocol gives status 0, or outlasts the timeout" {
    survives 3 33 'request start describe open connect row run verify drain' bench --ssh b -s 1M -t bw -r 1
    survives 3 33 'join admitted start describe coll_open coll_connect coll_row run verify drain' \
        coll --ssh --hosts a,b,c -s 8 --op 0 -r 1
    survives 1 66 'start describe open connect row run verify drain' mesh --ssh --hosts a,b,c -t bw --time 10ms
}
