/* What a file system can keep, and what its calls can be trusted with. */
#ifndef SRC_FS_FILE_SYSTEM_H
#define SRC_FS_FILE_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/fs/lease.h"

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

/* Whether it is on ext4, XFS, Btrfs, tmpfs or overlayfs. */
bool file_system_is_local(int fd);

/*
 * Whether it is on tmpfs or overlayfs. There sync_file_range(2) does not make the next write
 * through a mapping change the file's times.
 */
bool file_system_hides_writes(int fd);

/* Whether syncfs(2) takes the file all the way to a disk, and reports a failure to do so. */
bool file_system_syncs_whole(int fd);

#endif
