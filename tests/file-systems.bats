# Mounts, and file systems that ignore case, keep no modes or must be synced in another way.
# bats file_tags=not:new-ucx
load sync

# Mounts an empty exFAT on "disk". A FUSE server that is killed in a mount namespace of its own waits
# for ever for its own unmount, so this uses none.
mount_exfat() {
    command -v mount.exfat-fuse >/dev/null || skip "needs exfat-fuse and exfatprogs"
    needs_namespaces
    [[ -c /dev/fuse && -c /dev/loop-control ]] || skip_even_in_ci "needs FUSE and loop devices"
    mkdir disk
    truncate -s 16M image
    mkfs.exfat image >/dev/null
    local loop
    loop=$(losetup -f --show image)
    background mount.exfat-fuse -d "$loop" disk >/dev/null 2>&1
    eventually mountpoint -q disk
    MOUNTS+=("$PWD/disk")
    # The device is freed as soon as the mount has gone.
    losetup -d "$loop"
}

@test "where case is ignored, --delete keeps what was renamed by case, under its new name" {
    mount_exfat
    mkdir -p src/Album
    echo data | tee src/{one.JPG,two.JPG,extra.JPG,Album/three} >/dev/null
    ucxtool 0 sync src/ disk/copy
    mv src/one.JPG src/one.jpg
    mv src/Album src/album
    rm src/extra.JPG
    ucxtool 0 sync --delete src/ disk/copy
    diff -r src disk/copy
    [[ $(LC_ALL=C ls -A disk/copy) == $'album\none.jpg\ntwo.JPG' ]]
}

@test "where case is ignored, two names that would be one file are refused" {
    local pair
    mount_exfat
    mkdir src
    for pair in 'readme README' 'été ÉTÉ'; do
        echo one >"src/${pair% *}"
        ucxtool 0 sync src/ disk/copy
        echo two >"src/${pair#* }"
        ucxtool 4 sync src/ disk/copy
        fails_with refused 'differs only in case'
        cmp "src/${pair% *}" "disk/copy/${pair% *}"
        rm "src/${pair#* }"
    done
}

@test "a file system without modes gives one warning, and keeps the times" {
    make_hosts one
    mount_exfat
    mkdir -p src/sub
    echo data | tee src/{a,sub/b} >/dev/null
    touch -d '2021-03-04 05:06:08' src/{a,sub/b,sub}
    ucxtool 0 sync src/ disk/copy
    holds '[.warnings[] | select(test("keeps no modes"))] | length == 1'
    [[ $(stat -c %Y disk/copy/sub/b) == "$(stat -c %Y src/sub/b)" ]]
    ucxtool 0 sync -v "one:$PWD/src/" disk/copy
    warns 'keeps no modes'
    holds '.results[0] | .changes == [] and .skipped_files == 2'
}

@test "both hold for such a file system below the destination" {
    mount_exfat
    mkdir -p src/disk/sub
    echo one >src/disk/sub/name
    ucxtool 0 sync src/disk .
    warns 'keeps no modes'
    echo other >src/disk/sub/NAME
    ucxtool 4 sync src/disk .
    [[ $(<disk/sub/name) == one ]]
}

@test "a mode or a time that the file system does not keep fails the transfer" {
    mkdir src
    touch src/{a,b}
    chmod 640 src/b
    with_fault ignored-chmod
    ucxtool 6 sync src/ copy
    fails_with system 'cannot set the mode of .*copy/b'
    [[ ! -e copy ]]
    cp -r src copy
    chmod 666 copy/{a,b}
    describe_files copy >before
    ucxtool 6 sync -c src/ copy
    describe_files copy | diff before -
}

@test "--delete refuses a mount or an immutable file anywhere below what it deletes" {
    local fault
    own_mounts
    mkdir -p src copy shared
    touch src/file shared/precious
    in_mounts sh -c 'mount -t tmpfs none copy && mkdir -p copy/gone/mount && mount --bind shared copy/gone/mount'
    for fault in none old-kernel; do
        CLIENT_IN=("${INSIDE[@]}")
        with_fault "$fault"
        ucxtool 4 sync --delete src/ copy
        fails_with refused 'gone/mount is a mount point'
    done
    in_mounts sh -c 'umount copy/gone/mount && touch copy/gone/mount/file'
    in_mounts chattr +i copy/gone/mount/file || skip "the kernel's tmpfs has no immutable flag"
    ucxtool 4 sync --delete src/ copy
    fails_with refused 'gone/mount/file is immutable'
    [[ -e shared/precious && $(in_mounts ls -A copy) == gone ]]
}

@test "--delete does not empty a mount whose source is empty" {
    own_mounts
    mkdir -p {src,copy}/data shared
    touch src/file shared/precious
    in_mounts mount --bind shared copy/data
    ucxtool 4 sync --delete src/ copy
    fails_with refused 'copy/data.*--allow-empty-source'
    [[ -e shared/precious ]]
}

@test "what cannot be removed is named by every run, and no clean-up enters a mount" {
    own_mounts
    mkdir -p src copy/gone/mount shared
    touch src/file copy/gone/stuck shared/precious
    with_fault bad-unlink
    ucxtool 6 sync --delete src/ copy
    fails_with system 'cannot remove .*stuck: Input/output error; every file had arrived'
    ucxtool 6 sync src/ copy
    fails_with system 'cannot remove .*stuck'
    in_mounts mount --bind shared "$(dirname "$(find copy -name stuck)")"
    CLIENT_IN=("${INSIDE[@]}")
    ucxtool 6 sync src/ copy
    fails_with system 'which is a mount point'
    [[ -e shared/precious ]]
    CLIENT_IN=()
    in_mounts umount "$(in_mounts dirname "$(in_mounts find copy -name precious)")"
    ucxtool 0 sync src/ copy
    has_no_partial
}

@test "a new destination's parent is synced, and each file where syncfs cannot be trusted" {
    local fault
    mkdir src parent
    touch src/{1..100}
    for fault in lustre old-kernel; do
        rm -rf fsyncs parent/copy
        CLIENT_IN=()
        with_fault "trace-fsync,$fault"
        ucxtool 0 sync src/ parent/copy
        grep -qxF "$(realpath parent)" fsyncs
        grep -qxF "$(realpath parent/copy)" fsyncs
        [[ $(grep -c '/[0-9]*$' fsyncs) == 100 ]]
    done
}
