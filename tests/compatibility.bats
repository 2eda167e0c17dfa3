# What scripts rely on in the last release is still there. samples/release has what that is: its
# options, the keys of its schema, and the reports that it wrote for the commands below.
#
# To record a new release, run this file with RECORD_RELEASE=1, on that release's source.
# bats file_tags=not:new-ucx,not:sanitized
load transfer
load group

RELEASE=$ROOT/tests/samples/release

# has_every_line OLD_FILE NEW_FILE: the second has each line of the first, which is not empty.
has_every_line() {
    test -s "$1"
    LC_ALL=C comm -23 <(LC_ALL=C sort -u "$1") <(LC_ALL=C sort -u "$2") >missing
    if [[ -s missing ]]; then
        echo "the release had these, and this build does not:"
        head -n 40 missing
        return 1
    fi
}

keeps_list() { # NAME FILE
    [[ -z ${RECORD_RELEASE:-} ]] || LC_ALL=C sort -u "$2" >"$RELEASE/$1"
    has_every_line "$RELEASE/$1" "$2"
}

# Prints a value for an option of a release that is being recorded.
sample_value() { # OPTION ARGUMENT
    case $1=$2 in
    *=N | *=R | *=RANK | *=PORT | *cpu=LIST) echo 1 ;;
    *=SIZE) echo 4K ;;
    *=DURATION) echo 1.5s ;;
    *=PERCENT) echo 10% ;;
    --exclude-from=*) echo /dev/null ;;
    *=FILE | *=DIR | *=PATH | *=TEXT | *=PATTERN | --as=*) echo name ;;
    *=MEM) echo host ;;
    *=FORMAT) echo csv ;;
    *=MIN-MAX) echo 20000-20100 ;;
    *=ADDR | --hosts=*) echo 127.0.0.1 ;;
    *=HOST:PORT) echo 127.0.0.1:1 ;;
    *device=LIST) echo lo ;;
    --mode=LIST) echo tag,put ;;
    --mode=*) echo am ;;
    --test=*) echo lat,bw ;;
    --sizes=*) echo 8:1M:4 ;;
    --max-latency=* | --max-p99=*) echo 3us@8 ;;
    --min-bandwidth=*) echo 90Gb/s@8 ;;
    --transports=* | --tls=* | --expect-transport=*) echo tcp ;;
    --ucx=*) echo RNDV_THRESH=8192 ;;
    --wait=*) echo sleep ;;
    --tag=*) echo 0x10/0xf0 ;;
    --bwlimit=*) echo 10MB/s ;;
    --dialect=*) echo raw ;;
    --error-handling=*) echo peer ;;
    --like=*) echo nixl ;;
    --pattern=*) echo bisection ;;
    --peer-env=*) echo NAME=value ;;
    --rsh=*) echo ssh ;;
    --try=*) echo RNDV_THRESH=8192,16384 ;;
    --handler=*) echo count=wc ;;
    --region=*) echo scratch=1M:host ;;
    --op=*) echo all_reduce,broadcast ;;
    --dtype=*) echo int32 ;;
    --reduce=*) echo max ;;
    --engine=*) echo ucx ;;
    *) return 1 ;;
    esac
}

# Prints "COMMAND|OPTION|ARGUMENT" for the long and the short name of each option in a help text.
list_options() { # COMMAND...
    "$UCXTOOL" "$@" --help-all | sed -nE -e "s/^  (-.), (--[a-z0-9-]+)=?([^ ]*).*/$*|\\2|\\3\\n$*|\\1 is \\2|/p" \
        -e "s/^      (--[a-z0-9-]+)=?([^ ]*).*/$*|\\1|\\2/p"
}

# Prints a command with a value for each of its options that takes one.
give_values() { # COMMAND...
    local option argument line=$*
    while IFS='|' read -r _ option argument; do
        [[ -z $argument ]] || line+=" $option=$(sample_value "$option" "$argument")"
    done < <(list_options "$@" | grep .)
    echo "$line"
}

@test "every command and option is there, with its short name, and takes the same values" {
    local words
    "$UCXTOOL" --help | sed -nE '/^Commands:/,/^$/ s/^  ([a-z]+) .*/\1/p' >commands
    echo 'stream --listen' >>commands
    while read -ra words; do
        list_options "${words[@]}" | sed -E 's/\|[^|]+$/|takes a value/' >>options
        [[ -z ${RECORD_RELEASE:-} ]] || give_values "${words[@]}" >>values
    done <commands
    keeps_list options.txt options
    [[ -z ${RECORD_RELEASE:-} ]] || cp values "$RELEASE/values.txt"
    # Each value is parsed before --help ends the program.
    while read -ra words; do
        "$UCXTOOL" "${words[@]}" --help >/dev/null
    done < <(grep . "$RELEASE/values.txt")
}

