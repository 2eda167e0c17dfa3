# Shared by the tests of transfers, on top of helpers.bash.

load helpers

CHUNK=$((504 << 10))
MODES=(tag stream am put get)

random_file() { # NAME SIZE
    random_bytes "$2" >"$1"
}

digest_of() {
    echo "xxh128:$(xxhsum -H2 <"$1" | cut -d ' ' -f 1)"
}

# piped STATUS ARGUMENT...: as ucxtool(), for a command whose stdout is a payload.
piped() {
    local actual=0
    new_report
    rm "$REPORT"
    timeout -k 5 "$DEADLINE" "${CLIENT_IN[@]}" "$UCXTOOL" "${@:2}" --report "$REPORT" 2>stderr || actual=$?
    exited_with "$actual" "$@" >&2
}

# Starts a client in the background, with a report that it writes as it ends. Sets $CLIENT.
start_client() {
    new_report
    rm "$REPORT"
    background "${CLIENT_IN[@]}" "$UCXTOOL" "$@" -q --report "$REPORT" 2>stderr
    CLIENT=$PID
}

# Starts `recv` or `stream --listen`. Sets $SERVER and $HOST.
start_server() {
    rm -f port
    SERVER_REPORT=$(mktemp -u reports/XXXXXX.json)
    background "${LISTENER_IN[@]}" "$UCXTOOL" "$@" --bind "${BIND:-127.0.0.1}" --port 0 \
        --port-file port --report "$SERVER_REPORT" 2>server.err
    SERVER=$PID
    eventually test -e port >&2
    PORT=$(<port)
    HOST="[${BIND:-127.0.0.1}]:$PORT"
}

# server_ends STATUS [FILTER]
server_ends() {
    ends_with "$1" "$SERVER" || {
        cat server.err
        return 1
    }
    REPORT=$SERVER_REPORT holds "${2:-.ok == ($1 == 0)}"
}

# Starts a listener whose --dir is "served". Sets $SERVED to its address.
serve_dir() {
    mkdir -p served
    start_listener --dir served "$@"
    SERVED=$HOST
}

# moves STATUS MODE FILE [OPTION...]: takes FILE to "copy", through serve_dir's listener if it can.
moves() {
    rm -f copy served/copy
    case $2 in
    tag) ucxtool "$1" send "$SERVED" "$3" --as copy "${@:4}" ;;
    put) ucxtool "$1" put "$SERVED" copy "$3" "${@:4}" ;;
    am) piped "$1" am "$SERVED" echo "$3" "${@:4}" >copy ;;
    get)
        ln -f "$3" served/source
        ucxtool "$1" get "$SERVED" source -o copy "${@:4}"
        ;;
    stream)
        start_server stream --listen </dev/null >copy
        piped "$1" stream "$HOST" "${@:4}" <"$3"
        server_ends "$1"
        ;;
    esac
    [[ ! -e served/copy ]] || mv served/copy copy
}

# Starts a slow client of the mode, and waits until the data is under way. Sets $CLIENT, and $PEER
# to the process that serves it. The file "go" lets it finish.
start_paused() { # MODE FILE [OPTION...]
    local CLIENT_IN=("${CLIENT_IN[@]}")
    rm -f paused go
    with_fault pause
    case $1 in
    tag) start_client send "$SERVED" "$2" --as copy "${@:3}" ;;
    put) start_client put "$SERVED" copy "$2" "${@:3}" ;;
    am) start_client am "$SERVED" echo "$2" "${@:3}" >copy ;;
    get)
        ln -f "$2" served/source
        start_client get "$SERVED" source -o copy "${@:3}"
        ;;
    stream)
        start_server stream --listen </dev/null >copy
        start_client stream "$HOST" "${@:3}" <"$2"
        ;;
    esac
    eventually test -e paused
    if [[ $1 == stream ]]; then PEER=$SERVER; else PEER=$(pgrep -n -P "$LISTENER"); fi
}

# Sends FILE as "copy" with --resume, which first waits for another writer of that name. It needs own_clock.
resume_beside_writer() { # FILE
    local CLIENT
    : >"$EVENTS"
    start_client send "$SERVED" "$1" --as copy --resume --timeout 100
    eventually has_event retry
    # It waits for three quarters of the timeout. The others take one jump as a pause of their own.
    truncate -s +760 "$TEST_CLOCK"
    ends_with 0 "$CLIENT"
}

# The listener has no client left.
is_idle() {
    ! pgrep -P "$LISTENER" >/dev/null
}

has_no_partial() {
    [[ -z $(find . -name '.ucxtool-*') ]]
}

# Everything that a transfer keeps of a tree.
describe_tree() {
    (cd "$1" && find . -printf '%P %y %m %T@ %l\0' | LC_ALL=C sort -z | tr '\0' '\n')
}

same_trees() {
    diff -r --no-dereference "$1" "$2" || return
    diff <(describe_tree "$1") <(describe_tree "$2")
}

# Has both ends run with no right to override a file's mode, as an ordinary user does.
without_privilege() {
    ((EUID == 0)) || return 0
    CLIENT_IN=(setpriv --bounding-set '-dac_override,-fowner' --inh-caps -all)
    LISTENER_IN=("${CLIENT_IN[@]}")
}
