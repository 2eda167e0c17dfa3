# Reading saved reports, and each format that they are printed in.
# bats file_tags=not:new-ucx
load helpers
load reports

render() {
    "$UCXTOOL" report "$@"
}

# page_holds EXPRESSION: a Python expression is true of the XML or HTML on stdin.
page_holds() {
    "$PYTHON" "$ROOT/tests/tools/page.py" "$1"
}

@test "a saved report prints as its run did" {
    local format
    for format in json csv markdown html junit; do
        "$UCXTOOL" bench "${QUICK[@]}" -s 8,1M -t all --format "$format" --report saved.json >live
        render saved.json --format "$format" | cmp - live
    done
    "$UCXTOOL" bench "${QUICK[@]}" -s 8,1M -t all --format text --report saved.json >live
    render saved.json | tail -n "$(wc -l <live)" | cmp - live
}

@test "every stored sample opens whole, in every format" {
    local sample format id
    for sample in "$SAMPLES"/*-schema1.json*; do
        render "$sample" --json | jq -S . | cmp - <(jq -S . "$sample")
        for format in text markdown html; do
            render "$sample" --format "$format" >page
            grep -qF "$(jq -rs '.[0].started_at' "$sample")" page
        done
        render "$sample" --format csv >rows.csv
        render "$sample" --format junit >rows.xml
        page_holds 'xml().tag == "testsuites"' <rows.xml
        for id in $(jq -r '.results[].id' "$sample" | grep . || [[ ${sample##*/} =~ ^(info|cat)- ]]); do
            grep -qF "$id," rows.csv
            grep -qF "name=\"$id\"" rows.xml
        done
    done
}

@test "reports as people store them read the same as a clean one" {
    made_report >clean.json
    jq --indent 7 -S . clean.json >sorted.v
    jq -c '.later = {a: [1, {b: "}{\"\\"}]} | .results[].later = null' clean.json >unknown-keys.v
    jq -a -s . clean.json >list.v
    jq -c -s . clean.json | tr -d '\n' >compact-list.v
    { printf '\xef\xbb\xbf'; sed 's/$/\r/' clean.json; } >windows.v
    { printf '[job 7] ${HOME} {a,b} "quote\n{node1} ready: {"x\n{"level":"info"}\n\xe9\e[1m\n'
        cat clean.json; echo 'ucxtool: warning: {done}'; } >banner.v
    { printf 'result: '; cat clean.json; } >prefix.v
    jq -c . clean.json | sed 's/^/Dec 25 07:00:00 node2 ucxtool[7]: /' >journal.v
    local file
    render clean.json --format csv >clean.csv
    for file in *.v; do
        echo "$file"
        render "$file" --format csv | cmp - clean.csv
        render - <"$file" | cmp - <(render clean.json)
        ucxtool 0 compare clean.json - --strict <"$file"
        verdicts_are '{unchanged: 18}'
    done
}

@test "a listener's log is a file of reports" {
    start_listener
    ucxtool 0 info "$HOST"
    ucxtool 0 bench "$HOST" --time 1ms -r 2 -s 8
    local client=$REPORT
    eventually has_lines 2 "$LOG"
    run -0 render "$LOG"
    [[ $output == *'report 1: ucxtool listen'*transports*'report 2: ucxtool listen'*'bench from'*'tag latency'* ]]
    ucxtool 0 compare "$client" "$LOG"
    holds '[.results[].change] == [0, 0]'
}

# refused FILE PATTERN
refused() {
    ucxtool 2 compare "$SAMPLES/bench-schema1.json" "$1"
    fails_with usage "$1.*$2"
    run -2 --separate-stderr render "$1" --format html
    [[ -z $output ]]
}

