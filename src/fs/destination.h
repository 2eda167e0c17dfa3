/* The DESTINATION of `sync`, which is found as rsync finds it, and may have to be made. */
#ifndef SRC_FS_DESTINATION_H
#define SRC_FS_DESTINATION_H

#include "src/fs/job.h"

/* It starts zeroed. */
struct destination {
    bool is_open, is_new;
    char path[PATH_MAX];
    struct stat before;
    bool is_for_directory; /* the first source is one */
};

/*
 * Gives the job its target. A single entry gets the last name in `path`, unless that is a directory
 * or ends in a slash. Anything else goes into the directory `path`, which is made if it is missing.
 */
int destination_open(struct destination *destination, struct job *job, const char *path,
                     struct error *err);

/* Call it after closing the partial directory. After a failure, it removes a new, empty target. */
void destination_close(struct destination *destination, const struct job *job, bool has_succeeded);

#endif
