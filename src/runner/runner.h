/*
 * A runner is a process that calls UCX, on orders from the process that started it. No other
 * process does: UCX may block or abort when a peer dies, and the parent must survive to report
 * that.
 */
#ifndef SRC_RUNNER_RUNNER_H
#define SRC_RUNNER_RUNNER_H

#include "src/proto/runner_shm.h"

/* Carries out orders until the parent closes the socket. Returns the exit status. */
int runner_main(void);

#endif
