/*
 * The list of what `send` carries, which crosses before any content. Both ends then go through it
 * in step, so the contents follow each other with nothing between them.
 *
 * Entries come parents first. Each has a depth and a single name, never a path, so none can point
 * outside its directory.
 */
#ifndef SRC_TRANSFER_CATALOG_H
#define SRC_TRANSFER_CATALOG_H

#include <stdio.h>
#include <sys/types.h>
#include <time.h>

#include "src/transfer/job.h"

enum {
    CATALOG_MAX_DEPTH = 400,
    CATALOG_MAX_ENTRIES = 20000000,
    CATALOG_PATH_SIZE = (CATALOG_MAX_DEPTH + 1) * (NAME_MAX + 1),
};

/* The most that a catalog, or the hashes for resuming, may take of the peer's memory. */
#define CATALOG_MAX_BYTES (UINT64_C(2) << 30)

/* Lanes split a file, and a resumed transfer compares it, at multiples of this. */
#define CATALOG_BLOCK (UINT64_C(1) << 20)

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
size_t catalog_add(FILE *catalog, const struct entry *entry, const char *link);

/* The most bytes that a catalog of this many entries can have. */
uint64_t catalog_limit(uint64_t entries);

/* Writes a job's catalog of one pipe, under its landing name. */
int catalog_of_pipe(struct job *job, struct error *err);

/* Whether `name` can be an entry's. */
bool catalog_allows_name(const char *name);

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
    } level[CATALOG_MAX_DEPTH + 1];
    char path[PATH_MAX + CATALOG_PATH_SIZE];
};

/* Returns NULL on failure. */
struct cursor *cursor_open(const struct job *job, struct error *err);
void cursor_close(struct cursor *cursor);

/* Returns 1 at the next entry, 0 after the last, or -1. */
int cursor_next(struct cursor *cursor, struct error *err);

/* Gives the path of the directory that has the first file or symlink, as far as it fits. */
int catalog_first_directory(const struct job *job, char path[static PATH_MAX], struct error *err);

/* Where the entry lands, from the receiver's directory. Valid until the next call. */
const char *cursor_path(struct cursor *cursor);

/* The same as the user of this end knows it: under its source, or under the target. */
const char *cursor_label(struct cursor *cursor);

/* A lane's share of one file. */
struct extent {
    uint64_t begin, end; /* `end` is UNKNOWN_SIZE in a pipe */
};

/* How many of `lanes` a single file of `size` is split between. */
uint32_t catalog_lanes_for(uint64_t size, uint32_t lanes);

bool cursor_is_split(const struct cursor *cursor);

/* Goes to the next file in which `lane` has a share. Returns as cursor_next() does. */
int cursor_next_extent(struct cursor *cursor, size_t lane, struct extent *extent,
                       struct error *err);

#endif
