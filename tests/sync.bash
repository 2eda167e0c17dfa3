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
    head -c "$3" /dev/urandom | dd of="$1" oflag=seek_bytes seek="$2" conv=notrunc status=none
}

changes_are() { # 'ACTION PATH'...
    diff <(printf '%s\n' "$@" | sort) <(jq -r '.results[0].changes[] | "\(.action) \(.path)"' "$REPORT" | sort)
}
