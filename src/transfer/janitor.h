/* A process that clears a staging directory away if its transfer is killed, however suddenly. */
#ifndef SRC_TRANSFER_JANITOR_H
#define SRC_TRANSFER_JANITOR_H

#include <stdbool.h>
#include <sys/types.h>

/* One that is zeroed is none. */
struct janitor {
    pid_t pid;
    int lifeline; /* a pipe that closes when this process ends */
};

/*
 * `staging` is the locked directory, which has `name` in `target`. With `keeps`, only an empty one
 * is removed. If there can be no janitor, the transfer goes on without.
 */
struct janitor janitor_start(int target, int staging, const char *name, bool keeps);

void janitor_dismiss(struct janitor *janitor);

#endif
