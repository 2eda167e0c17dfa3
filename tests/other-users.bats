# Other users of a host can neither read a run's memory or keys, nor choose its settings.
load helpers

TINY=("${QUICK[@]}" -t lat -s 8)

needs_root() {
    ((EUID == 0)) || skip "needs root, to act as other users"
}

# Writes a ucx.conf that, if it is obeyed, empties the file "precious".
plant() { # FILE
    echo intact >precious
    echo "UCX_LOG_FILE=$PWD/precious" >"$1"
}

is_refused() { # PATTERN ARGUMENT...
    ucxtool 2 "${@:2}"
    fails_with usage "$1"
    [[ $(<precious) == intact ]]
}

@test "every System V segment is private to its user" {
    own_shared_memory
    start_bench -m put --tls sysv "${ENDLESS[@]}"
    rm "$REPORT"
    [[ $("${INSIDE[@]}" awk 'NR > 1 { print $3 % 1000 }' /proc/sysvipc/shm | sort -u) == 600 ]]
}

@test "another user's ucx.conf is refused in each place that UCX reads" {
    needs_root
    mkdir site
    for place in . "$HOME" site; do
        plant "$place/ucx.conf"
        chown 4242 "$place/ucx.conf"
        UCX_CONFIG_DIR=site is_refused 'ucx.conf, which belongs to another user .uid 4242' bench "${TINY[@]}"
        rm "$place/ucx.conf"
    done
    plant site/ucx.conf
    chown 4242 site/ucx.conf
    is_refused 'another user' bench "${TINY[@]}" --ucx CONFIG_DIR=site
    mv site/ucx.conf .
    is_refused 'another user' listen --bind 127.0.0.1 -p 0
    is_refused 'another user' sync site copy
    is_refused 'another user' cat --probe 127.0.0.1:1
    "$UCXTOOL" --version
    [[ $(<precious) == intact ]]
}

@test "a ucx.conf is refused behind another user's symlink, and as another user's pipe" {
    needs_root
    plant settings
    ln -s settings middle
    ln -s middle ucx.conf
    for entry in settings middle ucx.conf; do
        chown -h 4242 "$entry"
        is_refused "$entry, which belongs to another user" info
        chown -h 0 "$entry"
    done
    rm ucx.conf
    mkfifo ucx.conf
    chown 4242 ucx.conf
    is_refused 'another user' info
}

@test "a ucx.conf that others can change is refused, and one's own is obeyed" {
    needs_root
    plant ucx.conf
    chmod 646 ucx.conf
    is_refused 'other users can change' info
    chmod 664 ucx.conf
    chgrp 4242 ucx.conf
    is_refused 'other users can change' info
    chgrp 0 ucx.conf
    setfacl -m u:4242:rw ucx.conf
    is_refused 'other users can change' info

    rm ucx.conf
    mkdir deep
    echo UCX_TLS=tcp >deep/settings
    chmod 664 deep/settings
    ln -s settings deep/link
    ln -s deep/link ucx.conf
    ucxtool 0 bench "${TINY[@]}" --expect-transport tcp
}

@test "the program exports no function and nothing of UCX, and other libraries get the real functions" {
    nm -D --defined-only "$UCXTOOL" >exported
    is_sanitized || run -1 grep ' [TW] ' exported
    run -1 grep -E ' uc[cmpst]_' exported

    plant ucx.conf
    chmod 666 ucx.conf
    run -0 env "LD_PRELOAD=$BUILD/tests/bystander.so" "$UCXTOOL" --version
    [[ $(grep -c ': yes$' <<<"$output") == 4 && $(<precious) == intact ]]
}

@test "a peer that ssh starts refuses a ucx.conf in its own directory" {
    needs_root
    mkdir remote
    plant remote/ucx.conf
    chown 4242 remote/ucx.conf
    printf '%s\n' '#!/bin/bash' 'cd remote && exec sh -c "${@: -1}"' >ssh
    chmod +x ssh
    UCXTOOL_SSH=$PWD/ssh is_refused 'another user' bench --ssh 127.0.0.1 "${TINY[@]}"
    holds '.error.side == "peer"'
}

# bats test_tags=not:new-ucx
@test "compare --run stores and prints no key, and its commands still get it" {
    local command check="sh -c 'echo \"\$UCXTOOL_KEY\" >seen'; cat saved.json"
    "$UCXTOOL" bench "${TINY[@]}" --json >saved.json
    while read -r command; do
        rm -f seen
        ucxtool 0 compare --run --whole --rounds 1 "$command $check" "$command $check"
        [[ $(<seen) == *hunter2* ]]
        holds '.comparison | (.base | endswith("cat saved.json")) and (.advice | endswith("COMMAND_B"))'
        run -1 grep hunter2 "$REPORT" stderr
    done <<'END'
UCXTOOL_KEY=hunter2
UCXTOOL_KEY='two words hunter2'
export UCXTOOL_KEY="a\"hunter2";
env "UCXTOOL_KEY=two hunter2"
UCXTOOL_KEY=$(echo hunter2)
K=hunter2; UCXTOOL_KEY="${K}"
END
}

# bats test_tags=not:new-ucx
@test "compare --run keeps keys out of its errors and out of the list of processes" {
    local key
    key=$(env -u UCXTOOL_KEY "$UCXTOOL" key)
    ucxtool 2 compare --run --whole "set -x; echo $key >file; UCXTOOL_KEY=hunter2 true; echo \$UCXTOOL_KEY >&2" true
    fails_with usage 'its stderr: .*echo [*]{64}'
    run -1 grep -e hunter2 -e "$key" -e "$UCXTOOL_KEY" "$REPORT" stderr

    ucxtool 2 compare --run --whole 'UCXTOOL_KEY=hunter2 true; cat /proc/$$/cmdline /proc/$PPID/cmdline >listed' true
    grep -aq 'UCXTOOL_KEY=[*]' listed
    run -1 grep -a hunter2 listed

    run -2 "$UCXTOOL" compare 'UCXTOOL_KEY=hunter2 ucxtool bench' other
    [[ $output == *'give --run'* && $output != *hunter2* ]]
    run -2 "$UCXTOOL" compare --run one two UCXTOOL_KEY=hunter2
    [[ $output == *'third argument'* && $output != *hunter2* ]]
}

# bats test_tags=slow,not:sanitized,not:new-ucx
@test "a ucx.conf that others can change is refused in a build by clang too" {
    local flags
    command -v clang >/dev/null || skip "needs clang"
    read -ra flags < <(make -s -C "$ROOT" compile-flags CFLAGS=-O2)
    mkdir build
    cp -a "$BUILD"/{cmd,lib,src,settings} build/
    (cd "$ROOT" && clang "${flags[@]}" -w -c lib/ucx/overrides.c -o "$OLDPWD/build/lib/ucx/overrides.o")
    make -s -C "$ROOT" -o FORCE -o "$PWD/build/settings" "BUILD=$PWD/build"
    plant ucx.conf
    chmod 666 ucx.conf
    UCXTOOL=$PWD/build/ucxtool is_refused 'other users can change' info
}
