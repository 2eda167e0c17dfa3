/*
 * The list of files of a transfer. It is sent before any content. Both ends then read it in
 * the same order, so the contents of the files need no separators.
 *
 * A directory comes before its entries. Each entry has a depth and a single name, never a path, so
 * no entry can point outside its directory.
 */
#ifndef SRC_FS_FILE_LIST_H
#define SRC_FS_FILE_LIST_H

#include <fcntl.h>
#include <stdio.h>
#include <sys/types.h>
#include <time.h>

#include "lib/clock.h"
#include "src/fs/checksum.h"
#include "src/fs/job.h"
#include "src/fs/walk.h"

enum {
    FILE_LIST_MAX_DEPTH = 400,
    FILE_LIST_MAX_ENTRIES = 20000000,
    FILE_LIST_PATH_SIZE = (FILE_LIST_MAX_DEPTH + 1) * (NAME_MAX + 1),
};

/* The limit on the peer's memory that a file list, or the hashes for resuming, may use. */
#define FILE_LIST_MAX_BYTES (UINT64_C(2) << 30)

/* Files are split between stripes, and compared when resuming, in blocks of this size. */
#define FILE_LIST_BLOCK (UINT64_C(1) << 20)

enum entry_kind {
    ENTRY_FILE,
    ENTRY_DIRECTORY,
    ENTRY_SYMLINK,
    ENTRY_PIPE,      /* is stored as a file; its size is unknown, so it must come last */
    ENTRY_HARD_LINK, /* to the earlier file of the same link group */
    ENTRY_DELETION,  /* only in a list that the receiver has made; see selection.h */
    /* The rest are notes about the list, which a cursor passes over; see list_notes.h. */
    NOTE_USER,
    NOTE_GROUP,
    NOTE_TOP,
    NOTE_SOURCE,
    NOTE_SKIPPED,
    NOTE_ORIGIN,
    NOTE_OWN_SOURCES,
    NOTE_CLOCK,
};

enum entry_flag {
    /* These are only in a list that the receiver has made. */
    ENTRY_LOCAL = 1 << 0,     /* the sender's list lacks it, so no contents come */
    ENTRY_IGNORED = 1 << 1,   /* only another receiver needs it */
    ENTRY_STAYS = 1 << 2,     /* it is there already, and gets only its owner, mode and time */
    ENTRY_SUCCESSOR = 1 << 3, /* a deletion frees its name */
    ENTRY_KEPT = 1 << 4,      /* the target's entry is left as it is; see selection.c */
    /* The sender sets these. */
    ENTRY_SEALED = 1 << 7, /* it may be growing, so it has a seal */
    ENTRY_SPARSE = 1 << 8,
    ENTRY_UNSPLIT = 1 << 9,   /* it may change unseen, so one stripe reads all of it */
    ENTRY_IMPLICIT = 1 << 10, /* it is stdin, which the user has not named */
    ENTRY_NAMED = 1 << 11,    /* the user has named it as a source */
    ENTRY_LINKED = 1 << 12,   /* it has a link group */
    ENTRY_FOLLOWED = 1 << 13, /* the sender reaches it through a symlink of that name */
    ENTRY_SHALLOW = 1 << 14,  /* a directory whose entries are not all listed */
    ENTRY_LEFT_OUT = 1 << 15, /* the receiver leaves what it has under that name alone */
    ENTRY_SYNC_FLAGS =
        ENTRY_SEALED | ENTRY_LINKED | ENTRY_FOLLOWED | ENTRY_SHALLOW | ENTRY_LEFT_OUT,
    ENTRY_PLAIN_FLAGS = ENTRY_SPARSE | ENTRY_UNSPLIT | ENTRY_IMPLICIT | ENTRY_NAMED,
};

/* An owner or a group that the sender has not named, or that the receiver does not have. */
#define NO_ID UINT32_MAX

struct entry {
    enum entry_kind kind;
    uint32_t mode, flags; /* the mode of a pipe is the widest that its copy may have */
    uint32_t uid, gid;
    uint32_t link_group; /* of the names of one file; from 0, in the order of their first entries */
    size_t depth;
    struct timespec modified;
    int64_t changed_ns; /* the source's ctime */
    uint64_t inode, size;
    struct digest seal; /* of its first `size` bytes, when it was listed */
    char name[NAME_MAX + 1];
};

/* A time that is centuries away wraps around. */
static inline int64_t entry_time_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

/*
 * `link` is a symlink's target or, at depth 0, the sender's path to the entry. Returns the number
 * of bytes added.
 */
size_t file_list_add(FILE *file_list, const struct entry *entry, const char *link);

int file_list_append(int fd, const struct entry *entry, struct error *err);

FILE *file_list_open(int fd, struct error *err);

/* Returns the size of the record that it has read, 0 at the end of the list, or -1. */
ssize_t file_list_read(FILE *file, struct entry *entry, char link[static PATH_MAX],
                       struct error *err);

/* Writes the entry's owner and group over those of its record, which is at `at`. */
int file_list_rewrite_ids(int fd, off_t at, const struct entry *entry, struct error *err);

