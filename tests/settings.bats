# Settings that UCX would ignore, from an option, the environment or a ucx.conf.
load helpers

TINY=(bench "${QUICK[@]}" -t lat -s 8)

@test "an option that UCX would ignore is refused, and an inherited name is not" {
    ucxtool 2 "${TINY[@]}" --ucx RNDV_TRESH=inf
    fails_with usage 'has no setting UCX_RNDV_TRESH'
    ucxtool 2 mesh --ranks 2 --ucx RNDV=inf
    fails_with usage 'has no setting UCX_RNDV;'
    ucxtool 2 info --ucx LOG_LEVEL=loud
    fails_with usage "does not accept 'loud' for UCX_LOG_LEVEL"
    ucxtool 2 "${TINY[@]}" --tls ^smm
    fails_with usage "no transport 'smm'"
    ucxtool 0 "${TINY[@]}" --ucx MM_SEG_SIZE=9K --tls rc,shm
    holds '[.checks[] | select(.kind == "setting") | [.name, .verdict]] == [["UCX_MM_SEG_SIZE", "pass"], ["UCX_TLS", "pass"]]'
}

@test "a site's settings for another release stop nothing, and are not reported as in force" {
    printf '%s\n' UCX_OF_A_LATER_RELEASE=y 'a remark' '[some]' 'CPU model=none such' >ucx.conf
    UCX_OF_AN_EARLIER_ONE=y UCX_RC_FENCE=sturdy UCX_MAX_RNDV_RAILS=1 ucxtool 0 "${TINY[@]}"
    holds 'all(.hosts[].ucx_config; .UCX_MAX_RNDV_RAILS == "1" and (keys | any(test("_OF_|FENCE")) | not))'
    warns 'ucx.conf: UCX .* has no setting UCX_OF_A_LATER_RELEASE'
    warns 'ucx.conf, line 2: UCX ignores'
}

@test "a line of a ucx.conf that UCX would misread stops a measurement, with its place and its cause" {
    local line cause
    while IFS='|' read -r line cause; do
        printf 'UCX_MAX_RNDV_RAILS=1\n%b\n' "$line" >ucx.conf
        ucxtool 2 "${TINY[@]}"
        fails_with usage "/ucx.conf, line 2: .*$cause"
    done <<END
ucx_tls=tcp|capitals
TLS=tcp|begins with UCX_
export UCX_TLS=tcp|no shell script
UCX_TLS tcp|not NAME=VALUE
  UCX_TLS=tcp|indented
UCX_TLS="tcp"|quotes
UCX_TLS=tcp # only|comment
# old Mac\\rUCX_TLS=tcp|CR alone
U\\0C\\0X\\0|UTF-16
UCX_TLS=tcp$(printf ',tcp%.0s' {1..60})|too long
END
    ucxtool 0 info
    warns 'line 2: the line is too long'
}

@test "an error about a value names the ucx.conf that it came from" {
    local setting
    for setting in UCX_TLS= UCX_TLS=smoke UCX_RNDV_SCHEME=maybe UCX_TCP_KEEPIDLE=long; do
        echo "$setting" >ucx.conf
        ucxtool 2 "${TINY[@]}"
        fails_with usage "${setting%=*} is set in /.*/ucx.conf"
    done
    rm ucx.conf
    UCX_TLS='' ucxtool 2 "${TINY[@]}"
}
