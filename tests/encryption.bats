# The control connection, with tools/relay.py on the path between two ends.
# bats file_tags=not:new-ucx
load transfer
load group

start_listener_in_namespace() {
    make_nodes 1 0
    CLIENT_IN=(ip netns exec "${NODE[0]}")
    LISTENER_IN=("${CLIENT_IN[@]}")
    export UCX_NET_DEVICES=lo
    echo payload >secret-name
    serve_dir
}

# send_through ACT STATUS
send_through() {
    rm -f relay
    background "${CLIENT_IN[@]}" "$PYTHON" "$ROOT/tests/tools/relay.py" "$1" "$PORT" >relay
    eventually test -s relay
    ucxtool "$2" send "127.0.0.1:$(<relay)" secret-name
    ends_with 0 "$PID"
}

listener_has_logged() { # COUNT PATTERN
    grep "$2" listener.err >logged && has_lines "$1" logged
}

@test "nothing after the greetings can be read on the path" {
    start_listener_in_namespace
    send_through watch 0
    cmp secret-name served/secret-name
    grep -aoE '"type":"[a-z_]+"' wire >types
    [[ $(<types) == $'"type":"challenge"\n"type":"answer"' ]]
    run -1 grep -aE "hostname|secret-name|$(printf secret-name | od -An -tx1 | tr -d ' ')" wire
}

@test "a record that is altered, replayed or dropped ends both ends, and nothing is stored" {
    local act count=0
    start_listener_in_namespace
    for act in alter replay drop; do
        send_through "$act" 3
        eventually listener_has_logged $((++count)) 'changed on the way'
    done
    send_through alter-reply 3
    fails_with peer 'changed on the way'
    [[ ! -e served/secret-name ]]
    send_through watch 0
}

@test "two ends cannot be forced down to plain text" {
    start_listener_in_namespace
    send_through strip-key 4
    fails_with refused 'only one end was given --no-auth'
    run -1 grep -a '"type":"request"' wire
    [[ ! -e served/secret-name ]]
}

@test "a session that is recorded and sent again is refused before a process starts" {
    start_listener_in_namespace
    send_through repeat 0
    eventually listener_has_logged 1 'refused .*cannot prove the key'
    has_lines 1 "$LOG"
}

@test "a relay that passes the proofs on cannot use the connection" {
    start_listener_in_namespace
    send_through take-over 3
    eventually has_lines 1 "$LOG"
    REPORT=$LOG holds '.client.command == null and (.error.message | test("TLS"))'
    [[ -z $(ls -A served) ]]
}
