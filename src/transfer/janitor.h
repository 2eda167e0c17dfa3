/* A process that clears a staging directory away if its transfer is killed, however suddenly. */
#ifndef SRC_TRANSFER_JANITOR_H
#define SRC_TRANSFER_JANITOR_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * Watches `name` in the directory `target`, which the caller has locked. With `keeps`, only an
 * empty one is removed. Returns 0 if there can be no janitor, which does not stop a transfer.
 */
pid_t janitor_start(int target, const char *name, bool keeps);

/* Call it before the lock is given up. */
void janitor_dismiss(pid_t janitor);

#endif
