/*
 * Lets `sync` copy a tree that a program is still using. A file that is no longer as it was listed
 * is a miss: the sender gives it up, and goes on with the next. A round with misses is followed by
 * another on a new list, in which only what has not arrived moves. Only a round without is
 * committed. If the tree does not settle, the last list leaves out what was missed.
 */
#ifndef SRC_TRANSFER_LIVE_H
#define SRC_TRANSFER_LIVE_H

#include "src/transfer/consistency.h"
#include "src/transfer/scan.h"

/* What the sender remembers from one list to the next. It starts zeroed. */
struct live_tree {
    struct scan_result scanned;
    const struct sources *sources; /* during live_list() */
    int64_t began_ns;
    unsigned lists, rounds_with_changes;
    struct hash_set changed, rewritten; /* inodes of the files that were missed for that reason */
    struct hash_set links;              /* their paths and texts, as the last scan found them */
    struct hash_set whole_links;        /* paths of the links that have led somewhere */
    uint64_t *target_inodes;            /* for each link of the list, in order; or 0 */
};

/*
 * The first call does what scan_sources() does. Call it again after each round with misses. It adds
 * to the report's "vanished" and "changing", and the list leaves those out.
 */
int live_list(struct live_tree *live, const struct sources *sources, struct job *job,
              struct report *report, const struct scan_heartbeat *heartbeat, struct error *err);
void live_close(const struct live_tree *live);

/* For the scan: gives a file that may be growing the size and the digest that it has now. */
void live_seal(const struct live_tree *live, int parent, const char *name, struct entry *entry);

/* For the client: fails if something keeps changing, unless the job may go on without it. */
int live_check(const struct job *job, const struct report *report, struct error *err);

/* For the client, at the end: says what was left out. */
int live_conclude(struct report *report, struct error *err);

/* For a runner that sends. */
int live_note_miss(const struct cursor *cursor, enum miss miss, struct error *err);

/* For one that receives: adds to a selection's `arrived` from the last round's list and misses. */
int live_find_arrived(const struct job *job, struct hash_set *arrived, struct error *err);

#endif
