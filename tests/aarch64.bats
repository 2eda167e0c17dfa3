# A build for aarch64, under qemu-user. scripts/check-aarch64 makes it, and runs this file.
load transfer

# Sets $ARM to a command that starts the build.
needs_aarch64() {
    [[ -n ${AARCH64_UCXTOOL:-} ]] || skip_even_in_ci "scripts/check-aarch64 runs this"
    ARM=$PWD/arm
    printf '#!/bin/sh\nexec qemu-aarch64 "$AARCH64_UCXTOOL" "$@"\n' >"$ARM"
    chmod +x "$ARM"
}

@test "aarch64: every mode is measured, over shared memory and TCP" {
    local tls
    needs_aarch64
    for tls in posix tcp; do
        UCXTOOL=$ARM ucxtool 0 bench "${QUICK[@]}" -m all -t lat,bw -s 8,70001 --tls "$tls" --timeout 1m
        holds '(.results | length == (5 * 2 + 1) * 2) and all(.results[]; .bandwidth_bytes_per_s > 0)'
    done
}

# The checksum and the cipher have code of their own for each kind of CPU.
@test "aarch64: a file goes to this machine's build and back, with the same checksum" {
    local ends options=(--tls tcp --timeout 1m)
    needs_aarch64
    seq 2000000 >file
    for ends in "$ARM:$OTHER_UCXTOOL" "$OTHER_UCXTOOL:$ARM"; do
        UCXTOOL=${ends#*:} serve_dir
        UCXTOOL=${ends%:*} moves 0 tag file "${options[@]}"
        cmp file copy
        holds '.results[0].checksum == $sum' --arg sum "$(digest_of file)"
        UCXTOOL=${ends%:*} moves 0 tag file "${options[@]}" --encrypt
        cmp file copy
    done
}
