# Every command that connects x transport x end x fault x moment. Each test takes a sample of its
# command's rows, and scripts/check-faults takes them all.
#
#   FAULT_SAMPLE  rows for each command (default: 3)
#   FAULT_SEED    chooses them (default: the name of the round of CI, or 1)
#   FAULT_ROWS    only those that match this regular expression, such as 'tcp client KILL'
load transfer
load group

FAULT_SEED=${FAULT_SEED:-${TEST_ROUND:-1}}

# What the client is about to send at each moment: the type of a frame, or the Nth piece of payload.
# Of ranks, the server is rank 0 and the client rank 1.
#
#   command  handshake  connect       run  commit  close
TABLE='
    bench    answer     connect       12   -       drain
    info     answer     connect       1    -       drain
    recv     answer     connect       12   commit  drain
    send     answer     connect       12   commit  drain
    stream   answer     connect       12   commit  drain
    am       answer     connect       12   commit  drain
    put      answer     connect       12   commit  drain
    get      answer     connect       12   commit  drain
    coll     answer     coll_connect  12   -       drain
    mesh     answer     connect       12   -       drain'
# With --ssh the server is the program that sshd starts, or the first of two such ranks. "pull"
# is a sync from the server, and "chain" is send --hosts; tests/many-hosts.bats has longer chains.
SSH_TABLE='
    bench    serve      connect       12   -       drain
    info     serve      connect       1    -       drain
    send     serve      connect       12   commit  drain
    put      serve      connect       12   commit  drain
    get      serve      connect       12   commit  drain
    sync     serve      connect       12   commit  drain
    pull     serve      connect       -    commit  drain
    chain    -          connect       12   commit  -
    coll     -          coll_connect  12   -       -'
MOMENTS=(handshake connect run commit close)

declare -gA PROCESS STATUS

# Over shared memory both ends are in one namespace, so a cut is the same at either.
rows_of() {
    local points index
    read -ra points < <(grep -E "^ +$COMMAND " <<<"$TABLE")
    for index in "${!MOMENTS[@]}"; do
        [[ ${points[index + 1]} == - ]] ||
            printf "%s ${MOMENTS[index]} ${points[index + 1]}\n" {shm,tcp}\ {client,server}\ {KILL,STOP,INT,cut}
    done | grep -v '^shm client cut'
}

sample() {
    md5sum <<<"$FAULT_SEED $BATS_TEST_DESCRIPTION" >seed
    LC_ALL=C sort --random-sort --random-source seed | { grep -E "${FAULT_ROWS:-}" || (($? == 1)); } |
        sed -n "1,${FAULT_SAMPLE:-3}p"
}

is_group() {
    [[ $COMMAND == coll || $COMMAND == mesh ]]
}

is_transfer() {
    ! is_group && [[ $COMMAND != bench && $COMMAND != info ]]
}

place_of() { # END
    if [[ $TLS == shm || $1 == client ]]; then echo "$A"; else echo "$B"; fi
}

# launch END ARGUMENT...: in a process group of its own. Its report is END.json.
launch() {
    background "${INSIDE[@]}" ip netns exec "$(place_of "$1")" "${PAUSING[@]}" setsid "$UCXTOOL" "${@:2}" \
        --tls "$TLS" --timeout "$TIMEOUT" 2>"$1.err"
    PROCESS[$1]=$PID
}

launch_rank() { # END RANK
    local options=(--op all_reduce)
    [[ $COMMAND == coll ]] || options=(-t bw)
    launch "$1" "$COMMAND" "${options[@]}" -s 64K -n 40 -r 1 --rank "$2" --ranks 2 --rendezvous "$HOST" >"$1.json"
}

launch_server() {
    local PAUSING=() where=(--bind "${HOST%:*}" --port-file port)
    case $COMMAND in
    recv) launch server recv "${where[@]}" -q --report server.json -o data/copy ;;
    stream) launch server stream --listen "${where[@]}" -q --report server.json <data/file >data/back ;;
    *) launch server listen "${where[@]}" --once --dir data >server.json ;;
    esac
    eventually test -e port
}

