/* The modes and times of files and directories, and what a directory passes on to new files. */
#ifndef SRC_FS_ATTRIBUTES_H
#define SRC_FS_ATTRIBUTES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define MODE_UNCHANGED ((mode_t)-1)

/* Returns -1 with errno. It is not an error if the file or file system has no modes or times. */
int attributes_set(int fd, mode_t mode, struct timespec modified);

/* The same for a descriptor that was opened with O_PATH. */
int attributes_set_by_path(int fd, mode_t mode, struct timespec modified);

/*
 * Adding or removing a hidden name in a user's directory must leave no trace. The first call notes
 * the directory's mode and time, and lets its owner write there. The second puts both back.
 */
struct stat attributes_unprotect(int directory);
void attributes_restore(int directory, const struct stat *before);

/* Whether the immutable or the append-only flag forbids renaming it, or anything in it. */
bool attributes_forbid_renames(const struct statx *status);

/* Whether this process may add and remove names in the directory. If not, errno says why. */
bool attributes_allow_writing(int directory);

/* Whether it is on ext4, XFS, Btrfs, tmpfs or overlayfs. */
bool attributes_is_local(int fd);

/*
 * Two directories that have the same result are on one mount and give new files the same group,
 * ACL, label and project. A file can then be made in one and renamed into the other.
 */
uint64_t attributes_inherited(int directory);

#endif
