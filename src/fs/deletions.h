/* Finds what the target has and the sources lack, and writes the entries that delete it. */
#ifndef SRC_FS_DELETIONS_H
#define SRC_FS_DELETIONS_H

#include "src/fs/excludes.h"
#include "src/fs/partial_tree.h"

struct deletions {
    FILE *entries; /* in the form of a file list */
    FILE *changes; /* or NULL */
    struct excludes excludes;
    uint64_t count; /* of files, links and directories, with all that is in those */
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
 * that lead to them. Returns 1 if nothing stays, 0 if something does, or -1.
 */
int deletions_add(struct deletions *deletions, const struct place *place, struct error *err);

/*
 * Does that for each entry of a directory that is not excluded, and whose checksum_of_name() with
 * the seed 0 is not in `listed`. `path` is the directory's, and `depth` that of its entries.
 * A `directory` of -1 fails with the cause that errno holds.
 */
int deletions_add_unlisted(struct deletions *deletions, int directory, const char *path,
                           size_t depth, const struct hash_set *listed, struct error *err);

#endif