launch_client() {
    local output=(-q --report client.json)
    case $COMMAND in
    bench) launch client bench "$HOST" "${output[@]}" -t bw -s 64K -n 40 -r 1 ;;
    info) launch client info "$HOST" "${output[@]}" ;;
    recv | send) launch client send "$HOST" "${output[@]}" data/file --as copy ;;
    stream) launch client stream "$HOST" "${output[@]}" <data/file >data/copy ;;
    am) launch client am "$HOST" echo "${output[@]}" data/file >data/copy ;;
    put) launch client put "$HOST" copy "${output[@]}" data/file ;;
    get) launch client get "$HOST" file "${output[@]}" -o data/copy ;;
    esac
}

# Starts the client, and finds the server once the moment has come.
launch_through_ssh() {
    local output=(-q --report client.json) there=(--ssh "${HOST%:*}")
    case $COMMAND in
    bench) launch client bench "${there[@]}" "${output[@]}" -t bw -s 64K -n 40 -r 1 ;;
    info) launch client info "${there[@]}" "${output[@]}" ;;
    send) launch client send "${there[@]}" --peer-dir "$PWD/data" "${output[@]}" data/file --as copy ;;
    put) launch client put "${there[@]}" --peer-dir "$PWD/data" copy "${output[@]}" data/file ;;
    get) launch client get "${there[@]}" --peer-dir "$PWD/data" file "${output[@]}" -o data/copy ;;
    sync) launch client sync "${output[@]}" data/file "${HOST%:*}:$PWD/data/copy" ;;
    pull) launch client sync "${output[@]}" "${HOST%:*}:$PWD/data/file" data/copy ;;
    chain) launch client send --ssh --hosts "${HOST%:*}" --peer-dir "$PWD/data" "${output[@]}" --encrypt data/file --as copy ;;
    coll)
        # The client is no rank, so it is the ranks that pause.
        printf '#!/usr/bin/env bash\ncd %q && exec %s "$@"\n' "$PWD" "${PAUSING[*]@Q} ${UCXTOOL@Q}" >rank
        chmod +x rank
        local PAUSING=()
        launch client coll --ssh --hosts "${HOST%:*}" --ranks 2 --peer-program "$PWD/rank" "${output[@]}" \
            --op all_reduce -s 64K -n 40 -r 1
        ;;
    esac
    eventually test -e paused
    PROCESS[server]=$(pgrep -o -P "$(ssh_sessions)" -f -- ' --peer$')
}

ssh_sessions() {
    pgrep -d , --ns "$KEEPER" --nslist ipc '^sshd'
}

cut_link() { # NAMESPACE
    ip netns exec "$1" nft -f - <<<"table inet test {
        chain in { type filter hook input priority 0; drop; }
        chain out { type filter hook output priority 0; drop; }
    }"
}

# An interrupted client goes on until it has to wait, and could prove the key to a quick server.
must_hold_server() {
    [[ $FAULT_KIND:$VICTIM:$MOMENT:$SSHDS == INT:client:handshake: ]] && ! is_group
}

# Shared memory cannot be cut, so there only the control connection is.
strike() {
    ! must_hold_server || kill -STOP "${PROCESS[server]}"
    case $FAULT_KIND:$TLS:$VICTIM in
    cut:tcp:server) cut_link "$B" ;;
    cut:*) cut_link "$A" ;;
    KILL:*) kill -KILL "${PROCESS[$VICTIM]}" ;;
    *) kill "-$FAULT_KIND" -- "-${PROCESS[$VICTIM]}" ;;
    esac
    touch go
}

mend_link() {
    ip netns exec "$A" nft flush ruleset
    ip netns exec "$B" nft flush ruleset
}

# The status that the manual gives this end.
expected_of() { # END
    if [[ $1 == "$VICTIM" && $FAULT_KIND == KILL ]]; then
        echo 137
    elif [[ $1 == "$VICTIM" && $FAULT_KIND == INT ]]; then
        echo 130
    elif [[ $COMMAND == mesh && $1 == server ]]; then
        echo 1
    elif [[ $COMMAND:$VICTIM:$FAULT_KIND == mesh:client:STOP && $MOMENT != handshake ]]; then
        # Rank 0's verdict is waiting for it.
        echo 1
    elif is_transfer && [[ $MOMENT == close ]]; then
        echo 0
    elif [[ $MOMENT:$1 == commit:server && $VICTIM:$FAULT_KIND =~ client:INT|server:STOP ]]; then
        # The order to commit and the client's error come together, and check_data sees which won.
        echo '0|3'
    else
        echo 3
    fi
}