/* Whether this end writes the contents of the entry. */
static inline bool entry_is_written(const struct entry *entry)
{
    return (entry->kind == ENTRY_FILE || entry->kind == ENTRY_PIPE) &&
           (entry->flags & (ENTRY_IGNORED | ENTRY_STAYS)) == 0;
}

/* Stands for one state of a source file, under any of its names. */
uint64_t entry_version(const struct entry *entry);

/* Marks these entries of the full list, by serial, and all that is in them, as ENTRY_LEFT_OUT. */
int file_list_leave_out(const struct job *job, const bool *is_left_out, uint64_t count,
                        struct error *err);

/* Returns the largest possible size in bytes of a file list with the job's count of entries. */
uint64_t file_list_limit(const struct job *job);

/* Writes a file list with a single pipe, which is stored under the job's `target_name`. */
int file_list_of_pipe(struct job *job, const struct entry *entry, struct error *err);

/* Whether `name` is a valid name for an entry. */
bool file_list_allows_name(const char *name);

struct cursor {
    struct entry entry;
    bool leaving;    /* set on the second visit to a directory, after all its entries */
    uint64_t serial; /* the entry's number, from 1 */
    char link[PATH_MAX];
    /* The remaining fields are private. */
    const struct job *job;
    FILE *file;
    uint64_t count, weight, next_weight;
    bool has_next, pipe_seen, is_own_list;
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
struct cursor *cursor_open_full(const struct job *job, struct error *err);
void cursor_close(struct cursor *cursor);

/* Returns 1 at the next entry, 0 after the last, or -1, as it does if the opening has failed. */
int cursor_next(struct cursor *cursor, struct error *err);

/* The serial of the directory that holds the entry, or 0 at the top. */
static inline uint64_t cursor_parent_serial(const struct cursor *cursor)
{
    return cursor->entry.depth == 0 ? 0 : cursor->level[cursor->entry.depth - 1].serial;
}

/* Sets the job's count of entries, and gives the size of the contents that are to be sent. */
int file_list_count(struct job *job, uint64_t *bytes, struct error *err);

/* Gives the path of the directory that holds the first file or symlink, truncated to fit. */
int file_list_first_directory(const struct job *job, char path[static PATH_MAX], struct error *err);

/* Returns the entry's path relative to the receiver's directory. Valid until the next call. */
const char *cursor_path(struct cursor *cursor);

/* Returns the entry's path for messages: under the source when sending, else under the target. */
const char *cursor_label(struct cursor *cursor);

/* Stands for the entry's path and its state, in any list of the same transfer. */
uint64_t cursor_signature(struct cursor *cursor);

/* A range of one file. */
struct extent {
    uint64_t begin, end; /* `end` is UNKNOWN_SIZE in a pipe */
};

/* Returns how many stripes the files can keep busy. `asked` is the user's count, or 0. */
uint32_t file_list_most_stripes(const struct job *job, uint32_t asked);

/* Whether the entry's holes are left out of the payload. */
bool cursor_is_sparse(const struct cursor *cursor);

bool cursor_is_split(const struct cursor *cursor);

/*
 * A split file is cut into extents of at most this many blocks, and the last also gets any part of
 * a block. They are dealt out in turn, so the stripes go through the file side by side.
 */
#define EXTENT_BLOCKS UINT64_C(8)

/* A file that is not split is one extent. */
uint64_t cursor_extent_count(const struct cursor *cursor);
struct extent cursor_extent(const struct cursor *cursor, uint64_t number);

/*
 * Advances to the next file in which `stripe` has a share, and gives the number of its first extent
 * there. Its others follow at steps of the job's count of stripes. Returns as cursor_next() does.
 */
int cursor_next_share(struct cursor *cursor, size_t stripe, uint64_t *number, struct error *err);

static inline bool cursor_share_goes_on(const struct cursor *cursor, uint64_t number)
{
    return number + cursor->job->stripes < cursor_extent_count(cursor);
}

/* The open directories from a root down to a cursor's entry. Only a sender follows a symlink. */

struct parent_dirs {
    int root; /* AT_FDCWD stands for the sender's own paths */
    /* If set, this is called to get a level's directory when the name there is not a directory. */
    int (*redirect)(struct parent_dirs *dirs, size_t level);
    /* The remaining fields are private. */
    const struct cursor *cursor;
    struct dirfd_stack stack;
    uint64_t serial[FILE_LIST_MAX_DEPTH + 1];
};

/* The directories of a sender's sources. */
static inline struct parent_dirs parent_dirs_of_sources(const struct job *job)
{
    return (struct parent_dirs){.root = job_has(job, JOB_SOURCE) ? job->fd[JOB_SOURCE] : AT_FDCWD};
}

/*
 * Returns the directory that holds the entries of `depth` on the path to the cursor's entry, or -1
 * with errno. The stack owns the descriptor, which is valid until the next call.
 */
int parent_dirs_directory(struct parent_dirs *dirs, const struct cursor *cursor, size_t depth);

/* The same for the directory that holds the entry itself. */
int parent_dirs_parent(struct parent_dirs *dirs, const struct cursor *cursor);

/* Opens the entry, or returns -1 with errno. */
int parent_dirs_open(struct parent_dirs *dirs, const struct cursor *cursor, int flags, mode_t mode);
void parent_dirs_close(struct parent_dirs *dirs);

#endif
