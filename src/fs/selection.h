/*
 * Compares the full list of the sources with the target, and makes a file list of only the work
 * that is left. The rest of the transfer then runs on that list. The selection also keeps what it
 * has assumed of each entry that it skips, updates or deletes, and the commit checks that again.
 *
 * The receiver answers with a byte for each entry, which says whether it wants the contents. The
 * sender's list has just the wanted files and their directories. The receiver's has those too, in
 * the same order, and between them what it does by itself.
 */
#ifndef SRC_FS_SELECTION_H
#define SRC_FS_SELECTION_H

#include <stdio.h>

#include "src/fs/deletions.h"
#include "src/fs/partial_tree.h"
#include "src/fs/survey.h"

struct selection_totals {
    uint64_t skipped_files, deleted, needed_bytes;
};

/* It starts zeroed. */
struct selection {
    struct survey survey;    /* the caller makes it, and settles its doubts */
    struct hash_set arrived; /* the caller gives the signatures of the files of earlier rounds */
    uint8_t *wanted;         /* by serial, like the next two; 0 stands for the target itself */
    uint8_t *work;           /* what this end does with the entry */
    uint32_t *parents;
    struct deletions deletions;
    /* The deletion entries. Each run of them is inserted before one step of the cursor. */
    char *deletion_entries;
    struct insertion {
        uint64_t step;
        size_t end;
    } * insertions;
    size_t insertion_count;
    struct selection_totals totals;
    struct deleted_earlier {
        uint64_t count;
        char *changes;
        size_t size;
    } earlier; /* by --delete-before, in the rounds before this one */
    bool has_work;
    bool is_proved; /* it has no work, and the caller has made it under the merge lock */
};

/* The selection must be closed even if this fails. */
int selection_make(struct selection *selection, const struct job *job, struct error *err);
void selection_close(struct selection *selection);

/* Closes it for another round. It remembers only what has been deleted for good. */
void selection_start_over(struct selection *selection, const struct job *job);

/* Looks at the target again, and fails if an assumption no longer holds. */
int selection_check(const struct selection *selection, const struct job *job, struct error *err);

/*
 * Deleting one name of a file moves the ctime that its others have. Call this after deleting ahead
 * of the commit, under the same lock as the check.
 */
int selection_note_deletions(const struct selection *selection, const struct job *job,
                             struct error *err);

/*
 * Writes the job's file list. `wanted` has what any receiver wants. The sender has no `selection`.
 */
int selection_write_list(const struct job *job, const uint8_t *wanted,
                         const struct selection *selection, struct error *err);

#endif