# A kill must show by itself. For any other fault, the timeout passes.
await_exit() { # END
    if [[ $TIMEOUT == 10m ]]; then
        eventually are_gone "${PROCESS[$1]}"
    else
        in_a_hurry eventually are_gone "${PROCESS[$1]}"
    fi
}

# collect END [STATUS]: it exits as it should, and says why.
collect() {
    local status=0
    await_exit "$1"
    wait "${PROCESS[$1]}" || status=$?
    STATUS[$1]=$status
    echo "    $1: status $status; $(tail -n 1 "$1.err")"
    [[ $status =~ ^(${2:-$(expected_of "$1")})$ ]]
    ((status != 137)) || return 0
    ((status == 0)) || [[ $(tail -n 1 "$1.err") == 'ucxtool: '* ]]
    [[ $(<"$1.err") != *backtrace* ]]
    check_report "$1" "$status"
}

check_report() { # END STATUS
    # Only rank 0 has one. A listener has one for each client that proved the key.
    if is_group && [[ $1 == client && -z $SSHDS ]]; then return 0; fi
    if [[ $1 == "$VICTIM" && $FAULT_KIND == INT && $1 == server && $MOMENT == handshake && ! -s $1.json ]]; then return 0; fi
    new_report
    cp "$1.json" "$REPORT"
    holds '.error.kind == {"0": null, "1": "check", "3": "peer", "130": "interrupted"}[$status]' --arg status "$2"
}

# The server has exited, or has no connection and no child.
has_settled() {
    local connections
    ! are_gone "${PROCESS[server]}" || return 0
    connections=$(ip netns exec "$(place_of server)" ss -Htn state established state close-wait 'sport = 13370') &&
        [[ -z $connections && -z $(descendants "${PROCESS[server]}") ]]
}

# A server takes no notice of a client that has not proved the key, and serves the next.
collect_waiting_server() {
    local PAUSING=() VICTIM=''
    mend_link
    in_a_hurry eventually has_settled
    rm -f client.json
    local TIMEOUT=10m
    launch_client
    collect client 0
    collect server 0
}

collect_both() {
    local survivor=client
    [[ $VICTIM == server ]] || survivor=server
    if [[ -n $SSHDS ]]; then
        collect_through_ssh
    elif [[ $MOMENT == handshake ]] && ! is_group; then
        if [[ $FAULT_KIND:$VICTIM == STOP:client ]]; then
            in_a_hurry eventually has_settled
            resume_victim
        fi
        collect client
        [[ $FAULT_KIND:$VICTIM != STOP:server ]] || resume_victim
        ! must_hold_server || kill -CONT "${PROCESS[server]}"
        if [[ $VICTIM == server && $FAULT_KIND =~ KILL|INT ]]; then collect server; else collect_waiting_server; fi
    else
        collect "$survivor"
        [[ $FAULT_KIND != STOP ]] || resume_victim
        collect "$VICTIM"
    fi
}

# Only sshd learns the status of the other end, so here that must only be gone.
collect_remote() {
    await_exit server
    STATUS[server]=unknown
}

collect_through_ssh() {
    case $FAULT_KIND:$VICTIM:$MOMENT in
    # Until it has the first frame the other end knows no timeout, and waits as long as ssh does.
    STOP:client:handshake)
        pass_time 12
        resume_victim
        TIMEOUT=10m collect client 0
        collect_remote
        ;;
    cut:*:handshake)
        collect client
        mend_link
        collect_remote
        ;;
    STOP:client:*)
        collect_remote
        resume_victim
        collect client
        ;;
    STOP:server:*)
        collect client
        resume_victim
        collect_remote
        ;;
    *)
        collect client
        collect_remote
        ;;
    esac
    mend_link
    # After a cut, sshd keeps its session until TCP next sends the client's goodbye.
    eventually has_only_sshds
}

has_only_sshds() {
    [[ $(ssh_sessions) =~ ^($SSHDS),($SSHDS)$ ]]
}

resume_victim() {
    kill -CONT -- "-${PROCESS[$VICTIM]}"
}

# Under status 0 a copy is whole. Otherwise a file is whole or absent, and a stream has a right start.
check_data() {
    local copy committed=${STATUS[client]}
    is_transfer || return 0
    [[ ${STATUS[server]} != 0 || $COMMAND =~ am|get ]] || committed=0
    [[ ${STATUS[server]} != 3 || $COMMAND =~ am|get|stream || ! -e data/copy ]]
    for copy in data/copy data/back; do
        if [[ $committed != 0 && $COMMAND =~ stream|am && -e $copy ]]; then
            cmp -n "$(stat -c %s "$copy")" data/file "$copy"
        elif [[ -e $copy || ($committed == 0 && $copy == data/copy) ]]; then
            cmp data/file "$copy"
        fi
    done
}

