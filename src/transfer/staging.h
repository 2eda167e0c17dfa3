/*
 * The hidden directory, beside their final names, in which files wait until all have arrived. What
 * an interrupted transfer leaves there is all the state that --resume has. ucxtool-send(1) gives
 * the format, which later releases must go on reading.
 */
#ifndef SRC_TRANSFER_STAGING_H
#define SRC_TRANSFER_STAGING_H

#include <stddef.h>

#include "src/transfer/janitor.h"
#include "src/transfer/job.h"

#define STAGING_PREFIX ".ucxtool-partial-"

struct staging {
    char name[64];   /* in the job's target; empty when there is none */
    bool is_private; /* another writer has the usual name, so nothing here can be resumed */
    bool is_new;
    struct janitor janitor;
};

/*
 * Opens and locks it for the job. `names_hash` is the sum of checksum_of_name() at depth 0. Unless
 * it is `resumable`, what is in it does not outlast this process.
 */
int staging_open(struct staging *staging, struct job *job, uint64_t names_hash, bool resumable,
                 struct error *err);

/* Its last holder removes it before unlocking, so a lock counts only while the name leads to it. */
bool staging_is_named(int target, const char *name, int fd);

enum staging_fate {
    STAGING_REMOVE,
    STAGING_KEEP,      /* if --resume could find it */
    STAGING_UNTOUCHED, /* no content has moved, so what an earlier attempt left stays */
};

/* Returns whether it was kept, with something in it. */
bool staging_close(struct staging *staging, const struct job *job, enum staging_fate fate);

/* Waits until no other tree is landing in the job's target. `*fd` is for ending the turn. */
int staging_take_turn(const struct job *job, int *fd, struct error *err);
void staging_end_turn(const struct job *job, int fd);

/* Removes what a transfer that was killed in its turn has left of it. */
void staging_clear_turn(int target);

/* Identifies a path and its kind by the hash of its parent, which is 0 at depth 0. */
uint64_t staging_hash(uint64_t parent, const char *name, bool is_directory);

/* Removes all but the files and directories whose hashes are in the sorted array. */
int staging_prune(int fd, const uint64_t *wanted, size_t count, struct error *err);
int staging_compare_hashes(const void *left, const void *right);

#endif
