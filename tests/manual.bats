# The README and the manual say what the program does.
# bats file_tags=not:new-ucx,not:sanitized
load helpers

list_options() { # COMMAND
    {
        "$UCXTOOL" "$1" --help-all
        [[ $1 != stream ]] || "$UCXTOOL" stream --listen --help-all
    } | grep -oP '^ {2}(-., | {4})--\K[a-z0-9-]+'
}

list_commands() {
    "$UCXTOOL" --help | awk '/^  [a-z]+  / { print $1 }'
}

# Prints the options on the lines of a page that start with MACROS.
list_in_page() { # MACROS PAGE
    grep -E "^\.($1) " "$2" | grep -oP '\bFl -\K[a-z0-9-]+'
}

@test "the generated parts of the manual and of the completion are not stale" {
    "$ROOT/scripts/generate" --check
}

@test "each command has a page, which lists its options and none that the page's commands lack" {
    local command page count=0
    for command in $(list_commands | grep .); do
        echo "$command"
        page=$(realpath "$ROOT/man/ucxtool-$command.1")
        grep -q "ucxtool-$command" "$ROOT/man/ucxtool.1"
        grep -qE "BEGIN GENERATED: options manual.* $command( |$)" "$page"
        grep -qE "^\.Nm ucxtool-$command( |$)" <(sed -n '/^\.Sh NAME/,/^\.Nd/p' "$page")
        sed -n '/BEGIN GENERATED/,/END GENERATED/p' "$page" >generated
        list_in_page 'It|Fl' generated >listed
        list_in_page It "$ROOT/man/ucxtool.1" >>listed
        list_options "$command" >taken
        run -1 grep -vxFf listed taken
        tee -a "${page##*/}" <taken >>ucxtool.1
        count=$((count + $(wc -l <taken)))
    done
    for page in ucxtool*.1; do
        echo "$page"
        sed -nE 's/^\.It (Fl [^ ]+ , )?Fl -([a-z0-9-]+).*/\2/p' "$ROOT/man/$page" >described
        run -1 grep -vxFf "$page" described
        cat described >>all
    done
    ((count > 400 && $(wc -l <all) > 100))
}

