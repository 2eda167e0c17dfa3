/* What a file system keeps of a file, what it allows, and what its calls can be trusted with. */
#ifndef SRC_FS_FILE_SYSTEM_H
#define SRC_FS_FILE_SYSTEM_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "src/fs/lease.h"

/* POSIX access ACLs. They are not sent, but they decide who may read a source or its copy. */

/*
 * Returns the widest part of `mode` that, without the file's ACL, gives nobody a right that the ACL
 * withholds. If the ACL cannot be read, only the owner's rights are left. It follows a symlink.
 */
mode_t acl_flatten(const char *path, mode_t mode);

/* Whether the file has an ACL, or may have one that cannot be read. It follows no symlink. */
bool acl_may_exist(int parent, const char *name);

/* Gives `to` the ACL of `from`, or its lack of one. Returns -1 with errno. */
int acl_copy(int from, int to);

/* Reads and sets the owner, mode and time of a file, and says what a directory allows. */

struct attributes {
    mode_t mode; /* without the type */
    uid_t uid;
    gid_t gid;
    struct timespec modified;
};

struct attributes attributes_of(const struct stat *status);

/* These take a descriptor that may have been opened with O_PATH, and return -1 with errno. */
int attributes_set_owner(int fd, uid_t uid, gid_t gid);
int attributes_set_mode(int fd, mode_t mode);
int attributes_set_time(int fd, const struct stat *status, struct timespec modified);

/* Whether the file has this time, in as many digits as its file system keeps. */
bool attributes_have_time(const struct stat *status, struct timespec wanted);

/*
 * Adding or removing a hidden name in a user's directory must leave no trace. The first call notes
 * the directory's mode and time, and lets its owner write there. The second puts both back. Only
 * the owner can do either, and the call that adds or removes the name reports any lack of rights.
 */
struct stat attributes_unprotect(int directory);
void attributes_restore(int directory, const struct stat *before);

/* What keeps this process from renaming or removing an entry of a writable directory. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_MOUNT,     /* it is a mount point */
    OBSTACLE_IMMUTABLE, /* or append-only */
    OBSTACLE_STICKY,    /* it is another user's, in a sticky directory */
};

enum obstacle attributes_find_obstacle(int parent, const char *name);

/* Whether this process may add and remove names in the directory. If not, errno says why. */
bool attributes_allow_writing(int directory);

/*
 * Two directories that have the same result are on one mount and give new files the same group,
 * ACL, label and project. A file can then be made in one and renamed into the other.
 */
uint64_t attributes_inherited(int directory);

/* A zeroed struct stands for an ordinary file system, with this host's clock. */
struct file_system {
    dev_t device;
    bool lacks_modes; /* and owners */
    bool lacks_times;
    int64_t clock_lead_ns; /* by how much a file server's clock is ahead of this host's */
};

/* Tries each ability on a partial directory, in which this process holds `token`. */
struct file_system file_system_probe(int partial, const struct lease_token *token);

/* The same for any directory, in which it makes one for a moment. */
struct file_system file_system_probe_in(int directory);

/* `name` is that of an entry in the directory, and has small letters. */
bool file_system_ignores_case(int directory, struct lease_token name);

/* Hashes that stand for one file. */
struct file_identity {
    uint64_t on_machine; /* for every process of this machine, and for no other machine */
    uint64_t on_server;  /* for every client of a file server, until the file changes */
};

/* `name` tells the hard links of a file apart, and does not count for a directory. */
struct file_identity file_system_identify(const struct stat *status, const char *name);

/* Whether it is on ext4, XFS, Btrfs, tmpfs or overlayfs. */
bool file_system_is_local(int fd);

/*
 * Whether it is on tmpfs or overlayfs. There sync_file_range(2) does not make the next write
 * through a mapping change the file's times.
 */
bool file_system_hides_writes(int fd);

/* Lets `to` use the disk blocks that `from` has at the same offset, as XFS and Btrfs can. */
bool file_system_share_range(int from, int to, uint64_t offset, uint64_t length);

/* Whether it is known to have less than `bytes` free for this user. */
bool file_system_lacks_room(int fd, uint64_t bytes);

/* Whether syncfs(2) takes the file all the way to a disk, and reports a failure to do so. */
bool file_system_syncs_whole(int fd);

/* Whether this errno means that an entry has been removed, or replaced by one of another kind. */
static inline bool file_system_says_gone(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP || cause == ESTALE;
}

#endif
