# Bad input gets an error that names the cause.
load helpers

refuses() { # PATTERN ARGUMENT...
    run -2 --separate-stderr "$UCXTOOL" "${@:2}"
    [[ -z $output && $stderr == *$1* ]] || {
        echo "${*:2}: $stderr"
        return 1
    }
}

# bats test_tags=not:new-ucx
@test "an unknown or missing command" {
    refuses "'bnech' is not a command" bnech
    refuses Commands:
}

# bats test_tags=not:new-ucx
@test "bad requests of blocks" {
    refuses 262144 bench --batch 262145
    refuses '64 blocks of 1 MiB has 64 MiB, more than the --pool of 1 MiB' bench --batch 64 -s 1M --pool 1M
    refuses 'more than the limit of 64 GiB' bench --batch 262144 -s 1M
    refuses 'more than the limit of 1 TiB' bench --batch 4 --pool 2T
    refuses 'needs --batch' bench --scatter
    refuses 'not in stream' tune --batch 4 -m stream
    refuses 'one way' bench --batch 4 -t bibw
}

# bats test_tags=not:new-ucx
@test "bad rates and loads" {
    refuses 'a share of up to 100%' bench --load 101%
    refuses "'50' is not a rate" bench --load 0,50
    refuses 'more than 32 loads' bench --load "$(seq -s, -f %g%% 40)"
    refuses 'needs the lat test' tune --load 50% -t bw
    refuses 'give --load' bench --rate 1Gb/s -t lat
    refuses '1 MiB takes more than the limit of 10' bench --rate 1KB/s -s 1M
    refuses 'give --rate' bench -b 100M
}

# bats test_tags=not:new-ucx
@test "bad options of bench" {
    refuses 'tag, stream, am, put, get, atomic' bench -m tag,smoke
    refuses 'to 64' bench -T 65
    refuses taskset bench -T 2 -P 2 --cpu 0
    refuses taskset tune -T 2 -P 2 --cpu 0
    refuses 'at most 255' bench -P 256 --load 50%
    refuses "'' is not a test" bench -t lat,
    refuses "'4X' is not a size" bench -s 4X
    refuses 'between 1 byte and 64 GiB' bench -s 0
    refuses 'between 1 byte and 64 GiB' bench -s 1T
    refuses backwards bench -s 1M:8
    refuses FACTOR bench -s 8:64:1
    refuses 'more than 1024 sizes' bench -s "$(seq -s , 1025)"
    refuses --window bench -w 0
    refuses 'from 1 to 256' bench -P 257
    refuses --repeats bench -r -1
    refuses --iters bench -n 1.5
    refuses together bench -n 5 --time 1s
    refuses ambiguous bench --min-bandwidth 10gb/s
    refuses 'with its unit' bench --min-bandwidth 10
    refuses 'not measured' bench --max-latency 1us@3
    refuses 'needs the lat test' bench -t bw --max-latency 1us
}

# bats test_tags=not:new-ucx
@test "bad options of a connection" {
    refuses 'not a host' bench 127.0.0.1:99999
    refuses 'one HOST' bench 127.0.0.1 127.0.0.2
    refuses 'two ports' bench 127.0.0.1:1 -p 2
    refuses 'needs a HOST' bench -p 2
    refuses NAME=VALUE bench --ucx TLS
    refuses 'not the name' bench --ucx 'A B=1'
    refuses 'list of CPUs' bench --cpu 3-1
    refuses 'memory type' bench --mem tape
    refuses 'range of ports' bench --data-ports 9-1
    refuses --timeout bench --timeout 0
    refuses 'spin nor sleep' bench --wait nap
    refuses --format bench --format xml
    refuses together bench --no-auth --key-file key
    refuses csv info --format csv
    refuses --max-clients listen --max-clients 0
}

@test "an unknown device is named with the real ones, and with its end" {
    ucxtool 2 bench --device nosuch0
    fails_with usage "'nosuch0'.*devices are: .*lo"
    ucxtool 2 bench --peer-device lo,nosuch0
    holds '.error.side == "peer"'
    ucxtool 2 info --device nosuch0
    fails_with usage nosuch0
    ucxtool 2 listen --bind 127.0.0.1 -p 0 --device nosuch0
    fails_with usage nosuch0
}

@test "an unknown transport is named with the real ones" {
    ucxtool 2 bench --tls smoke
    fails_with usage 'smoke.*tcp'
    ucxtool 2 info --tls smoke
    ucxtool 2 listen --bind 127.0.0.1 -p 0 --tls smoke
}

@test "a value that UCX refuses, or would crash on" {
    ucxtool 2 bench --ucx RNDV_SCHEME=maybe
    fails_with usage RNDV_SCHEME
    ucxtool 2 bench --ucx MM_SEG_SIZE=64K
    fails_with usage 'under 64K'
}

