# An end of another protocol version is refused at once. tools/peer.py plays that end.
# bats file_tags=not:new-ucx
load sync
load group

# A refusal that waited for this timeout would never come within a test.
PATIENT=(--timeout 10m)

names_both() { # OTHER_RELEASE
    local own
    own=$("$UCXTOOL" --version | cut -d ' ' -f 2)
    echo "runs ucxtool $1 .*runs ucxtool $own .*run one release on both ends"
}

play_listener() { # ACT
    rm -f said
    background "$PYTHON" "$ROOT/tests/tools/peer.py" "$1" 0 >said
    eventually test -s said
    OTHER=127.0.0.1:$(<said)
}

@test "a client of another release is told so before a process starts, and is logged" {
    local act
    start_listener
    for act in older:0.2.0 newer:9.0.0; do
        run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" "${act%:*}" "$PORT"
        [[ $output =~ $(names_both "${act#*:}") ]]
        eventually grep -q "refused .*ucxtool ${act#*:}" listener.err
    done
    [[ ! -s $LOG ]]
}

@test "a listener of another release is told nothing but this end's version" {
    local act
    for act in predecessor:0.2.0 successor:9.0.0; do
        play_listener "${act%:*}"
        ucxtool 4 info "$OTHER" "${PATIENT[@]}"
        fails_with refused "$(names_both "${act#*:}")"
        wait "$PID"
        [[ $(tail -n 1 said) == 'answer 0' ]]
    done
}

@test "a chain goes on without a listener of another release" {
    echo data >file
    serve_dir
    play_listener predecessor
    ucxtool 4 send --hosts "$OTHER,127.0.0.1:$PORT" file "${PATIENT[@]}"
    holds '.failed_hosts | length == 1 and (.[0].message | test($both))' --arg both "$(names_both 0.2.0)"
    cmp file served/file
}

@test "a rank leaves a rank 0 of another release, and rank 0 turns such a rank away" {
    play_listener predecessor
    MEETING=$OTHER start_rank 1 2 coll "${PATIENT[@]}"
    ends_with 4 "$PID"
    grep -q "$(names_both 0.2.0)" rank1.err

    start_rank 0 2 coll "${BRIEF[@]}" -s 8 "${PATIENT[@]}"
    eventually is_listening "$PORT"
    run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" older "$PORT"
    [[ $output =~ $(names_both 0.2.0) ]]
    start_rank 1 2 coll "${BRIEF[@]}" -s 8
    ends_with 0 "${RANK_PID[0]}"
}

# A rank of 0.2.0 leaves as soon as it has read the greeting.
@test "a rank 0 that waits in vain names its release if a caller has left without a word" {
    own_clock
    start_rank 0 2 coll --timeout 20
    eventually is_listening "$PORT"
    head -c 8 <"/dev/tcp/127.0.0.1/$PORT" >greeting
    in_a_hurry ends_with 3 "$PID"
    fails_with peer 'did not come.*run one release on all ranks'
}

@test "another release that ssh starts is refused, as a peer, in a chain and as a rank" {
    echo data >file
    make_hosts old new
    printf '#!/bin/sh\nexec "%s" "%s" old-login 0\n' "$PYTHON" "$ROOT/tests/tools/peer.py" >old-login
    chmod +x old-login
    on_host_use old "$PWD/old-login"
    ucxtool 4 sync file old: "${PATIENT[@]}"
    fails_with refused "$(names_both 0.2.0)"
    ucxtool 4 sync file old,new: "${PATIENT[@]}"
    fails_with refused "old: .*$(names_both 0.2.0)"
    cmp file new/file
    ucxtool 4 coll --ssh --hosts new,old "${PATIENT[@]}"
    fails_with refused "$(names_both 0.2.0)"
}
