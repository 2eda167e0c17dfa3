# For the tests that run the last release, 0.2.0, beside this build.

load transfer
load group

# Sets $OLD to the release's program, $OLD_SOURCE to its source, and $NEW to the program under test.
# $RELEASED_UCXTOOL may give the absolute path of DIR/ucxtool from an earlier `scripts/build-release DIR`.
needs_release() {
    local prefix status=0
    NEW=$UCXTOOL
    OLD=${RELEASED_UCXTOOL:-$BUILD/release/ucxtool}
    OLD_SOURCE=$(dirname "$OLD")/source
    if [[ -z ${RELEASED_UCXTOOL:-} ]]; then
        prefix=$(sed -nE 's|.*-isystem([^ ]+)/include .*|\1|p' "$BUILD/settings")
        [[ $prefix != /usr ]] || prefix=
        UCX_PREFIX=$prefix "$ROOT/scripts/build-release" "$BUILD/release" 2>build.err || status=$?
        ((status != 77)) || skip_even_in_ci "$(<build.err)"
        cat build.err
        ((status == 0))
    fi
    "$OLD" --version >version
    grep -q '^ucxtool 0\.2\.0 ' version
}

# A tree with every kind of entry that a transfer keeps, and a file of several chunks.
make_tree() { # NAME
    local index
    mkdir -p "$1"/{empty,sub/deeper}
    random_file "$1/sub/large" $((3 * CHUNK + 1))
    for index in {1..20}; do
        echo "$index" >"$1/sub/deeper/$index"
    done
    touch "$1/nothing" "$1/"$'odd \xff\nname'
    ln -s sub/large "$1/link"
    chmod 750 "$1/sub" "$1/nothing"
    touch -d '2001-02-03 04:05:06.789' "$1/sub/large"
}

# has_every_line OLD_FILE NEW_FILE: the second has each line of the first, which is not empty.
has_every_line() {
    test -s "$1"
    LC_ALL=C sort -u "$1" >old.sorted
    LC_ALL=C sort -u "$2" >new.sorted
    LC_ALL=C comm -23 old.sorted new.sorted >missing
    if [[ -s missing ]]; then
        echo "the release had these, and this build does not:"
        head -n 40 missing
        return 1
    fi
}
