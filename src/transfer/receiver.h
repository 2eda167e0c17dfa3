/* The directories of an end that receives files, whether it is the client or the server. */
#ifndef SRC_TRANSFER_RECEIVER_H
#define SRC_TRANSFER_RECEIVER_H

#include "src/cluster/message.h"
#include "src/fs/partial_dir.h"

/* The DESTINATION of `sync`, which is found as rsync finds it, and may have to be made. */
struct destination {
    bool is_open, is_new;
    char path[PATH_MAX];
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

/* The same for the one file of a put or a get. The job has its target and its `target_name`. */
int receiver_open_file(struct receiver *receiver, struct job *job, const struct msg_input *input,
                       struct error *err);

/* Only gives the job the list of that one file, as a put in place needs. */
int receiver_list_input(struct job *job, const struct msg_input *input, struct error *err);

enum ending {
    ENDING_BEFORE_PAYLOAD,
    ENDING_FAILED,
    ENDING_CUT_OFF, /* by a cause that is not this end's, so another attempt may succeed */
    ENDING_COMMITTED,
};

/* It may be called again. Returns whether what has arrived is kept. */
bool receiver_close(struct receiver *receiver, const struct job *job, enum ending ending);

#endif
