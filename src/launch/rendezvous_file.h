/* The file in the shared home by which rank 0 tells the ranks of its job where it listens. */
#ifndef SRC_LAUNCH_RENDEZVOUS_FILE_H
#define SRC_LAUNCH_RENDEZVOUS_FILE_H

#include <limits.h>

#include "src/launch/rank_layout.h"

enum {
    RENDEZVOUS_FILE_MAX_ADDRESSES = 16
};

struct rendezvous_file {
    char path[PATH_MAX];
    char token[KEY_TOKEN_SIZE]; /* tells this meeting from any other on the same port */
    size_t count;
    struct address addresses[RENDEZVOUS_FILE_MAX_ADDRESSES];
};

/* These two find the path themselves. */
int rendezvous_file_post(struct rendezvous_file *file, const struct rank_layout *layout,
                         uint16_t port, struct error *err);
int rendezvous_file_read(struct rendezvous_file *file, const struct rank_layout *layout,
                         struct error *err);

/* Accepts a zeroed one. */
void rendezvous_file_remove(struct rendezvous_file *file);

#endif
