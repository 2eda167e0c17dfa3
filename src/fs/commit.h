/* Takes the files of a transfer to their final names once all are checked: all of them or none. */
#ifndef SRC_FS_COMMIT_H
#define SRC_FS_COMMIT_H

#include <stdatomic.h>

#include "src/fs/file_list.h"

/* The progress of a commit. A parent does not kill a runner in the middle of a commit. */
enum commit_state {
    COMMIT_NONE,       /* not begun, or undone */
    COMMIT_FORBIDDEN,  /* by the parent, which is about to kill the runner */
    COMMIT_RUNNING,    /* the renames are under way */
    COMMIT_UNFINISHED, /* they were cut short, and not undone */
    COMMIT_UNSYNCED,   /* the renames are done, but a later step failed */
    COMMIT_DONE,
};

/* It keeps `state`, an enum commit_state that the runner's parent reads, up to date. */
int commit_files(const struct job *job, atomic_int *state, struct error *err);

/* Says what has become of the target, for a failure's message. */
const char *commit_describe(enum commit_state state, bool is_merging);

/* Whether the file gets its mode and time in the commit, and not from the stripe that writes it. */
bool commit_sets_attributes(const struct cursor *cursor);

/* Whether each file is synced by itself. Otherwise the whole file system is, once. */
bool commit_syncs_each(const struct job *job);

#endif