left_over() {
    strays | awk -v sshds="^($SSHDS)$" '$1 !~ sshds' || return
    find data "$HOME" "$TMPDIR" -mindepth 1 -maxdepth 1 ! -name file ! -name copy ! -name back "$@" || return
    find . -maxdepth 1 -name '.ucxtool-*'
}

# Only a transfer of listed files keeps a partial transfer, and only once there is something in it.
is_clean() {
    local kept=()
    [[ ! $COMMAND =~ send|recv|sync|pull|chain ]] || kept=('(' ! -name '.ucxtool-partial-*' -o -empty ')')
    left_over "${kept[@]}" >left-over && [[ ! -s left-over ]]
}

try_row() { # TLS VICTIM FAULT_KIND MOMENT PAUSE_AT
    TLS=$1 VICTIM=$2 FAULT_KIND=$3 MOMENT=$4
    PAUSING=(env FAULT=pause "PAUSE_AT=$5")
    HOST=127.0.0.1:13370
    [[ $TLS == shm ]] || HOST=$BIND:13370
    # Until it has joined, a rank that was killed is only one that has yet to come.
    TIMEOUT=10s
    [[ ! $FAULT_KIND =~ KILL|INT ]] || { is_group && [[ $MOMENT == handshake ]]; } || TIMEOUT=10m
    rm -rf paused go port ./*.json data/{copy,back,.ucxtool-*}

    if [[ -n $SSHDS ]]; then
        launch_through_ssh
    elif is_group; then
        launch_rank server 0
        launch_rank client 1
    else
        launch_server
        launch_client
    fi
    eventually test -e paused
    strike
    collect_both
    mend_link
    check_data
    eventually is_clean || { cat left-over; false; }
}

# Starts one beside the client, for shared memory, and one on the other host. Sets $SSHDS to a
# pattern of their ids.
start_sshds() {
    LISTENER_IN=("${INSIDE[@]}" ip netns exec "$A")
    start_sshd 127.0.0.1
    SSHDS=$SSHD
    LISTENER_IN=("${INSIDE[@]}" ip netns exec "$B")
    start_sshd "$BIND"
    SSHDS+="|$SSHD"
}

survives_faults() { # COMMAND [--ssh]
    local rows row
    COMMAND=$1 SSHDS=''
    [[ ${2:-} != --ssh ]] || TABLE=$SSH_TABLE
    two_hosts
    own_shared_memory
    own_clock
    steady_times
    export TMPDIR=$PWD/tmp
    mkdir data tmp
    random_file data/file 12M
    mapfile -t rows < <(rows_of | sample)
    ((${#rows[@]} > 0)) || skip "no row matches FAULT_ROWS"
    [[ ${2:-} != --ssh ]] || start_sshds
    echo "FAULT_SEED=$FAULT_SEED chose these rows. FAULT_ROWS='${rows[0]% *}' would run only the first."
    for row in "${rows[@]}"; do
        echo "$*: ${row% *}"
        # shellcheck disable=SC2086 # A row is words.
        try_row $row
    done
}

@test "faults in bench" { survives_faults bench; }
@test "faults in info" { survives_faults info; }
@test "faults in send, to recv" { survives_faults recv; }
@test "faults in send, to a listener" { survives_faults send; }
@test "faults in stream" { survives_faults stream; }
@test "faults in am" { survives_faults am; }
@test "faults in put" { survives_faults put; }
@test "faults in get" { survives_faults get; }
@test "faults in coll" { survives_faults coll; }
@test "faults in mesh" { survives_faults mesh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in bench --ssh" { survives_faults bench --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in info --ssh" { survives_faults info --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in send --ssh" { survives_faults send --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in put --ssh" { survives_faults put --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in get --ssh" { survives_faults get --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in sync, to a host" { survives_faults sync --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in sync, from a host" { survives_faults pull --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in send --hosts --ssh" { survives_faults chain --ssh; }
# bats test_tags=fabric,not:new-ucx
@test "faults in coll --ssh" { survives_faults coll --ssh; }
