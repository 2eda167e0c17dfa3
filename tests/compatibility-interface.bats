# What scripts rely on in the last release is still there. The release itself says what that is.
# bats file_tags=not:new-ucx,not:sanitized
load compatibility

# Prints a line for each option in a help text: the long name, the short one or "-", and the argument.
list_options() { # FILE
    sed -nE -e 's/^  (-.), (--[a-z0-9-]+)=?([^ ]*).*/\2 \1 \3/p' \
        -e 's/^      (--[a-z0-9-]+)=?([^ ]*).*/\1 - \2/p' "$1"
}

# Prints a value for an option. The test checks that the release takes it too.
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
    --tls=* | --expect-transport=*) echo tcp ;;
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

# Only getopt's complaint tells an option from the abbreviation of a longer one. Nothing is run.
getopt_says() { # MESSAGE ARGUMENT...
    local status=0
    LC_ALL=C "$NEW" "${@:2}" >/dev/null 2>stderr || status=$?
    if [[ $status != 2 || $(<stderr) != *"$1"* ]]; then
        echo "ucxtool ${*:2}: status $status, or no \"$1\" in: $(<stderr)"
        return 1
    fi
}

keeps_options() { # [COMMAND...]
    local long short argument value options=()
    "$OLD" "$@" --help >old.help
    "$NEW" "$@" --help >new.help
    list_options old.help >old.options
    list_options new.help >new.options
    while read -r long short argument; do
        if [[ -z $argument ]]; then
            getopt_says "'$long' doesn't allow an argument" "$@" "$long=x"
        else
            getopt_says "'$long' requires an argument" "$@" "$long"
            value=$(sample_value "$long" "$argument")
            options+=("$long=$value")
            [[ $short == - ]] || options+=("$short" "$value")
        fi
    done <old.options
    # Each value is parsed before --help ends the program.
    "$OLD" "$@" "${options[@]}" --help >/dev/null
    "$NEW" "$@" "${options[@]}" --help >/dev/null
    awk -v command="$*" '$2 != "-" { print command, $1, $2 }' old.options >old.short
    awk -v command="$*" '$2 != "-" { print command, $1, $2 }' new.options >new.short
    has_every_line old.short new.short
}