@test "a file that is no whole report gives status 2, and the cause" {
    made_report >clean.json
    local length encoding value
    for length in 1 2 5 14 700 5000 $(($(wc -c <clean.json) - 2)); do
        head -c "$length" clean.json >bad
        refused bad truncated
    done
    { head -c 900 <(jq -c . clean.json); echo; jq -c . clean.json; } >bad
    refused bad truncated
    { cat clean.json; tail -n +2 clean.json; } >bad
    refused bad 'has no start'
    { cat clean.json; head -c 3000 <(jq -cS . clean.json | sed 's/^/node2: /'); } >bad
    refused bad truncated
    sed 's/^/0: /' clean.json >bad
    refused bad 'has a prefix'
    for encoding in UTF-16 UTF-16LE UTF-16BE; do
        iconv -t "$encoding" clean.json >bad
        refused bad UTF-16
    done
    gzip <clean.json >bad
    refused bad compressed
    : >bad
    refused bad empty
    echo '{"start": {}, "end": {}, "results": []}' >bad
    refused bad 'not a ucxtool report'
    render clean.json >bad
    refused bad 'no JSON object'
    sed '40s/$/ oops/' clean.json >bad
    refused bad 'line 40 is not valid JSON'
    made_report '.schema = 2' >bad
    refused bad 'schema 2, which is newer'
    made_report 'del(.ok)' >bad
    refused bad 'lacks an .ok'
    made_report '.results[3].id = .results[0].id' >bad
    refused bad 'two rows with the id'
    made_report '.results[3] = 7' >bad
    refused bad 'no id in row 4'
    for value in '"1.5"' 0 -1 1e999; do
        made_report ".results[0].repeats[2].latency_us.p50 = $value" >bad
        refused bad 'not a positive number in tag/lat/host-host/8'
    done
    made_report '.results[0].size_bytes = "8"' >bad
    refused bad 'wrong type for .size_bytes. in tag/lat/host-host/8'
    mkdir folder
    refused folder 'Is a directory'
    ucxtool 2 report bad --json
}

@test "the limits on size, values and nesting are named" {
    refused /dev/zero 'limit of 256 MiB'
    { printf '{"a": '; head -c 100000 /dev/zero | tr '\0' '['; } >deep
    refused deep 'limit of 64 levels'
    { printf '{"a": ['; head -c 31000000 <(yes 0,); } >many
    refused many 'limit of 10000000 values'
    # A host or a row counts as several values, since it takes much memory even if it is empty.
    made_report '.hosts = [range(700000) | {}]' >many
    refused many 'limit of 10000000 values'
    made_report '.later = reduce range(63) as $_ (1; [.])' | render - >/dev/null
}

@test "text from a report stays text in every format" {
    local -x text='=1+1 </td><script>alert("&amp;")</script> ]]> | *x* [a](b) `c` @all http://h.example'
    made_report '(env.text + "\u001b[2J\r\n\u009b\u202e\uffff") as $text | .warnings = [$text]
        | .hosts[].hostname = $text | .results[1].transports = [$text] | .results[2].mode = $text
        | .results[3].id = $text | .ok = false | .error = {kind: "check", message: $text}' >evil.json
    cp evil.json '<b>.json'
    made_report >clean.json
    ucxtool 1 compare clean.json evil.json
    mv "$REPORT" compared.json
    jq --arg text "$text" '.hosts[].cpu = $text' "$SAMPLES/info-schema1.json" >info.json
    local format
    for format in text json markdown html junit; do
        render '<b>.json' compared.json info.json --format "$format" >"out.$format"
    done
    render evil.json --format csv >out.csv
    run -1 env LC_ALL=C grep -P '[\x00-\x08\x0b-\x1f\x7f]|\xc2\x9b|\xe2\x80\xae|\xef\xbf\xbf' out.* stderr
    page_holds 'env["text"] in text() and not {"script", "b"} & set(tags())' <out.html
    page_holds 'env["text"] in xml().find(".//failure").get("message")' <out.junit
    page_holds 'csv()[4][0].startswith("\x27" + env["text"]) and len({len(row) for row in csv()}) == 1' <out.csv
    command -v cmark-gfm >/dev/null || skip "needs cmark-gfm to read the Markdown"
    cmark-gfm --unsafe -e table -e autolink -e strikethrough out.markdown |
        page_holds 'text().count(env["text"]) >= 8 and not {"script", "b", "a", "em", "code"} & set(tags())'
}

