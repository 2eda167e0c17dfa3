/*
 * Compares a file list with the target. Finds the action for each entry, or the reason why it
 * cannot be put in place, and lays the partial directory out for that plan.
 */
#ifndef SRC_FS_MERGE_PLAN_H
#define SRC_FS_MERGE_PLAN_H

#include "src/fs/job.h"
#include "src/fs/metadata.h"
#include "src/fs/partial_tree.h"

enum merge_action {
    ACTION_NONE,    /* it is inside a new directory, and moves with that */
    ACTION_ADD,     /* its name is free */
    ACTION_REPLACE, /* a file or a symlink has its name */
    ACTION_MERGE,   /* it is a directory that the target has too */
    ACTION_UPDATE,  /* it stays, and gets its owner, mode and time */
    ACTION_DELETE,  /* the target has what a deletion names */
};

struct planned {
    uint64_t inode;           /* of the renamed entry, once its rename has been tried */
    struct attributes before; /* of what is merged with or updated */
    uint8_t action;
    bool receives;      /* something is renamed into this directory, or out of it */
    bool has_successor; /* an entry in this directory needs the name of a deleted one */
    bool has_link;      /* it is a symlink, holds one, or deletes one */
    bool is_altered;    /* it may no longer have the attributes of `before` */
};

/* The state of one pass over the file list. */
struct merge_plan {
    const struct job *job;
    struct planned *entries; /* by serial; 0 is the target itself */
    struct entry top;        /* what the target itself is a copy of, if the job has contents */
    uint64_t renames;
    struct cursor *cursor;
    struct partial_tree partial;
    struct parent_dirs final;
};

/* The plan must be closed even if this fails. */
int merge_plan_open(struct merge_plan *plan, const struct job *job, struct error *err);
void merge_plan_close(struct merge_plan *plan);

/* A directory has a second step, after all that is in it. */
typedef int merge_step(struct merge_plan *plan, struct planned *planned, void *context,
                       struct error *err);

/* Takes `step` for each entry that is not ignored, until one fails. */
int merge_plan_run(struct merge_plan *plan, merge_step *step, void *context, struct error *err);

/* Fails with "cannot VERB", the path of the current entry or else the target's, and errno. */
int merge_plan_cannot(const struct merge_plan *plan, const char *verb, struct error *err);

/* Whether the entry, a directory that is merged with, keeps its own owner, mode and time. */
bool merge_plan_leaves_alone(const struct merge_plan *plan, const struct planned *planned);

/* The target itself, as the copy of `top`. */
struct copy merge_plan_top(const struct merge_plan *plan);

int merge_plan_refuse_clobber(const struct merge_plan *plan, struct error *err);

/*
 * With this hash, --no-clobber recognises a file that its own unfinished merge has already added.
 */
uint64_t merge_plan_signature(const struct entry *entry);

/*
 * Gets the partial directory ready for the contents of the files.
 * Refuses entries that could not be put in place. Removes what an earlier attempt left and this one
 * cannot use. Creates the directories and symlinks.
 */
int layout_prepare(const struct job *job, struct error *err);

/* For a dry run: it refuses the same, and changes nothing. */
int layout_check(const struct job *job, struct error *err);

#endif
