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

# Unpacks the tarball of `make bundle-checks` as $BUNDLE, and sets $PREFIX to its UCX_PREFIX.
make_bundle() {
    ! is_sanitized || skip "the sanitizers add nothing to this"
    BUNDLE="$PWD/a place/ucxtool-bundle"
    PREFIX=$(grep -oP -- '-isystem\K\S+(?=/include )' "$BUILD/settings" | grep -vx /usr || true)
    # -o keeps the objects as they were built, whatever flags that took.
    mkdir build 'a place'
    cp -a "$BUILD"/{cmd,lib,src,tests,settings} build/
    make -s -j 2 -C "$ROOT" -o FORCE -o "$PWD/build/settings" bundle-checks "BUILD=$PWD/build" "UCX_PREFIX=$PREFIX"
    tar xzf build/ucxtool-bundle.tar.gz -C 'a place'
    rm -r build
}

# bats test_tags=slow,not:sanitized
@test "the bundle runs from anywhere on its own libraries, and has each of them once" {
    local runner
    make_bundle
    UCXTOOL=$BUNDLE/bin/ucxtool start_bench "${ENDLESS[@]}"
    rm "$REPORT"
    runner=$(runners_of "$CLIENT")
    grep -oE '/.*/lib(uc[mpst]|cjson|xxhash|crypto|gcrypt|gpg-error).*' "/proc/$runner/maps" | sort -u >libraries
    kill -KILL "$CLIENT"
    grep -q libuct_cma libraries
    grep -q libgcrypt libraries
    run ! grep -vF "$BUNDLE/lib/" libraries

    find "$BUNDLE/lib" -type f -exec readelf -d {} + | grep SONAME | sort >names
    [[ -s names && -z $(uniq -d names) && -z $(find "$BUNDLE" -xtype l) ]]
    [[ ! -e $BUNDLE/lib/libibverbs.so.1 ]] ||
        run -1 grep -aF -e "$PREFIX/etc/libibverbs.d" -e "$PREFIX/lib/libibverbs/" "$BUNDLE/lib/libibverbs.so.1"

    [[ ! -d $BUNDLE/lib/ucc ]] || UCXTOOL=$BUNDLE/bin/ucxtool ucxtool 0 coll --ranks 2 --engine ucc -n 1 -r 1 -s 8
}

# checks_gpu STATUS [SETTING...] -- PART...: runs the bundle's script with base tools alone, and the
# doubles that are in "driver".
checks_gpu() {
    local words=("${@:2}")
    run env -i UCX_NET_DEVICES=lo "PATH=$PWD/base" "LD_LIBRARY_PATH=$PWD/driver" "${words[@]/#--/$PWD/bundle/scripts/check-gpu}"
    echo "$output"
    ((status == $1))
}

# bats test_tags=slow,not:sanitized
@test "check-gpu needs only the bundle, finds pip's NCCL, and fails on a skip that it did not expect" {
    local tool
    make_bundle
    mv "$BUNDLE" bundle
    mkdir -p base driver pip/nvidia/nccl/lib
    for tool in awk basename bash cat cmp cut date dirname env find grep head install ln mkdir mktemp mv nl readlink \
        rm sed sh sleep sort stat tail tee timeout touch tr true uniq unshare wc xargs; do
        ln -s "$(type -P "$tool")" base/
    done
    ln -s "$("$PYTHON" -c 'import sys; print(sys.executable)')" python3
    cp -P "$BUILD"/tests/doubles/lib{cuda,nvidia-ml}.so.1 driver/
    cp "$BUILD/tests/doubles/libnccl.so.2" pip/nvidia/nccl/lib/

    checks_gpu 2 -- regions nonsense
    [[ $output == *"'nonsense' is not a part"* ]]
    # No test is left out of the parts.
    run -1 grep -P '^@test (?!"real GPU(, (direct|staged|transfers|regions|nccl))?:)' bundle/tests/gpu-real.bats
    # An empty file hides an NCCL that this machine may have.
    touch driver/libnccl.so.2
    checks_gpu 1 -- nccl
    [[ $output == *'needs NCCL'*'0 passed, 1 failed, 0 skipped'*'these parts failed: nccl' ]]
    rm driver/libnccl.so.2
    mv python3 base/
    checks_gpu 0 "PYTHONPATH=$PWD/pip" -- nccl regions
    [[ $output == *'1 passed, 0 failed, 0 skipped'*'1 passed, 0 failed, 0 skipped'* ]]

    # ucx_perftest cannot run on the doubles, so host memory stands in.
    needs_namespaces
    [[ -e bundle/tools/bin/ucx_perftest ]] || skip "needs ucx_perftest"
    checks_gpu 0 GPU_MEM=host PAIRS=1 RUN_MS=2 -- bench-get
    [[ $output == *'get '*' 1048576 '*GB/s*'get '*' 268435456 '*GB/s* ]]
}
