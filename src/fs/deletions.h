/*
 * Finds what the target has and the sources lack, and writes the entries that delete it. It notes
 * each file that those entries cover, so that the commit can prove that it deletes no other.
 */
#ifndef SRC_FS_DELETIONS_H
#define SRC_FS_DELETIONS_H

#include <stdio.h>

#include "src/fs/excludes.h"
#include "src/fs/partial_tree.h"

struct deletions {
    /* In the form of a file list. Without it, a deletion that is not in `planned` is an error. */
    FILE *entries;
    FILE *changes; /* or NULL */
    struct excludes excludes;
    struct hash_set planned; /* of paths and fingerprints */
    bool is_local;           /* see survey_fingerprint() */
    uint64_t count, files;   /* `count` has the directories too */
};

/* An entry of the target. */
struct place {
    int parent;
    const char *name;
    const char *path; /* from the top of the transfer */
    size_t depth;
};

/*
 * Lists the deletion of the entry and its contents. Excluded files stay, and so do the directories
 * that lead to them. It refuses what could not be deleted. Returns 1 if nothing stays, 0 if
 * something does, or -1.
 */
int deletions_add(struct deletions *deletions, const struct place *place, struct error *err);

/* The same, but the entry itself may be excluded too. */
int deletions_add_unlisted(struct deletions *deletions, const struct place *place,
                           struct error *err);

/* Fails if the entry, which may have been moved aside, has anything that was not planned. */
int deletions_check(const struct deletions *planned, const struct place *place, struct error *err);

/* Fails with an error that says that the plan no longer holds for `path`. */
int deletions_fail_changed(const char *path, struct error *err);

#endif