@test "the README lists every page, and every page that one names is there" {
    local page
    for page in "$ROOT"/man/*.[1-8]; do
        [[ -L $page ]] || grep -qF "\`${page##*/}\`" "$ROOT/README.md"
    done
    run -1 grep -E '@[A-Z]+@' "$ROOT"/man/*.[1-8]
    while read -r page; do
        [[ -e $ROOT/man/$page ]]
    done < <(awk '$1 == ".Xr" && $2 ~ /^ucxtool/ { print $2 "." $3 }' "$ROOT"/man/*.[1-8] | grep .)
}

@test "no table's cell starts with a word that mdoc takes for a macro" {
    run -1 grep -nE '(^\.It|Ta) (An|In|At|No|It|Do|Go|So) [a-z]+ ' "$ROOT"/man/*.[1-8]
}

# The program reads options in order, so it refuses a bad one before it comes to --help.
takes_options() {
    "$UCXTOOL" "$@" --help >/dev/null
}

@test "the table of other tools' commands has only commands that ucxtool takes" {
    local words count=0
    while read -ra words; do
        takes_options "${words[@]}"
        count=$((count + 1))
    done < <(sed -n '/^\.Bd/,/^\.Ed/{/^\./!p}' "$ROOT/man/ucxtool-equivalents.7" | cut -c 29- | grep .)
    ((count > 50))
}

# One machine is both nodes, each in a directory of its own. Measurements are cut short.
set_stage() {
    needs_namespaces
    NAMESPACES=("ucxtool-test-$BASHPID")
    ip netns add "${NAMESPACES[0]}"
    ip -n "${NAMESPACES[0]}" link set lo up
    mkdir -p bin node1/{dataset,run} "$HOME"
    ln -s "$HOME" node2
    echo '127.0.0.1 localhost node1 node2 node4' >hosts
    cat >bin/ucxtool <<END
#!/bin/sh
[ "\$1" != bench ] || set -- "\$@" --time 1ms --repeats 1
[ "\$2" != --run ] || set -- "\$@" --rounds 2
exec "$UCXTOOL" "\$@"
END
    printf '#!/bin/sh\n[ "$1" != -T ] || shift; [ "$1" != -o ] || shift 2; shift; exec sh -c "$*"\n' >bin/ssh
    chmod +x bin/*
    seq 1000 | tee node1/dataset/part >node1/run/train.log
    STAGE=(ip netns exec "${NAMESPACES[0]}" unshare --mount env "PATH=$PWD/bin:$PATH"
        bash -o pipefail -c 'mount --bind hosts /etc/hosts && cd "$0" && eval "$1"')
}

# A listener serves until the next command of its node. The other servers end by themselves.
end_server() {
    [[ -n ${SERVER:-} ]] || return 0
    [[ $SERVER_LINE != *' listen'* ]] || pkill -TERM -P "$SERVER" || true
    ends_with 0 "$SERVER"
    SERVER=''
}

# bats test_tags=slow,not:sanitized
@test "the README's examples run, and those that need a cluster or a GPU are at least taken" {
    local line words count=0
    steady_times
    set_stage
    while read -r line; do
        echo "$line"
        if [[ $line =~ cuda|rdma|srun|mpirun ]]; then
            read -ra words <<<"${line#*ucxtool }"
            takes_options "${words[@]}"
        elif [[ $line == 'node2$ '* ]]; then
            end_server
            background "${STAGE[@]}" node2 "${line#* } & wait \$!" </dev/null >/dev/null 2>stderr
            SERVER=$PID SERVER_LINE=$line
        else
            timeout "$DEADLINE" "${STAGE[@]}" node1 "${line#*$ }" </dev/null >/dev/null
            count=$((count + 1))
        fi
    done < <(sed -e ':join' -e '/\\$/{N; s/\\\n//; b join}' "$ROOT/README.md" |
        sed -nE '/^    .*ucxtool [a-z]/{/^    (sudo )?make /d; s/ +#.*//; p}' | grep .)
    end_server
    ((count == 5))
    diff -r node1/dataset node2/dataset
    diff -r node1/run node2/run
}

# Prints the script under a heading of ucxtool-mesh(1).
script_under() { # HEADING
    sed -n "/^\.Ss $1/,/^\.Ed/{/^#!/,\${/^\.Ed/!p}}" "$ROOT/man/ucxtool-mesh.1" | sed 's/\\e/\\/g' | grep .
}

# The cluster is simulated, and its host "down" cannot be reached.
set_cluster() {
    mkdir bin
    printf '#!/bin/sh\n[ "$1" != mesh ] || exec "%s" "$@"\nexec "%s" "$@"\n' "$BUILD/tests/simulated-ucxtool" "$UCXTOOL" >bin/ucxtool
    printf '#!/bin/sh\necho "$*" >>scontrol.log\n' >bin/scontrol
    chmod +x bin/*
    export PATH=$PWD/bin:$PATH SCENARIO='noise=2%; host=down unreachable'
}

@test "the manual's prolog lets a sound job start, and drains a host that is down" {
    set_cluster
    script_under 'A Slurm prolog' >prolog
    SLURM_JOB_ID=7 SLURM_JOB_NODELIST='node[1-3]' sh prolog
    [[ ! -e scontrol.log ]]
    SLURM_JOB_ID=8 SLURM_JOB_NODELIST='node[1-3],down' run -1 sh prolog
    [[ $(<scontrol.log) == 'update NodeName=down State=DRAIN Reason=ucxtool, before job 8' ]]
}

@test "the manual's burn-in leaves a page and metrics, whether or not it passes" {
    set_cluster
    script_under 'A nightly burn-in' >burn-in
    METRICS=$PWD sh burn-in 'node[1-3]' 1m
    grep -qx 'ucxtool_success{command="mesh",pattern="pairs"} 1' burn-in.prom
    grep -q 'each host over time' burn-in-*.html
    METRICS=$PWD run -1 sh burn-in 'node[1-2],down' 1s
    grep -q '^ucxtool_success{.*} 0$' burn-in.prom
    grep -q '^ucxtool_suspect{.*cause="dead",host="down"' burn-in.prom
}
