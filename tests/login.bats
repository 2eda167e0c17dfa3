# What a login can do wrong, without a real sshd.
load sync

@test "a login that gives the other end a terminal is named" {
    printf '%s\n' 'import os, pty, sys' \
        'sys.exit(os.waitstatus_to_exitcode(pty.spawn(["sh", "-c", sys.argv[2]])))' >login.py
    touch file
    ucxtool 3 sync -e 'python3 login.py' file node:
    fails_with peer 'gave it a terminal.*add -T'
}

@test "a login that is given up gets SIGTERM, so that it can restore the terminal" {
    printf '%s\n' 'trap "touch restored; exit" TERM' 'touch asking' 'read -r _; sleep 1' >login
    touch file
    start_client sync -e 'sh login' file node: --timeout 10m
    eventually test -e asking
    kill -TERM "$CLIENT"
    ends_with 143 "$CLIENT"
    test -e restored
}

@test "a path with an exclamation mark passes csh" {
    command -v tcsh >/dev/null || skip "needs tcsh"
    printf '%s\n' 'exec tcsh -c "$2"' >login
    mkdir 'a!b'
    cp "$UCXTOOL" 'a!b/ucxtool'
    echo data >file
    ucxtool 0 sync -e 'sh login' --peer-program "$PWD/a!b/ucxtool" --peer-env 'NOTE=all!eth0' file "node:$PWD/copy"
    cmp file copy
}

@test "a host that only ssh can reach, as behind a jump host, is named as such" {
    make_hosts n1
    two_hosts
    ip -n "$A" address flush dev left
    ip -n "$A" address add 198.51.100.1/24 dev left
    on_host_use n1 ip netns exec "$B"
    touch file
    SSH_CONNECTION="192.0.2.1 1 $BIND 22" ucxtool 3 sync --tls tcp file n1:
    fails_with peer "no route to $BIND.*jump host"
}

@test "a local sync does not blame ssh for a bad --peer-program" {
    touch file
    ucxtool 3 sync --peer-program /no/such file copy
    fails_with peer 'second ucxtool on this host.*--peer-program.*/no/such'
    holds '.error.message | test("ssh") | not'
}

@test "a signal ends a command whose report nobody reads" {
    local pipe
    mkdir src
    touch src/"$(printf '%0200d' 0)"{1..500}
    mkfifo pipe
    exec {pipe}<>pipe
    background "$UCXTOOL" sync -n src/ copy >pipe
    read -r -n 1 -u "$pipe"
    kill -TERM "$PID"
    ends_with 143 "$PID"
}
