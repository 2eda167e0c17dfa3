# For the tests of sync. A host is this machine with a home of its own; see tools/fake-ssh.

load transfer

make_hosts() { # NAME...
    export HOSTS_ROOT=$PWD UCXTOOL_SSH=$ROOT/tests/tools/fake-ssh
    mkdir -p "$@"
}

# Has all that runs on a host begin with these words.
on_host_use() { # NAME WORD...
    echo "${*:2}" >"$1.prefix"
}

# Makes "src", with 6 files, a symlink and 3 directories under it.
make_source() {
    mkdir -p src/{sub/deep,empty}
    random_file src/large 5M
    seq 1000 | tee src/{a,b.o,sub/c,sub/deep/d} >"src/odd "$'\xff\n'name
    ln -s sub/c src/link
    chmod 750 src/sub
    find src -exec touch -h -d '2020-02-03 04:05:06.789' {} +
}

# Writes over part of a file.
change_at() { # FILE OFFSET SIZE
    random_bytes "$3" | dd of="$1" oflag=seek_bytes seek="$2" conv=notrunc status=none
}

changes_are() { # 'ACTION PATH'...
    diff <(printf '%s\n' "$@" | sort) <(jq -r '.results[0].changes[] | "\(.action) \(.path)"' "$REPORT" | sort)
}

# Starts a client, and holds it when all data has arrived, just before it orders the commit.
start_before_commit() { # ARGUMENT...
    local CLIENT_IN=("${CLIENT_IN[@]}" env PAUSE_AT=commit)
    rm -f paused go
    with_fault pause
    start_client "$@" --timeout 10m
    HELD_REPORT=$REPORT
    eventually test -e paused
}

# Lets that client go on.
commit_ends_with() { # STATUS
    REPORT=$HELD_REPORT
    touch go
    ends_with "$1" "$CLIENT"
}

# The names, modes and contents of a tree, and the times of all but its directories.
describe_files() {
    (cd "$1" && find . -name '.ucxtool-*' -prune -o -type d -printf '%P %m\n' -o -printf '%P %m %T@ %l\n' \
        -type f -exec md5sum {} + | LC_ALL=C sort)
}

# The clock has passed the margin within which a copy of this file is compared by its contents.
has_aged() { # FILE
    ((EPOCHSECONDS > $(stat -c %Z "$1") + 3))
}

# Has the client run as an ordinary user. The capability lets that user read a build in root's home.
as_user() { # UID GID [GROUPS]
    ((EUID == 0)) || skip "needs root, to run as another user"
    CLIENT_IN=(setpriv --reuid "$1" --regid "$2" --groups "${3:-$2}"
        --inh-caps +dac_read_search --ambient-caps +dac_read_search)
}

# Has the client run in a mount namespace that lasts for the test. in_mounts runs a command there.
own_mounts() {
    needs_namespaces
    background unshare --mount sh -c 'touch mounted && exec sleep 1d'
    eventually test -e mounted
    INSIDE=(nsenter --target "$PID" --mount "--wdns=$PWD")
    CLIENT_IN=("${INSIDE[@]}")
}

in_mounts() {
    "${INSIDE[@]}" "$@"
}
