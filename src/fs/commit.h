/*
 * Takes the files of a transfer to their final names once all are checked: all of them or none.
 *
 * On a shared file system, a rename must be atomic for all nodes and must not replace a directory
 * that has entries. Also, close and fsync must report a failed write, and other nodes must see the
 * data after a close.
 */
#ifndef SRC_FS_COMMIT_H
#define SRC_FS_COMMIT_H

#include <stdatomic.h>

#include "src/fs/selection.h"

/* The progress of a commit. A parent does not kill a runner in the middle of a commit. */
enum commit_state {
    COMMIT_NONE,       /* not begun, or undone */
    COMMIT_FORBIDDEN,  /* by the parent, which is about to kill the runner */
    COMMIT_RUNNING,    /* the renames are under way */
    COMMIT_UNFINISHED, /* they were cut short, and not undone */
    COMMIT_UNSYNCED,   /* the renames are done, but a later step failed */
    COMMIT_UNCLEAN,    /* all is in place and on the disk, but an old file cannot be removed */
    COMMIT_DONE,
};

/*
 * `selection` is zeroed unless the job selects. It keeps `state`, an enum commit_state that the
 * runner's parent reads, up to date.
 */
int commit_files(const struct job *job, const struct selection *selection, atomic_int *state,
                 struct error *err);

/*
 * For --delete-before: checks the whole selection as the commit does, and then does its deletions,
 * for good. The partial directory must have been laid out.
 */
int commit_deletions(const struct job *job, const struct selection *selection, struct error *err);

/* Says what has become of the target, for a failure's message. */
const char *commit_describe(const struct job *job, enum commit_state state);

/* Whether the file gets its mode and time in the commit, and not from the stripe that writes it. */
bool commit_sets_attributes(const struct cursor *cursor);

/* Syncs the file, unless the commit's sync of its whole file system will. Returns -1 with errno. */
int commit_sync_file(const struct job *job, int fd);

#endif
