/*
 * Tells whether a file changed while it was being read. Its size and times show most changes. But a
 * write through a mapping need not move them, so a file that may have such a writer is read twice.
 */
#ifndef SRC_TRANSFER_CHANGE_WATCH_H
#define SRC_TRANSFER_CHANGE_WATCH_H

#include <sys/stat.h>

#include "src/fs/checksum.h"

/* All that stat(2) says about the contents of a file. */
struct file_version {
    uint64_t size;
    struct timespec modified;
    int64_t changed_ns;
    nlink_t links;
};

struct file_version file_version_of(const struct stat *status);

/* It starts zeroed, and may serve one file after another. */
struct change_watch {
    int fd;
    struct file_version version;
    uint64_t begin, length; /* of what has been read */
    bool reads_twice;
    struct checksum checksum;
    int event_id; /* of its inotify watch, if it is above 0 */
};

/* Whether the open file may change while its times stay the same. */
bool change_watch_reads_twice(int fd);

/* Then read the file in order from `offset` on, and give each piece to change_watch_add(). */
int change_watch_begin(struct change_watch *watch, int fd, struct file_version version,
                       uint64_t offset, struct error *err);
void change_watch_add(struct change_watch *watch, const void *data, size_t length);

/* Whether the file still has its version, and all that was read is from one moment. */
bool change_watch_is_unchanged(struct change_watch *watch);

void change_watch_close(struct change_watch *watch);

int change_watch_fail(const char *label, struct error *err);

/* Adds a range to `checksum`. Returns -1 with errno, which is 0 if the file ends early. */
int change_watch_hash_range(struct checksum *checksum, int fd, uint64_t offset, uint64_t length);

#endif