@test "a CPU that does not exist" {
    ucxtool 2 bench --peer-cpu 1023
    fails_with usage 'CPU 1023; the usable CPUs are'
    holds '.error.side == "peer"'
}

@test "buffers larger than the machine are refused before they are touched" {
    ucxtool 6 bench -s 64G -P 64
    fails_with system 'MiB is available'
}

@test "bytes that are not text do not spoil the report" {
    ucxtool 2 bench --device $'\xff\e[2J"'
    fails_with usage '[?][?].2J'
}

# bats test_tags=not:new-ucx
@test "no control code in an argument reaches stderr, whoever words the message" {
    local code line words
    for code in $'\e[31m' $'\xc2\x9b31m' $'\r\a'; do
        while read -r line; do
            read -ra words <<<"$line"
            run -2 "$UCXTOOL" "${words[@]//@/$code}"
            [[ $output == *'?'* && $output != *[$'\e\r\a']* && $output != *$'\x9b'* ]]
        done <<'END'
a@
--a@
--=@
sync a::@ to
sync --=@ from to
sync --a@ from to
sync --pairs a@ from to
bench --pe=@
put 127.0.0.1:1 name file @
END
    done
}

# bats test_tags=not:new-ucx
@test "every way to ask for help gives it, with examples first" {
    local command
    [[ $("$UCXTOOL" -h) == "$("$UCXTOOL" --help)" && $("$UCXTOOL" help) == "$("$UCXTOOL" --help)" ]]
    for command in $("$UCXTOOL" --help | awk '/^  [a-z]+  / { print $1 }' | grep .); do
        "$UCXTOOL" help "$command" >shown
        "$UCXTOOL" "$command" -h | cmp shown -
        (($(sed -n '/^Examples:/,/^$/p' shown | grep -c "ucxtool $command") >= 1))
    done
}

# bats test_tags=not:new-ucx
@test "the help fits on a screen, and --help-all adds the other options" {
    local words count=0
    while read -ra words; do
        "$UCXTOOL" "${words[@]}" --help >short
        "$UCXTOOL" "${words[@]}" --help-all >all
        (($(wc -l <short) <= 45 && $(wc -L <short) <= 80 && $(wc -L <all) <= 80))
        grep -q -- --help-all short
        [[ -z $(grep -oP '^ {2}(-., | {4})--[a-z0-9-]+' all | tr -s ' ' '\n' | grep . | sort | uniq -d) ]]
        [[ $(grep -vxFf all short) == 'The most common options:' ]]
        count=$((count + 1))
    done < <("$UCXTOOL" --help | awk '/^  [a-z]+  / { print $1 } END { print "stream --listen" }' | grep .)
    ((count == 18))
    run -0 "$UCXTOOL" bench --help
    [[ $output != *--peer-cpu* ]]
    run -0 "$UCXTOOL" bench --help-all
    [[ $output == *--peer-cpu* ]]
    run -0 "$UCXTOOL" bench --usage
    [[ $output == *'[-s|--sizes=LIST]'* ]]
    [[ $("$UCXTOOL" bench -V) == "$("$UCXTOOL" --version)" ]]
}

# bats test_tags=not:new-ucx
@test "a newer option takes no abbreviation from an older one" {
    [[ $("$UCXTOOL" bench --hel) == "$("$UCXTOOL" bench --help)" ]]
    refuses '--trace needs a file of its own' coll --tra -
    refuses '--try: ' tune --tr 'A B'
    refuses '--report takes a file' info --r -
    refuses '--transports: ' bench --tr ''
    refuses "option '--t' is ambiguous" bench --t 1
}

# bats test_tags=not:new-ucx
@test "a value that is missing or unwanted is named, wherever the option stands" {
    refuses "option '--sizes' requires an argument" bench -q 127.0.0.1 --sizes
    refuses "option requires an argument -- 's'" bench -qs
    refuses "option '--json' doesn't allow an argument" bench 127.0.0.1 --json=1
    refuses "invalid option -- 'Z'" bench -q -qZq 127.0.0.1
    refuses "'--json' is a second" bench -- 127.0.0.1 --json
}

@test "--transports and --tls are one option" {
    local option
    for option in --transports --tls; do
        ucxtool 0 bench "${QUICK[@]}" -s 8 "$option" TCP
        holds 'all(.results[]; .transports == ["tcp/lo"])'
    done
}

