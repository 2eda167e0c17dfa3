/*
 * The hidden directory, beside their final names, in which files wait until all have arrived. What
 * an interrupted transfer leaves there is all the state that --resume has.
 *
 * A transfer writes only to files that it has made, or whose last writer is known to have ended.
 * It copies those of a writer whose lease has only expired.
 *
 * Later releases must go on reading these formats. Every name starts with PARTIAL_PREFIX, and HASH
 * is `names_hash` in 16 hex digits. Format 2 has:
 *
 *   HASH-0        the partial directory; a second writer of the same names takes HASH-1, and so on
 *   new-RANDOM    a partial directory that is about to get that name
 *   in-RANDOM     an inner directory; see partial_tree.h
 *   turn          the merge lock
 *
 * Beside the files, which have their own names, the partial directory holds:
 *
 *   own-lease.*   its lease; see lease.c
 *   own-inner     the name of the inner directories, then the path of each one's parent; each of
 *                 these strings ends in a zero byte
 *   own-merging   while a merge is unfinished; with --no-clobber, it has a 64-bit hash of each
 *                 file's name, size and time
 *   own-earlier   a partial directory whose lease had expired, until its files have been copied
 *   old-N, link-N an old file during a merge, and the first file of a link group
 *
 * Format 1 is a directory HASH with only the files. It counts as one whose lease has expired.
 */
#ifndef SRC_FS_PARTIAL_DIR_H
#define SRC_FS_PARTIAL_DIR_H

#include <stddef.h>
#include <sys/types.h>

#include "src/fs/job.h"

/* The process that guards the directory. A zeroed struct means that there is none. */
struct cleanup_process {
    pid_t pid;
    int pipe; /* which closes when this process ends */
};

enum {
    PARTIAL_NAME_SIZE = 64
};

struct partial_dir {
    char name[PARTIAL_NAME_SIZE]; /* in the job's JOB_HOME; empty when there is none */
    char home[JOB_LABEL_SIZE]; /* the path of that directory in the target, with a slash; or "" */
    char
        lease[JOB_LABEL_SIZE + PARTIAL_NAME_SIZE + sizeof(struct lease_token)]; /* its path there */
    char stale[PARTIAL_NAME_SIZE]; /* one that a transfer of other sources has left there, or "" */
    bool has_other_writer;         /* that writer has the usual name, so this one cannot resume */
    bool is_new;                   /* it holds nothing of an earlier attempt */
    struct cleanup_process cleanup;
};

struct partial_request {
    uint64_t names_hash; /* the sum of checksum_of_name() over the names at depth 0 */
    bool resumable;      /* if false, its contents are removed when this process ends */
    /* A path of the tree, or NULL. Its directories are tried if the target is not writable. */
    char *first_directory;
    const char *directories; /* more such paths, each with a line break after it; or NULL */
};

/* Creates a partial directory for the job, or takes over that of an earlier attempt. */
int partial_dir_claim(struct partial_dir *partial, struct job *job,
                      const struct partial_request *request, struct error *err);

/* The same, and starts the process that renews its lease and cleans up after a kill. */
int partial_dir_open(struct partial_dir *partial, struct job *job,
                     const struct partial_request *request, struct error *err);

/* Whether a merge from it has begun, and has been neither finished nor undone. */
bool partial_dir_is_merging(const struct job *job);

enum partial_fate {
    PARTIAL_REMOVE,
    PARTIAL_KEEP,      /* if --resume could find it */
    PARTIAL_UNTOUCHED, /* no content has moved, so what an earlier attempt left stays */
};

/*
 * No runner may still be writing to the directory. If it has an unfinished merge, it is kept
 * whatever `fate` says. Returns whether it was kept and is not empty.
 */
bool partial_dir_close(struct partial_dir *partial, const struct job *job, enum partial_fate fate);

/*
 * The merge lock lets only one tree at a time be put in place in a directory, across all nodes. It
 * is a lease; see lease.h. It also excludes this user's merges into the directories below that one.
 */

/* Waits for the lock. Returns its descriptor, for lease_is_kept(), or -1. */
int merge_lock_take(const struct job *job, struct error *err);

/* The holder calls it for each directory that it will change, to let a merge there finish. */
int merge_lock_await_below(const struct job *job, int directory, struct error *err);

/* Any process of the job may call it. It does nothing unless the job has the lock. */
void merge_lock_release(const struct job *job);

#endif
