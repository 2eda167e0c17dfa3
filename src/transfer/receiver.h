/* The directories of an end that receives files, whether it is the client or the server. */
#ifndef SRC_TRANSFER_RECEIVER_H
#define SRC_TRANSFER_RECEIVER_H

#include "src/cluster/message.h"
#include "src/fs/partial_dir.h"

/* The DESTINATION of `sync`, which is found as rsync finds it, and may have to be made. */
struct destination {
    bool is_open, is_new;
    char path[PATH_MAX];
    size_t made_from; /* the length of the first parent that was made for it, or 0 */
    struct stat before;
    bool is_for_directory; /* the first source is one */
};

/* It starts zeroed. */
struct receiver {
    struct partial_dir partial;
    struct destination destination;
    bool is_resumable; /* the sender could read its sources again */
};

/*
 * Gets a job ready to receive a list of files. It must have its policy. It must also have its
 * target, unless `destination` is given, which is then that of `sync`. `excludes` may be NULL.
 */
int receiver_open(struct receiver *receiver, struct job *job, const struct msg_inventory *inventory,
                  const char *excludes, const char *destination, struct error *err);

/*
 * The same for the one file of a put or a get. The job has its target and its `target_name`. If it
 * writes in place, it gets no partial directory.
 */
int receiver_open_file(struct receiver *receiver, struct job *job, const struct msg_input *input,
                       struct error *err);

/*
 * Makes the directory that holds several destinations, unless it exists or the run is dry. `parent`
 * starts zeroed. Closing it removes what was made, if that is still empty.
 */
int receiver_open_parent(struct destination *parent, const struct job *job, const char *path,
                         struct error *err);
void receiver_close_parent(struct destination *parent);

/* Makes the directory that holds a client's `path` the target, and gives the path's last name. */
int receiver_hold_parent(struct job *job, int root, const char *path,
                         char name[static NAME_MAX + 1], struct error *err);

/* How far a transfer has come. */
enum stage {
    STAGE_PREPARING,
    STAGE_MOVING,
    STAGE_COMMITTING,
    STAGE_COMMITTED,
};

/* Whether a signal, a killed process or a lost link has ended it, so another try may succeed. */
bool transfer_is_cut_off(const struct error *outcome);

/*
 * It may be called again. `outcome` may be NULL after the commit. Returns whether what has arrived
 * is kept.
 */
bool receiver_close(struct receiver *receiver, const struct job *job, enum stage stage,
                    const struct error *outcome);

#endif