@test "-e logs in for every command that uses ssh, and coll and mesh need only --hosts" {
    local login=(-e "$ROOT/tests/tools/fake-ssh")
    export HOSTS_ROOT=$PWD UCXTOOL_SSH=false
    mkdir a b
    echo data >file
    ucxtool 0 info "${login[@]}" a
    ucxtool 0 bench "${login[@]}" a "${QUICK[@]}" -s 8
    ucxtool 0 send "${login[@]}" a file
    ucxtool 0 put "${login[@]}" a copy file
    ucxtool 0 get "${login[@]}" a copy -o back
    ucxtool 0 sync "${login[@]}" file b:
    cmp a/file back
    cmp b/file back
    ucxtool 0 coll "${login[@]}" --hosts a,b "${QUICK[@]}" -s 8 --op all_reduce
    ucxtool 0 mesh "${login[@]}" --hosts a,b "${QUICK[@]}" -t bw
    [[ $(sort logins | uniq -c | xargs) == '7 a 3 b' ]]
    ucxtool 3 tune -e 'echo used >tuned; false' a --budget 10s
    [[ -e tuned ]]
    refuses 'need --hosts' mesh "${login[@]}"
    refuses 'give the hosts as one list' mesh "${login[@]}" --hosts a b
    ucxtool 2 mesh "${login[@]}" --hosts 'node[1-4'
    fails_with usage 'is not a host, because its'
    refuses 'needs a HOST' bench "${login[@]}"
    refuses 'give the sizes to -s' coll -e 128M
    refuses "invalid option -- 'e'" stream -e sh 127.0.0.1
}

# bats test_tags=not:new-ucx
@test "every transfer takes --no-encrypt and --encrypt" {
    local command words
    for command in sync send recv stream 'stream --listen' am put get; do
        read -ra words <<<"$command"
        run -0 "$UCXTOOL" "${words[@]}" --encrypt --no-encrypt --help
        [[ $output == *--no-encrypt* ]]
    done
}

# bats test_tags=not:new-ucx
@test "what other tools have taught gets the command or the option that was meant" {
    local words
    while IFS='|' read -r line advice; do
        read -ra words <<<"$line"
        run -2 "$UCXTOOL" "${words[@]}"
        [[ $output == *"$advice"* ]]
    done <<'END'
bnech|did you mean 'bench'
-s|ucxtool listen
-c 127.0.0.1|ucxtool bench HOST
scp|ucxtool sync
send -r 127.0.0.1 dir|needs no option
send -a 127.0.0.1 dir|ucxtool sync -a
sync --rsync-path=x dir 127.0.0.1:dir|give --peer-program
bench 127.0.0.1 -t 10|--duration 10
bench -t tag_bw|-m tag -t bw
bench -m cuda|--mem cuda
bench 127.0.0.1 5201|HOST:PORT
bench --durtion 1|did you mean --duration
bench -json|did you mean --json
bench -Z|ucxtool-equivalents(7)
bench -s|ucxtool listen
get 127.0.0.1:file .|ucxtool sync
stream -z 127.0.0.1|cat --probe
iperf3|ucxtool bench HOST
help equivalents|ucxtool-equivalents(7)
bench -w 4M|ucxtool-equivalents(7)
send 127.0.0.1:1 file -P 2222|HOST:PORT
get 127.0.0.1:1 file copy|destination to -o
sync -P 2222 from to|-e 'ssh -p 2222'
send /a/file 127.0.0.1:/dir|ucxtool sync
-avz from to|ucxtool sync
-zv 127.0.0.1 1|ucxtool-equivalents(7)
sync from scp://127.0.0.1/to|write HOST:PATH
bench -m cuda,host|--peer-mem
listen 5201|-p 5201
END
}

@test "a long --time says how long the run will take, and get -o takes a directory" {
    background "$UCXTOOL" bench --time 10 >/dev/null 2>stderr
    eventually grep -q 'about 15 minutes; for a run of a set length, give --duration' stderr
    end_process "$PID"
    mkdir -p served/deep out
    echo data >served/deep/file
    start_listener --dir served
    ucxtool 0 get "$HOST" deep/file -o out
    cmp served/deep/file out/file
    ucxtool 6 send "$HOST" node2:/tmp/
    fails_with system "ucxtool sync"
    ucxtool 6 send out "$HOST"
    fails_with system "ucxtool sync"
    ucxtool 6 send out 127.0.0.1
    fails_with system "takes HOST first"
    ucxtool 6 send "$HOST" 13370
    fails_with system "ucxtool-equivalents"
}

# bats test_tags=not:new-ucx
@test "a file that one option writes may be named by no other" {
    (umask 077 && echo 127.0.0.1 >kept)
    ln -s kept alias
    refuses '--report and --key-file name the same file' bench --key-file kept --report alias
    refuses '--metrics and --exclude-from name the same file' sync a b --exclude-from kept --metrics kept
    refuses '--report and --hosts name the same file' mesh -e false --hosts @kept --report kept
    refuses '--output and --key-file name the same file' get 127.0.0.1:1 a -o kept --key-file kept
    refuses '--trace and --report name the same file' coll --ranks 2 --trace new --report ./new
    refuses '--write and --metrics name the same file' tune --write new --metrics new
    [[ $(<kept) == 127.0.0.1 ]]
}
