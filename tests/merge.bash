# For the tests of merges.

load transfer

# Makes "tree" and "served/tree", whose files have the same names. Each also has some of its own.
old_and_new_trees() {
    mkdir -p {served/,}tree/{a,b/deep} tree/added
    echo old | tee served/tree/{{a,b,b/deep}/{1..3},kept} >/dev/null
    echo new | tee tree/{{a,b,b/deep}/{1..3},a/extra,added/file} >/dev/null
    ln -s old served/tree/link
    ln -s new tree/link
    find served/tree -exec touch -h -d 2001-02-03 {} +
    cp -a served/tree old
    cp -a old merged
    cp -a --remove-destination tree/. merged
}

is_old() {
    same_trees old served/tree
}

is_merged() {
    same_trees merged served/tree
    has_no_partial
}

# Has the next listener or recv run with these faults of tools/fault.c.
receiver_has_fault() {
    rm -f paused go
    LISTENER_IN=(env "LD_PRELOAD=$BUILD/tests/fault.so" "FAULT=$1")
}
