/*
 * Compares the full list of the sources with the target, and makes a file list of only the work
 * that is left. The rest of the transfer then runs on that list.
 *
 * The receiver answers with a byte for each entry, which says whether it wants the contents. The
 * sender's list has just the wanted files and their directories. The receiver's has those too, in
 * the same order, and between them what it does by itself.
 */
#ifndef SRC_FS_SELECTION_H
#define SRC_FS_SELECTION_H

#include "src/fs/checksum.h"
#include "src/fs/file_list.h"

struct selection_totals {
    uint64_t skipped_files, deleted, needed_bytes;
};

struct selection {
    uint8_t *wanted; /* by serial, like the next two; 0 stands for the target itself */
    uint8_t *work;   /* what this end does with the entry */
    uint32_t *parents;
    /* The deletion entries. Each run of them is inserted before one step of the cursor. */
    char *deletions;
    struct insertion {
        uint64_t step;
        size_t end;
    } * insertions;
    size_t insertion_count;
    struct selection_totals totals;
};

/* The digests of the files of the full list, by serial. A zero digest matches nothing. */
struct content_digests {
    const struct digest *source, *target;
};

/* `digests` is NULL to compare times. The selection must be closed even if this fails. */
int selection_make(struct selection *selection, const struct job *job,
                   const struct content_digests *digests, struct error *err);
void selection_close(struct selection *selection);

/*
 * Writes the job's file list. `wanted` has what any receiver wants. The sender has no `selection`.
 */
int selection_write_list(const struct job *job, const uint8_t *wanted,
                         const struct selection *selection, struct error *err);

#endif
