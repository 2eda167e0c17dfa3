/* The file in the shared home by which rank 0 tells the ranks of its job where it listens. */
#ifndef SRC_GROUP_NOTICE_H
#define SRC_GROUP_NOTICE_H

#include <limits.h>

#include "src/group/lineup.h"

enum {
    NOTICE_MAX_ADDRESSES = 16
};

struct notice {
    char path[PATH_MAX];
    char token[KEY_TOKEN_SIZE]; /* tells this meeting from any other on the same port */
    size_t count;
    struct address addresses[NOTICE_MAX_ADDRESSES];
};

/* These two find the path themselves. */
int notice_post(struct notice *notice, const struct lineup *lineup, uint16_t port,
                struct error *err);
int notice_read(struct notice *notice, const struct lineup *lineup, struct error *err);

/* Accepts a zeroed one. */
void notice_remove(struct notice *notice);

#endif
