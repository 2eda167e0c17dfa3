# Installing, the tarball, the Debian package and the completion.
# bats file_tags=not:new-ucx
load helpers

@test "make install and uninstall honour PREFIX and DESTDIR" {
    # -o keeps the program as it was built, whatever flags that took.
    make -s -C "$ROOT" -o "$UCXTOOL" install "BUILD=$BUILD" PREFIX=/opt/x "DESTDIR=$PWD/a stage"
    [[ -f 'a stage/opt/x/share/man/man1/ucxtool-bench.1' ]]
    [[ $(readlink 'a stage/opt/x/share/man/man1/ucxtool-key.1') == ucxtool-listen.1 ]]
    [[ -f 'a stage/opt/x/share/man/man5/ucxtool-report.5' ]]
    [[ -f 'a stage/opt/x/share/ucxtool/report.schema.json' ]]
    [[ -f 'a stage/opt/x/share/bash-completion/completions/ucxtool' ]]
    grep -q '^ExecStart="/opt/x/bin/ucxtool" listen' 'a stage/opt/x/lib/systemd/system/ucxtool-listen@.service'
    UCXTOOL="$PWD/a stage/opt/x/bin/ucxtool" ucxtool 0 bench "${QUICK[@]}" -s 8
    make -s -C "$ROOT" uninstall PREFIX=/opt/x "DESTDIR=$PWD/a stage"
    [[ -z $(find 'a stage' ! -type d) ]]
}

@test "make install writes only where BINDIR and DATADIR say" {
    make -s -C "$ROOT" -o "$UCXTOOL" install "BUILD=$BUILD" 'BINDIR=/own/R&D' DATADIR=/own/data "DESTDIR=$PWD/stage"
    [[ $(ls stage) == own ]]
    grep -q '^ExecStart="/own/R&D/ucxtool"' stage/own/data/ucxtool/*.service
}

@test "make install does not swap the UCX of a build for the system's" {
    unset UCX_PREFIX MAKEFLAGS
    mkdir -p ucx/lib
    touch ucx/lib/libucp.so
    make -s -C "$ROOT" "$PWD/own/settings" "BUILD=$PWD/own" "UCX_PREFIX=$PWD/ucx"
    run -2 make -s -C "$ROOT" install "BUILD=$PWD/own" "DESTDIR=$PWD/stage"
    [[ $output == *"was built on the UCX in $PWD/ucx/lib"* && ! -e stage ]]
    make -s -C "$ROOT" "$PWD/own/settings" "BUILD=$PWD/own"
    run -1 grep -q -e -rpath own/settings
}

# It builds for itself, on the system's UCX, so one run of it is enough.
builds_afresh() {
    ! is_sanitized || skip "the sanitizers add nothing to this"
    ! grep -q -e -rpath "$BUILD/settings" || skip "this build has a UCX of its own"
    MAKE=(env -u CFLAGS -u BUILD make -s -j 2 CFLAGS=-O0)
}

# The user has no home, and no file of the test's or the checkout's.
benches_as_a_user() { # PREFIX
    if ((EUID != 0)); then
        UCXTOOL=$1/bin/ucxtool ucxtool 0 bench "${QUICK[@]}" -s 8
        return
    fi
    needs_namespaces
    CLIENT_IN=(unshare --mount sh -c 'mount --bind "$0" /opt && mount -t tmpfs none "$1" && cd / && shift && exec "$@"'
        "$1" "$ROOT" setpriv --reuid 65534 --regid 65534 --clear-groups env -i UCX_NET_DEVICES=lo)
    UCXTOOL=/opt/bin/ucxtool ucxtool 0 bench "${QUICK[@]}" -m all -s 8,1M --expect-transport shm
}

# bats test_tags=slow,not:sanitized
@test "a clone's tarball installs and builds a Debian package, and both bench as an ordinary user" {
    builds_afresh
    command -v dpkg-shlibdeps >/dev/null || skip "needs dpkg-dev"
    git -C "$ROOT" rev-parse HEAD >/dev/null 2>&1 || skip_even_in_ci "this is no git checkout"
    git clone -q "file://$ROOT" clone
    "${MAKE[@]}" -C clone dist "BUILD=$PWD"
    tar xzf ucxtool-*.tar.gz
    (umask 077 && "${MAKE[@]}" -C ucxtool-*/ deb)
    "${MAKE[@]}" -C ucxtool-*/ install "PREFIX=$PWD/prefix"
    mv ucxtool-*/build/*.deb package.deb
    rm -rf ucxtool-*/ clone
    benches_as_a_user "$PWD/prefix"
    [[ $("$UCXTOOL" --version | tr - '~') == "ucxtool $(dpkg-deb -f package.deb Version) "* ]]
    [[ $(dpkg-deb -f package.deb Depends) == *libucx0* ]]
    dpkg-deb -x package.deb root
    ls root/usr/{share/{man/man1/ucxtool.1.gz,ucxtool/report.schema.json,bash-completion/completions/ucxtool},lib/systemd/system/*.service}
    zcmp root/usr/share/man/man1/ucxtool-{key,listen}.1.gz
    benches_as_a_user "$PWD/root/usr"
}

# Prints what bash would offer for the last word.
offers() {
    bash -c 'source "$0" && COMP_WORDS=("$@") && COMP_CWORD=$(($# - 1)) &&
        _ucxtool "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" && echo "${COMPREPLY[*]}"' \
        "$ROOT/scripts/share/ucxtool.bash" "$UCXTOOL" "$@"
}

@test "bash completes commands, options and their values, and leaves the rest to file names" {
    [[ $(offers re) == 'recv report' ]]
    [[ $(offers bench --expect) == '--expect-direct --expect-rails --expect-transport' ]]
    [[ $(offers stream --listen --bi) == --bind && -z $(offers stream --bi) ]]
    [[ $(offers bench -m tag,a) == 'tag,am tag,atomic tag,all' ]]
    [[ $(offers report --format = g) == gha && -z $(offers bench --format g) ]]
    [[ -z $(offers send host '') ]]
}

@test "every value that bash offers is one that the option takes" {
    local option value values
    for option in 'bench --mode' 'bench --test' 'bench --mem' 'bench --wait' 'bench --format' 'report --format' \
        'coll --op' 'coll --engine' 'coll --dtype' 'coll --reduce'; do
        values=$(offers "${option% *}" "${option#* }" '')
        [[ -n $values ]]
        for value in $values; do
            "$UCXTOOL" "${option% *}" "${option#* }" "$value" --help >/dev/null
        done
    done
}
