/* The file in the shared home directory that tells the other ranks where rank 0 listens. */
#ifndef SRC_CLUSTER_RENDEZVOUS_FILE_H
#define SRC_CLUSTER_RENDEZVOUS_FILE_H

#include <limits.h>

#include "src/cluster/rank_layout.h"

enum {
    RENDEZVOUS_FILE_MAX_ADDRESSES = 16
};

struct rendezvous_file {
    char path[PATH_MAX];
    char token[KEY_TOKEN_SIZE]; /* distinguishes this job from others on the same port */
    size_t count;
    struct address addresses[RENDEZVOUS_FILE_MAX_ADDRESSES];
};

/* These two functions set `path` themselves. */
int rendezvous_file_write(struct rendezvous_file *file, const struct rank_layout *layout,
                          uint16_t port, struct error *err);
int rendezvous_file_read(struct rendezvous_file *file, const struct rank_layout *layout,
                         struct error *err);

/* Does nothing if `file` is zeroed. */
void rendezvous_file_remove(struct rendezvous_file *file);

#endif