@test "JUnit fails a regressed row or a failed run, and skips what is undecided" {
    made_report >base.json
    made_report 'scale("lat/host-host/8"; 2) | figures("bw/host-host/8"; [50, 200, 100]) | del(.results[1])' >new.json
    run -1 "$UCXTOOL" compare base.json new.json --allow-inconclusive --report out.json
    render out.json --format junit | page_holds '[xml()[0].get(key) for key in ("tests", "failures", "skipped")]
        == ["18", "2", "1"] and len(xml().findall(".//failure")) == 2'
    run -1 "$UCXTOOL" compare base.json new.json --report open.json
    render open.json --format junit | page_holds 'len(xml().findall(".//failure")) == 3'
    run -2 "$UCXTOOL" bench --device nosuch0 --report broken.json
    render broken.json --format junit | page_holds '"nosuch0" in xml().find(".//failure").get("message")'
}

@test "gha has one direction, and --test chooses it" {
    made_report 'scale("bw/host-host/8"; 1e7)' >base.json
    run -2 render base.json --format gha
    [[ $output == *'--test lat'*customSmallerIsBetter* ]]
    render base.json --format gha --test LAT >out.json
    REPORT=out.json holds 'length == 9 and (.[0] | [.name, .unit, .value]) == ["tag/lat/host-host/8", "us", 100]'
    render base.json --format gha --test bw >out.json
    REPORT=out.json holds '.[0] | [.unit, .value] == ["MB/s", 1000]'
    render base.json --json --test bw >out.json
    REPORT=out.json holds '[.results[].test] == [range(9) | "bw"]'
    run -2 render base.json --test bw,nosuch
    [[ $output == *"'nosuch'"*'rows of lat, bw'* ]]
}

@test "the page overlays reports on log axes, marks a change of transport, and needs nothing else" {
    made_report '.results[4:9][].transports = ["cma/memory"] | scale("lat/host-host/32"; 10)
        | scale("lat/host-host/128"; 100)' >one.json
    made_report >two.json
    render one.json two.json --format html >page.html
    page_holds 'tags().count("svg") == 2 and tags().count("polyline") == tags().count("polygon") == 4
        and classes().count("turn") == 1 and "one.json" in text() and "two.json" in text()' <page.html
    page_holds '(lambda a, b, c, *_: a[0] < b[0] and a[1] > b[1]
        and all(abs(a[i] - 2 * b[i] + c[i]) < 0.3 for i in (0, 1)))(*points())' <page.html
    run -1 grep -Ei 'src=|href=|url\(|<script|\bnan\b|\binf\b' page.html
}

@test "a repeat whose bandwidth is impossible is left out of the chart" {
    jq '.results[].repeats |= map(del(.busbw_bytes_per_s) | .bandwidth_bytes_per_s = (-1e308, 0, 1e308))' \
        "$SAMPLES/coll-schema1.json" >odd.json
    render odd.json --format html >page.html
    page_holds '"Bus bandwidth" in text()' <page.html
    run -1 grep -Ei '\bnan\b|\binf\b' page.html
}

@test "the page of tune draws the threshold of its report" {
    jq '.tuning.threshold = 0.1 | .results[].change = 0' "$SAMPLES/tune-schema1.json" >tuned.json
    # The axis ends at three times the threshold, so the band is the middle third of its 490 units.
    render tuned.json --format html | grep -E 'class="band soft" d="M463.3 [0-9]+H626.7'
}

@test "a dead host is named, even if its reason starts with another rank" {
    jq '.hosts[].hostname = "node" | .suspects = [{kind: "host", rank: 1, hostname: "node", device: null,
        cause: "dead", reason: "rank 0 refused it"}]' "$SAMPLES/mesh-schema1.json" >dead.json
    run -0 render dead.json
    [[ $output == *$'suspect host node rank 1: dead\n  rank 0 refused it'* ]]
}

@test "a report that cannot be written, or mixed CSV, is an error" {
    run -6 bash -c '"$@" >/dev/full' - "$UCXTOOL" report "$SAMPLES/bench-schema1.json"
    run -2 render "$SAMPLES"/{bench,compare}-schema1.json --format csv
    [[ $output == *'different columns'* ]]
}
