# The build, the set-up scripts and the bundle.
load helpers

# bats test_tags=not:sanitized,not:new-ucx
@test "make honours CC and CFLAGS, and names a UCX_PREFIX that has no UCX" {
    run -0 make -C "$ROOT" -n "BUILD=$PWD/build" CC=othercc CFLAGS=-Oother
    [[ $output == *'othercc '*'-Oother'*'cmd/main.c'* ]]
    run -2 make -C "$ROOT" "BUILD=$PWD/build" "UCX_PREFIX=$PWD"
    [[ $output == *'has no lib/libucp.so'* ]]
}

@test "a listener goes on serving after its program file is replaced" {
    cp "$UCXTOOL" installed
    UCXTOOL=./installed start_listener
    rm installed
    ucxtool 0 bench "$HOST" "${QUICK[@]}" -s 8
}

# A PATH on which only UCX seems to be missing, with a package manager that logs and fails.
without_ucx() { # MANAGER
    mkdir bin
    ln -s "$(command -v bash)" "$(command -v dirname)" "$(command -v env)" bin/
    printf '#!/bin/sh\n' | tee bin/cc >bin/make
    printf '#!/bin/sh\n[ "$2" != ucx ]\n' >bin/pkg-config
    printf '#!/bin/sh\nexec "$@"\n' >bin/sudo
    printf '#!/bin/sh\necho "$*" >>calls; exit 1\n' >"bin/$1"
    chmod +x bin/cc bin/make bin/pkg-config bin/sudo "bin/$1"
    run -1 env -u CC -u UCX_PREFIX "PATH=$PWD/bin" "$ROOT/scripts/install-packages" build
    rm -r bin
}

# bats test_tags=not:sanitized,not:new-ucx
@test "set-up asks apt or dnf for what is missing, and names it when it cannot install" {
    without_ucx apt-get
    [[ $(tail -n 1 calls) == 'install -y '*' libucx-dev' && $output == *'cannot install'*libucx-dev* ]]
    without_ucx dnf
    [[ $(tail -n 1 calls) == 'install -y ucx-devel ucx-cma ucx-ib' && $output == *ucx-devel* ]]
    without_ucx pacman
    [[ $output == *libucx-dev*ucx-devel* ]]
}

# holds_to_header NAME DIRECTORY HEADER [FLAG...]
holds_to_header() {
    [[ -e $2/$3 ]] || skip "$3 is not in $2; set ${1^^}_INCLUDE"
    "${CC:-cc}" -std=gnu11 -fsyntax-only -Werror -DREAL_HEADER -I "$ROOT" -isystem "$2" "${@:4}" \
        "$ROOT/tests/headers/$1.c"
}

# bats test_tags=not:sanitized,not:new-ucx
@test "our declarations of CUDA are those of cuda.h" {
    holds_to_header cuda "${CUDA_INCLUDE:-/usr/local/cuda/include}" cuda.h
}

# bats test_tags=not:sanitized,not:new-ucx
@test "our declarations of HIP are those of its header" {
    holds_to_header hip "${HIP_INCLUDE:-/usr/include}" hip/hip_runtime_api.h -D__HIP_PLATFORM_AMD__
}

# bats test_tags=not:sanitized,not:new-ucx
@test "our declarations of NCCL are those of nccl.h" {
    # Of the toolkit, its header needs only two types.
    mkdir stand-ins
    touch stand-ins/cuda_{fp16,bf16,fp8}.h
    echo 'typedef struct CUstream_st *cudaStream_t; typedef struct CUevent_st *cudaEvent_t;' >stand-ins/cuda_runtime.h
    holds_to_header nccl "${NCCL_INCLUDE:-/usr/include}" nccl.h -isystem stand-ins
}

# bats test_tags=slow,not:sanitized
@test "the bundle runs from anywhere on its own libraries, and has its own checks" {
    local bundle="$PWD/a place/ucxtool-bundle" runner prefix
    ! is_sanitized || skip "the sanitizers add nothing to this"
    prefix=$(grep -oP -- '-isystem\K\S+(?=/include )' "$BUILD/settings" | grep -vx /usr || true)
    # -o keeps the objects as they were built, whatever flags that took.
    mkdir build
    cp -a "$BUILD"/{cmd,lib,src,tests,settings} build/
    make -s -j 2 -C "$ROOT" -o FORCE -o "$PWD/build/settings" bundle-checks "BUILD=$PWD/build" "UCX_PREFIX=$prefix"
    mkdir 'a place'
    tar xzf build/ucxtool-bundle.tar.gz -C 'a place'
    rm -r build
    UCXTOOL=$bundle/bin/ucxtool start_bench "${ENDLESS[@]}"
    rm "$REPORT"
    runner=$(runners_of "$CLIENT")
    grep -oE '/.*/lib(uc[mpst]|cjson|xxhash|crypto).*' "/proc/$runner/maps" | sort -u >libraries
    kill -KILL "$CLIENT"
    grep -q libuct_cma libraries
    run ! grep -vF "$bundle/lib/" libraries

    [[ ! -d $bundle/lib/ucc ]] || UCXTOOL=$bundle/bin/ucxtool ucxtool 0 coll --ranks 2 --engine ucc -n 1 -r 1 -s 8

    # The doubles stand in for a GPU.
    mv "$bundle" moved
    run -0 env -i PATH=/usr/bin:/bin "LD_LIBRARY_PATH=$BUILD/tests/doubles" BATS_FILTER=region \
        moved/scripts/check-gpu tests
    [[ $output == *'ok 1 '*'1 passed, 0 failed, 0 skipped' ]]
}