@test "every command and option is accepted, with the same kind of argument" {
    local command commands
    needs_release
    keeps_options
    sed -nE '/^Commands:/,/^$/ s/^  ([a-z]+) .*/\1/p' old.help >commands
    mapfile -t commands <commands
    ((${#commands[@]} > 0))
    for command in "${commands[@]}"; do
        keeps_options "$command"
    done
    keeps_options stream --listen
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
    needs_release
    list_schema "$OLD_SOURCE/man/report.schema.json" >old.keys
    list_schema "$ROOT/man/report.schema.json" >new.keys
    grep -qxF '.results[].latency_us.p50' old.keys
    has_every_line old.keys new.keys
}

# record NAME STATUS ARGUMENT...: runs a command, and keeps its report in $RECORDS.
record() {
    piped "$2" "${@:3}" >/dev/null
    cp "$REPORT" "$RECORDS/$1.json"
}

# A healthy host has no findings, so this one has cma blocked.
record_info() {
    local CLIENT_IN=()
    with_fault cma
    record info 0 info "$@"
}

# Prints each row's id, each key with the type of its value, and the kind of error. A key that is
# null has only the line without a type. The names of UCX's settings are values rather than keys.
# cache_line_ns is null whenever the machine was too busy to measure it, so it has no type here.
list_reports() { # FILE...
    jq -r 'def keys_of($path):
            if type == "array" then .[] | keys_of("\($path)[]")
            elif type == "object" and ($path | endswith(".ucx_config") | not) then
                to_entries[] | "\($path).\(.key)" as $key
                | $key, (.value | (values | select($key | endswith(".cache_line_ns") | not) | "\($key) is of type \(type)"), keys_of($key))
            else empty end;
        (input_filename | sub(".*/"; "")) + " " + (
            (del(.results[]) | keys_of("")),
            (.results[] | "row \(.id)" as $row | $row, keys_of("\($row) ")),
            "\(.command) \(.client.command // "") ends with \(.error.kind)")' "$@"
}

# Prints what a report's CSV has in each column, since scripts pick columns by number too.
list_columns() { # REPORT
    "$UCXTOOL" report "$1" --format csv >table.csv
    awk -F , -v name="${1##*/}" 'NR == 1 { sub(/\r$/, ""); for (i = 1; i <= NF; i++) print name, "column", i, $i }' table.csv
}

# Runs a function with each program. This build's reports must have all that the release's have.
keeps_reports() { # FUNCTION
    local -A programs=([old]=$OLD [new]=$NEW)
    local UCXTOOL RECORDS report
    for RECORDS in old new; do
        UCXTOOL=${programs[$RECORDS]}
        rm -rf served
        mkdir "$RECORDS" served
        "$1"
        list_reports "$RECORDS"/* >"$RECORDS.keys"
        for report in "$RECORDS"/*.json; do
            list_columns "$report" >>"$RECORDS.keys"
        done
    done
    has_every_line old.keys new.keys
}

# This build prints the release's reports in each format that the release has, and loses no row.
opens_reports() {
    local format formats report
    "$OLD" report --help >help
    tr -d '\n' <help >help.joined
    sed -E 's/.*--format=FORMAT +([^(]*)\(.*/\1/; s/,| or / /g' help.joined >formats
    read -ra formats <<<"$(<formats)"
    [[ " ${formats[*]} " == *' html '* ]]
    for report in old/*; do
        for format in "${formats[@]}"; do
            # Some reports cannot be put in the format gha.
            if "$NEW" report "$report" --format "$format" >"printed.$format"; then
                [[ -s printed.$format ]]
            else
                [[ $format == gha ]]
                run -2 "$OLD" report "$report" --format "$format"
            fi
        done
        "$OLD" report "$report" --format json >expected.json
        jq -en --slurpfile old expected.json --slurpfile new printed.json '$old != [] and ($new | contains($old))'
        "$OLD" report "$report" --format csv >expected.csv
        has_lines "$(wc -l <expected.csv)" printed.csv
    done
}

BRIEFLY=(--iters 2 --warmup 1 --wait sleep)

run_measurements() {
    record bench 0 bench "${BRIEFLY[@]}" -r 2 -w 2 --mode all --test all --sizes 8,64K
    record defaults 0 bench "${BRIEFLY[@]}" -r 1 -w 2
    record pairs 0 bench "${BRIEFLY[@]}" -r 1 -s 8 -P 2 --tuned --tls tcp
    record_info
    record compare 0 compare old/bench.json old/bench.json
    jq '.results |= .[1:] | .hosts[0].hostname = "other"' old/bench.json >changed.json
    record changed 1 compare old/bench.json changed.json
    record turns 0 compare --rounds 2 --run 'cat old/pairs.json' 'cat old/pairs.json'
}

@test "bench, info and compare keep their rows, keys and columns, and the release's reports open" {
    needs_release
    keeps_reports run_measurements
    opens_reports
    compares_with_release bench
    "$OLD" report old/bench.json --format gha --test lat >expected.json
    "$NEW" report old/bench.json --format gha --test lat >printed.json
    REPORT=printed.json holds 'contains($old[0])' --slurpfile old expected.json
}

# So few iterations say nothing of speed, so only the matching of rows is checked.
compares_with_release() { # NAME
    new_report
    "$NEW" compare "old/$1.json" "new/$1.json" >"$REPORT" || holds '.error.kind == "check"'
    holds '($old[0].results | length > 0) and [$old[0].results[].id] - [.results[] | select(.base and .new).id] == []' \
        --slurpfile old "old/$1.json"
}

run_groups() {
    local options=(--iters 2 --warmup 1 --repeats 1)
    record coll 0 coll --ranks 2 "${options[@]}" --op all -s 1K,64K
    record mesh 0 mesh --ranks 2 "${BRIEFLY[@]}" -t bw --tolerance 99.99%
    record rails 0 mesh --ranks 2 "${BRIEFLY[@]}" -t bw --tolerance 99.99% --per-device
    closed_port
    options+=(--ranks 2 --rank 0 --rendezvous "127.0.0.1:$PORT" --timeout 1)
    record suspect 1 mesh "${options[@]}"
    record missing-rank 3 coll "${options[@]}"
}

@test "coll and mesh keep their rows, keys and columns, and the release's reports open" {
    needs_release
    keeps_reports run_groups
    opens_reports
    compares_with_release coll
    compares_with_release mesh
}

# Keeps the log of the listener, once it has a report for each of its clients.
record_log() { # CLIENTS
    eventually has_lines "$1" "$LOG"
    cp "$LOG" "$RECORDS/listen.jsonl"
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
    cp "$SERVER_REPORT" "$RECORDS/recv.json"
    start_server stream --listen <file >copy
    record stream 0 stream "$HOST" <file
    server_ends 0
    cp "$SERVER_REPORT" "$RECORDS/stream-listen.json"
}

@test "transfers and the listener keep their rows, keys and columns, and the release's reports open" {
    needs_release
    random_file file 100K
    make_tree tree
    keeps_reports run_transfers
    opens_reports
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
    needs_release
    random_file file 100K
    keeps_reports run_failures
}
