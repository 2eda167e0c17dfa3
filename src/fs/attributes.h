/* Reads and sets the owner, mode and time of a file, and says what a directory allows. */
#ifndef SRC_FS_ATTRIBUTES_H
#define SRC_FS_ATTRIBUTES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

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

#endif
