# bats file_tags=not:new-ucx,not:sanitized
load helpers

@test "the key is made once, privately, when 64 processes race" {
    local pids=() index
    unset UCXTOOL_KEY
    for index in {1..64}; do
        background "$UCXTOOL" key >"key.$index"
        pids+=("$PID")
    done
    wait "${pids[@]}"
    [[ $(cat key.* | wc -l) == 64 && $(sort -u key.*) == "$(<"$HOME/.config/ucxtool/key")" ]]
    [[ $(<key.1) =~ ^[0-9a-f]{64}$ ]]
    [[ $(find "$HOME/.config/ucxtool" -type f -printf '%f %m') == 'key 600' ]]
}

@test "a shared home needs no set-up, and another home is told how to share the key" {
    unset UCXTOOL_KEY
    start_listener
    ucxtool 0 info "$HOST"
    XDG_CONFIG_HOME=$PWD/elsewhere ucxtool 4 info "$HOST"
    fails_with refused "wrong key.*ucxtool key"
    holds '.hosts | length == 1'
    "$UCXTOOL" key >elsewhere/ucxtool/key
    XDG_CONFIG_HOME=$PWD/elsewhere ucxtool 0 info "$HOST"
}

@test "a stored key is kept as it is" {
    unset UCXTOOL_KEY
    install -D -m 600 "$ROOT/tests/samples/key-format1" "$HOME/.config/ucxtool/key"
    "$UCXTOOL" key | cmp - "$ROOT/tests/samples/key-format1"
    cmp "$HOME/.config/ucxtool/key" "$ROOT/tests/samples/key-format1"
}

@test "--key-file comes before the environment, and opens as editors save it" {
    install -m 600 "$ROOT/tests/samples/key-format1" sample
    start_listener --key-file sample
    ucxtool 4 info "$HOST"
    UCXTOOL_KEY=$(<sample) ucxtool 0 info "$HOST"
    printf '\xef\xbb\xbf%s \r\n\r\n' "$(<sample)" >edited
    chmod 600 edited
    ucxtool 0 info "$HOST" --key-file edited
}

@test "a key file that others can read or change is refused" {
    local mode
    unset UCXTOOL_KEY
    "$UCXTOOL" key >shared
    for mode in 644:read 640:read 604:read 620:change 602:change; do
        chmod "${mode%:*}" shared
        ucxtool 2 listen --bind 127.0.0.1 -p 0 --key-file shared
        fails_with usage "can ${mode#*:} the key file; run: chmod 600 shared"
    done
    chmod 644 "$HOME/.config/ucxtool/key"
    run -2 "$UCXTOOL" key
    [[ $output == *'chmod 600'* && $output != *"$(<shared)"* ]]
}

@test "a key file that is missing or holds no key is named" {
    ucxtool 6 info 127.0.0.1 --key-file missing
    fails_with system 'missing: No such file'
    ucxtool 2 listen --bind 127.0.0.1 -p 0 --key-file /dev/null
    fails_with usage 'holds no key'
    UCXTOOL_KEY='' HOME=/dev/null ucxtool 6 info 127.0.0.1
    fails_with system UCXTOOL_KEY
}

@test "--no-auth must be given on both ends" {
    start_listener
    ucxtool 4 info "$HOST" --no-auth
    fails_with refused no-auth
    eventually grep -q 'refused .*only one end was given --no-auth' listener.err
    start_listener --no-auth
    ucxtool 4 info "$HOST"
    fails_with refused no-auth
    eventually grep -q 'refused .*only one end was given --no-auth' listener.err
    UCXTOOL_KEY=other ucxtool 0 info "$HOST" --no-auth
}

@test "a request without a proof is refused before a process starts" {
    start_listener
    run -0 "$PYTHON" "$ROOT/tests/tools/peer.py" no-proof "$PORT"
    [[ $output == *unexpected* ]]
    [[ ! -s $LOG ]]
}

@test "a listener that cannot prove the key is told nothing" {
    background "$PYTHON" "$ROOT/tests/tools/peer.py" impostor 0 >said
    eventually test -s said
    ucxtool 4 info "127.0.0.1:$(<said)"
    fails_with refused 'wrong key'
    wait "$PID"
    [[ $(tail -n 1 said) == False ]]
}
