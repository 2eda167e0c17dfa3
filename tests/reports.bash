# For the tests of compare and report, whose input is made from a real report's stored sample.

SAMPLES=$ROOT/tests/samples

# made_report [FILTER]: prints a report of 18 rows, whose 5 repeats lie within 2% of each other.
# The filter may use scale(ID; FACTOR), and figures(ID; [VALUE, ...]).
made_report() {
    jq 'def change(f): if .latency_us then .latency_us.p50 |= f else .bandwidth_bytes_per_s |= f end;
        def scale($id; $by): (.results[] | select(.id | test($id + "$"))) |=
            (change(. * $by) | .repeats[] |= change(. * $by));
        def figures($id; $values): (.results[] | select(.id | test($id + "$"))) |=
            (.repeats[0] as $repeat | .repeats = [$values[] as $value | $repeat | change($value)]);
        .results = [("lat", "bw") as $test | first(.results[] | select(.test == $test))
            | range(3; 21; 2) as $power | .size_bytes = pow(2; $power)
            | .id = "tag/\($test)/host-host/\(.size_bytes)"
            | change(100) | .repeats[0] as $repeat
            | .repeats = [(100, 101, 99, 100.5, 99.5) as $value | $repeat | change($value)]]
        | '"${1:-.}" "$SAMPLES/bench-schema1.json"
}

# verdicts_are JSON: such as '{unchanged: 18}'
verdicts_are() {
    holds "(.results | group_by(.verdict) | map({(.[0].verdict): length}) | add) == $1"
    holds "(.comparison.verdicts | with_entries(select(.value > 0))) == $1"
}

# row_holds ID FILTER
row_holds() {
    holds "[.results[] | select(.id | endswith(\"$1\")) | $2] == [true]"
}
