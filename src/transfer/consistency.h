/* Keeps a reader from taking data of two moments for a whole file. */
#ifndef SRC_TRANSFER_CONSISTENCY_H
#define SRC_TRANSFER_CONSISTENCY_H

#include <sys/stat.h>

#include "src/fs/checksum.h"
#include "src/fs/file_list.h"

/* All that stat(2) says about the contents of a file. */
struct file_version {
    uint64_t size;
    struct timespec modified;
    int64_t changed_ns;
    nlink_t links;
};

struct file_version file_version_of(const struct stat *status);

/* Why a file could not be read as it was listed. */
enum miss {
    MISS_NONE,
    MISS_VANISHED,
    MISS_CHANGED,
    MISS_REWRITTEN, /* it had a seal, and has done more than grow */
};

/*
 * Tells whether a file changed while it was being read. Its size and times show most changes. But a
 * write through a mapping need not move them, so a file that may have such a writer is read twice.
 * It starts zeroed, and may serve one file after another.
 */
struct change_watch {
    int fd;
    struct file_version version;
    uint64_t begin, length; /* of what has been read */
    bool reads_twice;
    struct checksum checksum;
    int event_id; /* of its inotify watch, if it is above 0 */
    int events;   /* the inotify descriptor of the thread that began it, which need not end it */
    bool is_sealed;
    uint64_t opened_size;
    enum miss miss; /* after a failure of a source_file function */
};

/* Whether the open file may change while its times stay the same. */
bool change_watch_reads_twice(int fd);

/* Then read the file in order from `offset` on, and give each piece to change_watch_add(). */
void change_watch_begin(struct change_watch *watch, int fd, struct file_version version,
                        uint64_t offset);
void change_watch_add(struct change_watch *watch, const void *data, size_t length);

/* Whether the file still has its version, and all that was read is from one moment. */
bool change_watch_is_unchanged(struct change_watch *watch);

void change_watch_close(struct change_watch *watch);

int change_watch_fail(const char *label, struct error *err);

/* Adds a range to `checksum`. Returns -1 with errno, which is 0 if the file ends early. */
int change_watch_hash_range(struct checksum *checksum, int fd, uint64_t offset, uint64_t length);

/*
 * The ranges of a region or a file that a put has begun to write, and has not finished. A put that
 * is cut off leaves its range here, and a get of it fails until another put has written it again.
 *
 * A region keeps the record after its last byte. A file keeps it in an extended attribute, or where
 * there are none, in a hidden file beside it. The caller keeps others from changing it meanwhile.
 * Each range is stored as two 64-bit offsets: its first byte, and the byte after its last.
 */
struct put_record {
    const struct job *job;
    int fd;        /* of the region or the file */
    int directory; /* that holds the file */
    const char *label;
};

int unfinished_puts_add(const struct put_record *record, struct extent range, struct error *err);
int unfinished_puts_remove(const struct put_record *record, struct extent range, struct error *err);

/* Fails if any byte of the range is unfinished. */
int unfinished_puts_check(const struct put_record *record, struct extent range, struct error *err);

/*
 * Reads the file to its present end, and gives the entry that size and a seal. If the same bytes
 * are read later from a file that is longer, it has only grown.
 */
void source_file_seal(int fd, struct entry *entry);

/* Opens the cursor's file, to be read in order from `offset` on. Returns the descriptor, or -1. */
int source_file_open(struct change_watch *watch, struct parent_dirs *sources, struct cursor *cursor,
                     uint64_t offset, struct error *err);

/* Reads exactly the next `length` bytes. */
int source_file_read(struct change_watch *watch, struct cursor *cursor, uint8_t *data,
                     size_t length, struct error *err);

/* Goes on to read a later extent of the same share. */
static inline void source_file_seek(struct change_watch *watch, uint64_t offset)
{
    watch->begin = offset;
    watch->length = 0;
}

/* Closes it, if it is open, and checks nothing. */
void source_file_drop(struct change_watch *watch);

/* Closes it, after the extent with that number. Fails if it has changed since it was listed. */
int source_file_close(struct change_watch *watch, struct cursor *cursor, uint64_t number,
                      struct error *err);

/*
 * Reads the file into `checksum`, for a comparison of two files of one size. It leaves out holes
 * and runs of zeros alike. Only a source must be as it is listed.
 */
int source_file_digest(struct parent_dirs *dirs, struct cursor *cursor, struct checksum *checksum,
                       bool is_source, struct error *err);

#endif