# Prints each key of a schema by its place in a report, whether it is required, and its named values.
list_schema() { # FILE
    jq -r '. as $schema
        | def visit($path): objects |
            (."$ref" // empty | ltrimstr("#/") as $ref | $schema | getpath($ref / "/") | visit($path)),
            (.properties // {} | to_entries[] | "\($path).\(.key)" as $key | $key, (.value | visit($key))),
            (.required[]? | "\($path).\(.) is required"),
            (.enum[]?, .const // empty | "\($path) may be \(.)"),
            (.items | visit("\($path)[]")),
            (.allOf[]?, .anyOf[]?, .oneOf[]?, .then, .else | visit($path));
        visit("")' "$1"
}

@test "the schema has every key" {
    list_schema "$ROOT/man/report.schema.json" >keys
    grep -qxF '.results[].latency_us.p50' keys
    keeps_list schema.txt keys
}

# record NAME STATUS ARGUMENT...: runs a command, and keeps its report in "new".
record() {
    piped "$2" "${@:3}" >/dev/null
    cp "$REPORT" "new/$1.json"
}

# A healthy host has no findings, so this one has cma blocked.
record_info() {
    local CLIENT_IN=()
    with_fault cma
    record info 0 info "$@"
}

# Prints each row's id, each key with the type of its value, and the kind of error. A key that is
# null has only the line without a type. The names of UCX's settings are values rather than keys.
# Some keys are null or not as the machine has it, so they have no type here.
list_reports() { # FILE...
    jq -r 'def keys_of($path):
            if type == "array" then .[] | keys_of("\($path)[]")
            elif type == "object" and ($path | endswith(".ucx_config") | not) then
                to_entries[] | "\($path).\(.key)" as $key
                | $key, (.value | (values | select($key | test("[.](cache_line_ns|memlock_bytes|ptrace_scope|link_bytes_per_s|numa_node|slowest_rank)$") | not) | "\($key) is of type \(type)"), keys_of($key))
            else empty end;
        (input_filename | sub(".*/"; "")) + " " + (
            (del(.results[]) | keys_of("")),
            (.results[] | "row \(.id)" as $row | $row, keys_of("\($row) ")),
            "\(.command) \(.client.command // "") ends with \(.error.kind)")' "$@"
}

# Prints what each CSV file has in each column, since scripts pick columns by number too.
list_columns() { # FILE...
    awk -F , 'FNR == 1 { sub(/\r$/, ""); for (i = 1; i <= NF; i++) print substr(FILENAME, 5), "column", i, $i }' "$@"
}

# Runs the function run_NAME. Its reports must have all that the release's have, which are in "old".
keeps_reports() { # NAME
    local report side
    mkdir old new served
    steady_times
    "run_$1"
    for report in new/*.json; do
        "$UCXTOOL" report "$report" --format csv >"${report%.json}.csv"
    done
    [[ -z ${RECORD_RELEASE:-} ]] || tar czf "$RELEASE/$1.tar.gz" --sort=name --owner=0 --group=0 -C new .
    tar xzf "$RELEASE/$1.tar.gz" --no-same-owner -C old
    for side in old new; do
        list_reports "$side"/*.json* >"$side.keys"
        list_columns "$side"/*.csv >>"$side.keys"
    done
    has_every_line old.keys new.keys
    opens_reports
}

# This build prints the release's reports in each format, and loses nothing.
opens_reports() {
    local format table
    "$UCXTOOL" report old/*.json* --format json >printed.json
    cat old/*.json* >expected.json
    jq -en --slurpfile old expected.json --slurpfile new printed.json '$old != [] and $new == $old'
    for format in text markdown html junit; do
        "$UCXTOOL" report old/*.json* --format "$format" >"printed.$format"
        [[ -s printed.$format ]]
    done
    for table in old/*.csv; do
        "$UCXTOOL" report "${table%.csv}.json" --format csv >printed.csv
        has_lines "$(wc -l <"$table")" printed.csv
    done
}

BRIEFLY=(--iters 2 --warmup 1 --wait sleep)

run_measurements() {
    record bench 0 bench "${BRIEFLY[@]}" -r 2 -w 2 --mode all --test all --sizes 8,64K
    record defaults 0 bench "${BRIEFLY[@]}" -r 1 -w 2
    record pairs 0 bench "${BRIEFLY[@]}" -r 1 -s 8 -P 2 --tuned --tls tcp
    record_info
    record compare 0 compare new/bench.json new/bench.json
    jq '.results |= .[1:] | .hosts[0].hostname = "other"' new/bench.json >changed.json
    record changed 1 compare new/bench.json changed.json
    record turns 0 compare --rounds 2 --run 'cat new/pairs.json' 'cat new/pairs.json'
}

@test "bench, info and compare keep their rows, keys and columns, and the release's reports open" {
    keeps_reports measurements
    compares_with_release bench
    "$UCXTOOL" report old/bench.json --format gha --test lat >printed.json
    REPORT=printed.json holds 'length == 11 and all(keys == ["extra", "name", "range", "unit", "value"])'
    run -2 "$UCXTOOL" report old/bench.json --format gha
    run -2 "$UCXTOOL" report old/info.json --format gha
}

# Both have steady times, so every row is matched, and none differs.
compares_with_release() { # NAME
    ucxtool 0 compare "old/$1.json" "new/$1.json"
    holds '[.results[] | select(.change == 0).id] == [$old[0].results[].id]' --slurpfile old "old/$1.json"
}

run_groups() {
    local options=(--iters 2 --warmup 1 --repeats 1)
    record coll 0 coll --ranks 2 "${options[@]}" --op all -s 1K,64K
    record mesh 0 mesh --ranks 2 "${BRIEFLY[@]}" -t bw
    record rails 0 mesh --ranks 2 "${BRIEFLY[@]}" -t bw --per-device
    closed_port
    options+=(--ranks 2 --rank 0 --rendezvous "127.0.0.1:$PORT" --timeout 10)
    own_clock
    : >"$EVENTS"
    AFTER=admitted in_a_hurry record suspect 1 mesh "${options[@]}"
    : >"$EVENTS"
    AFTER=admitted in_a_hurry record missing-rank 3 coll "${options[@]}"
}

@test "coll and mesh keep their rows, keys and columns, and the release's reports open" {
    keeps_reports groups
    compares_with_release coll
    compares_with_release mesh
}

# Keeps the log of the listener, once it has a report for each of its clients.
record_log() { # CLIENTS
    eventually has_lines "$1" "$LOG"
    cp "$LOG" "new/listen.jsonl"
}

run_transfers() {
    serve_dir --region scratch=1M
    record bench 0 bench "$SERVED" "${BRIEFLY[@]}" -r 1 -s 8
    record_info "$SERVED"
    record send 0 send "$SERVED" file
    record tree 0 send "$SERVED" tree file -P 2 --resume
    record put 0 put "$SERVED" scratch file
    record get 0 get "$SERVED" file -o copy
    record am 0 am "$SERVED" echo --data text
    record_log 7
    record sync 0 sync -v --delete --encrypt tree/ served/synced
    start_server recv >copy
    record pipe 0 send "$HOST" <file
    server_ends 0
    cp "$SERVER_REPORT" "new/recv.json"
    start_server stream --listen <file >copy
    record stream 0 stream "$HOST" <file
    server_ends 0
    cp "$SERVER_REPORT" "new/stream-listen.json"
}

@test "transfers and the listener keep their rows, keys and columns, and the release's reports open" {
    random_file file 100K
    mkdir -p tree/sub
    echo data >tree/sub/file
    ln -s sub/file tree/link
    keeps_reports transfers
}

run_failures() {
    local CLIENT_IN=() row=("${BRIEFLY[@]}" -r 1 -s 64K)
    closed_port
    record unreachable 3 info "$HOST" --timeout 0.2
    record limit 1 bench "${row[@]}" --max-latency 1ns
    record transport 1 bench "${row[@]}" --tls tcp --expect-transport shm
    record device 2 bench "${row[@]}" --device nosuch0
    record gpu 6 bench "${row[@]}" --mem rocm:99
    record no-report 2 compare nosuch.json nosuch.json
    serve_dir --region scratch=1K --handler broken=false
    touch served/file
    record clobber 4 send "$SERVED" file --no-clobber
    record no-file 4 get "$SERVED" nosuch -o copy
    record outside 4 get "$SERVED" ../file -o copy
    record too-long 4 put "$SERVED" scratch file
    record no-handler 4 am "$SERVED" nosuch --data text
    record handler 4 am "$SERVED" broken --data text
    record_log 6
    record no-source 6 send "$SERVED" nosuch
    UCXTOOL_KEY=another record wrong-key 4 info "$SERVED"
    with_fault flip-payload
    record wrong-data 5 send "$SERVED" file --as damaged
    CLIENT_IN=()
    run -2 "$UCXTOOL" bench --nosuch
    run -2 "$UCXTOOL" bench --sizes many
    run -2 "$UCXTOOL" nosuch
    run -2 "$UCXTOOL" send
}

@test "the same failures give the same statuses, kinds of error and keys" {
    random_file file 100K
    keeps_reports failures
}
