/*
 * The list of what `send` carries, which crosses before any content. Both ends then go through it
 * in step, so the contents follow each other with nothing between them.
 *
 * Entries come parents first. Each has a depth and a single name, never a path, so none can point
 * outside its directory.
 */
#ifndef SRC_FS_FILE_LIST_H
#define SRC_FS_FILE_LIST_H

#include <stdio.h>
#include <sys/types.h>
#include <time.h>

#include "src/fs/job.h"

enum {
    FILE_LIST_MAX_DEPTH = 400,
    FILE_LIST_MAX_ENTRIES = 20000000,
    FILE_LIST_PATH_SIZE = (FILE_LIST_MAX_DEPTH + 1) * (NAME_MAX + 1),
};

/* The most that a file list, or the hashes for resuming, may take of the peer's memory. */
#define FILE_LIST_MAX_BYTES (UINT64_C(2) << 30)

/* Stripes split a file, and a resumed transfer compares it, at multiples of this. */
#define FILE_LIST_BLOCK (UINT64_C(1) << 20)

enum entry_kind {
    ENTRY_FILE,
    ENTRY_DIRECTORY,
    ENTRY_SYMLINK,
    ENTRY_PIPE, /* lands as a file; its size is not known, so it must come last */
};

struct entry {
    enum entry_kind kind;
    uint32_t mode;
    size_t depth;
    struct timespec modified;
    uint64_t size;
    char name[NAME_MAX + 1];
};

/* `link` is a symlink's target or, at depth 0, where the sender finds the entry. Returns the
 * number of bytes that it adds. */
size_t file_list_add(FILE *file_list, const struct entry *entry, const char *link);

/* The most bytes that a file list of this many entries can have. */
uint64_t file_list_limit(uint64_t entries);

/* Writes a job's file list of one pipe, under its landing name. */
int file_list_of_pipe(struct job *job, struct error *err);

/* Whether `name` can be an entry's. */
bool file_list_allows_name(const char *name);

struct cursor {
    struct entry entry;
    bool leaving;    /* a directory comes a second time, after all that is in it */
    uint64_t serial; /* of the entry, counted from 1 */
    char link[PATH_MAX];
    /* The rest is the cursor's own. */
    const struct job *job;
    FILE *file;
    uint64_t count, weight;
    bool has_next, pipe_seen;
    struct entry next;
    char next_link[PATH_MAX], origin[PATH_MAX];
    size_t levels;
    struct level {
        struct entry entry;
        uint64_t serial;
    } level[FILE_LIST_MAX_DEPTH + 1];
    char path[PATH_MAX + FILE_LIST_PATH_SIZE];
};

/* Returns NULL on failure. */
struct cursor *cursor_open(const struct job *job, struct error *err);
void cursor_close(struct cursor *cursor);

/* Returns 1 at the next entry, 0 after the last, or -1. */
int cursor_next(struct cursor *cursor, struct error *err);

/* Gives the path of the directory that has the first file or symlink, as far as it fits. */
int file_list_first_directory(const struct job *job, char path[static PATH_MAX], struct error *err);

/* Where the entry lands, from the receiver's directory. Valid until the next call. */
const char *cursor_path(struct cursor *cursor);

/* The same as the user of this end knows it: under its source, or under the target. */
const char *cursor_label(struct cursor *cursor);

/* A stripe's share of one file. */
struct extent {
    uint64_t begin, end; /* `end` is UNKNOWN_SIZE in a pipe */
};

/* How many of `stripes` a single file of `size` is split between. */
uint32_t file_list_stripes_for(uint64_t size, uint32_t stripes);

bool cursor_is_split(const struct cursor *cursor);

/* Goes to the next file in which `stripe` has a share. Returns as cursor_next() does. */
int cursor_next_extent(struct cursor *cursor, size_t stripe, struct extent *extent,
                       struct error *err);

#endif
