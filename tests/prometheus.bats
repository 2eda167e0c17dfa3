# --format prometheus and --metrics.
load helpers

passes_promtool() { # FILE
    command -v promtool >/dev/null || skip "needs promtool"
    promtool check metrics <"$1"
}

@test "every kind of report passes promtool, alone and together" {
    local sample
    for sample in "$ROOT"/tests/samples/*.json*; do
        "$UCXTOOL" report --format prometheus "$sample" >metrics
        passes_promtool metrics
        grep -q '^ucxtool_success{command=' metrics
    done
    "$UCXTOOL" report --format prometheus "$ROOT"/tests/samples/*.json* >metrics
    passes_promtool metrics
    grep -v '^#' metrics | sed 's/ [^ ]*$//' | sort | uniq -d >repeated
    has_lines 0 repeated
}

@test "the metrics are the report's figures, in base units" {
    ucxtool 0 bench "${QUICK[@]}" -s 8 --metrics out.prom
    passes_promtool out.prom
    holds '($metrics | split("\n") | map(capture("^(?<key>ucxtool_.*) (?<value>[^ ]+)$"))) as $samples
        | def metric($pattern): [$samples[] | select(.key | test($pattern)).value | tonumber];
        metric("^ucxtool_success") == [1] and metric("^ucxtool_start") == [.started_at | fromdate]
        and metric("^ucxtool_bandwidth.*,host=\"\($host)\",peer_host=") == [.results[1].bandwidth_bytes_per_s]
        and (metric("^ucxtool_latency.*p99")[0] * 1e6 / .results[0].latency_us.p99 - 1 | fabs < 1e-9)' \
        --rawfile metrics out.prom --arg host "$HOSTNAME"
}

@test "a failed run replaces the metrics, and says that it failed" {
    ucxtool 0 bench "${QUICK[@]}" -s 8 --metrics out.prom
    closed_port
    ucxtool 3 bench "$HOST" --timeout 100ms --metrics out.prom
    grep -qx 'ucxtool_success{command="bench"} 0' out.prom
    run -1 grep bandwidth out.prom
    [[ $(echo out.prom*) == out.prom ]]
}

@test "host names and labels stay text, and a suspect has its cause" {
    jq '.label = "a\"} 1\nevil \\" | .hosts[1].hostname = "n\"1\\" | .suspects = [
        {kind: "host", rank: 1, hostname: "x", device: null, cause: "unsteady", reason: "r"}] | .suspects += .suspects' \
        "$ROOT/tests/samples/mesh-schema1.json" >odd.json
    "$UCXTOOL" report --format prometheus odd.json >metrics
    passes_promtool metrics
    grep '^ucxtool_suspect{' metrics >suspects
    has_lines 1 suspects
    grep -Fq 'evil \\",kind="host",cause="unsteady",host="n\"1\\",rank="1"} 1' suspects
    run -1 grep '^evil' metrics
}

@test "--metrics fails before the run if it cannot be written, and spares the run's other files" {
    ucxtool 6 bench --metrics missing/out.prom
    holds '.results == [] and (.error.message | test("missing/out.prom"))'
    run -2 "$UCXTOOL" bench --metrics same --report ./same
    echo data >file
    run -2 "$UCXTOOL" send 127.0.0.1:1 file --metrics file
    [[ $output == *'--metrics: file is also a file of the transfer'* && $(<file) == data ]]
}

@test "neither the report nor the metrics claim success if the other cannot be written" {
    ucxtool 6 bench "${QUICK[@]}" -s 8 --report out.json --metrics /dev/full
    REPORT=out.json holds '.ok == false and (.error.message | test("/dev/full"))'
    ucxtool 6 bench "${QUICK[@]}" -s 8 --report /dev/full --metrics out.prom
    grep -qx 'ucxtool_success{command="bench"} 0' out.prom
}
