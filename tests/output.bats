# What goes to stdout, to stderr and to --report.
load helpers

@test "UCX's log never reaches stdout" {
    UCX_LOG_LEVEL=debug UCX_MEM_LOG_LEVEL=debug UCX_LOG_FILE=stdout ucxtool 0 bench "${QUICK[@]}" -s 8
    grep -q 'UCX  DEBUG' stderr
    UCX_LOG_LEVEL=debug ucxtool 0 info
    [[ $(UCX_LOG_LEVEL=debug UCX_MEM_LOG_LEVEL=debug "$UCXTOOL" key 2>/dev/null) == test-key ]]
    ucxtool 0 bench "${QUICK[@]}" -s 8 --ucx LOG_LEVEL=debug
    grep -q 'UCX  DEBUG' stderr
}

@test "a misspelt UCX setting becomes one warning for each end" {
    UCX_FOO=1 ucxtool 0 bench --time 1ms -s 8 -r 3
    warns UCX_FOO
    [[ $(grep -c UCX_FOO stderr) == 2 ]]
}

@test "a clean run says nothing on stderr" {
    needs_two_cpus
    ucxtool 0 bench "${QUICK[@]}" -m all -s 8,1M --cpu "$CPU_A" --peer-cpu "$CPU_B"
    [[ ! -s stderr ]]
    ucxtool 0 bench "${QUICK[@]}" -m all -s 8,1M --cpu "$CPU_A" --peer-cpu "$CPU_B" --tls tcp
    [[ ! -s stderr ]]
}

# bats test_tags=not:new-ucx
@test "CSV has the same columns whatever is measured, and the report's figures" {
    new_report
    "$UCXTOOL" bench "${QUICK[@]}" -s 8 --format csv >one.csv
    "$UCXTOOL" bench "${QUICK[@]}" -s 8 -t all -P 2 --format CSV --report "$REPORT" >two.csv
    [[ $(head -n 1 one.csv) == "$(head -n 1 two.csv)" ]]
    [[ $(awk -F, '{ print NF }' one.csv two.csv | sort -u | wc -l) == 1 ]]
    holds '($csv | rtrimstr("\n") | split("\n") | map(split(","))) as $lines
        | ($lines[0] | index("bandwidth_bytes_per_s")) as $column
        | [$lines[1:][] | .[0], (.[$column] | tonumber)] == [.results[] | .id, .bandwidth_bytes_per_s]' \
        --rawfile csv two.csv
}

# bats test_tags=not:new-ucx
@test "a terminal gets progress, and then an aligned table" {
    steady_times
    on_terminal bench --time 2ms -r 2 -t all -s 8,1M
    grep -q '50%  tag lat at 8 B, repeat 2 of 2' screen
    grep -Eq '^ +8 B( +[0-9.]+ [num]s){4} +[0-9]+%' screen
    grep -Eq '^  8 B.*: over [a-z]+/memory' screen
    grep -Eq '^ +1 MiB +[0-9.]+ [MG]B/s +[0-9.]+ [MG]b/s' screen
    awk '/ spread/ { column = index($0, "spread") + 5 }
        /^ +(8 B|1 MiB)  / { rows++; if (index($0, "%") != column) bad++ }
        END { exit bad || rows != 6 }' screen
}

@test "-q leaves out the report and the progress, but not the file" {
    needs_two_cpus
    new_report
    on_terminal bench "${QUICK[@]}" -s 8 -q --report "$REPORT" --cpu "$CPU_A" --peer-cpu "$CPU_B"
    [[ ! -s screen ]]
    holds '.results | length == 2'
}

# bats test_tags=not:new-ucx
@test "the exit status is the same in every format" {
    local format
    for format in text json csv; do
        run -1 "$UCXTOOL" bench "${QUICK[@]}" -s 8 --max-latency 1ns --format "$format"
    done
}

# bats test_tags=not:new-ucx
@test "a failed run never replaces a baseline" {
    ucxtool 0 bench "${QUICK[@]}" -s 8 --report base.json
    cmp base.json "$REPORT"
    local good=$REPORT
    ucxtool 1 bench "${QUICK[@]}" -s 8 --max-latency 1ns --report base.json
    cmp base.json "$good"
    cmp base.json.failed "$REPORT"
    ucxtool 2 bench --device nosuch0 --report new.json
    cmp new.json "$REPORT"
}

# bats test_tags=not:new-ucx
@test "--report follows a link, keeps the mode, and leaves no other file" {
    mkdir out
    install -m 640 /dev/null out/real.json
    ln -s real.json out/link.json
    ucxtool 0 bench "${QUICK[@]}" -s 8 --report out/link.json
    cmp out/real.json "$REPORT"
    [[ -L out/link.json && $(stat -c %a out/real.json) == 640 ]]
    [[ $(find out -mindepth 1 | wc -l) == 2 ]]
    rm out/real.json
    ucxtool 0 bench "${QUICK[@]}" -s 8 --report out/link.json
    cmp out/real.json "$REPORT"
}

# bats test_tags=not:new-ucx
@test "a report that cannot be written fails, before the run if that can be known" {
    ucxtool 6 bench "${ENDLESS[@]}" --report missing/report.json
    fails_with system 'missing/report.json: No such file'
    ucxtool 6 bench "${QUICK[@]}" -s 8 --report /dev/full
    holds '.results | length == 2'
    run -6 bash -c '"$@" >/dev/full' - "$UCXTOOL" bench "${QUICK[@]}" -s 8
    [[ $output == *'cannot write to stdout'* ]]
    run -6 bash -c '"$@" >&-' - "$UCXTOOL" bench "${QUICK[@]}" -s 8
    # While stdout has the payload, a report goes to stderr, and only on request.
    start_listener --region a=16
    run -6 bash -c '"$@" >/dev/null 2>/dev/full' - "$UCXTOOL" get "$HOST" a --json
    run -0 bash -c '"$@" >/dev/null 2>/dev/full' - "$UCXTOOL" get "$HOST" a
}

@test "stored reports of schema 1 are valid, and today's have all their keys" {
    cp "$ROOT"/tests/samples/*-schema1.json* reports/
    ucxtool 0 bench --time 1ms -r 2 -t all -s 8
    holds 'def shape: [paths | map(strings) | select(index("ucx_config") | not)] | unique;
        ($old[0] | shape) - shape == []' --slurpfile old "$ROOT/tests/samples/bench-schema1.json"
}
