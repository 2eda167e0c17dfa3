/*
 * Pulls from many hosts at once, each into a directory of its own. A child process for each host
 * runs the pull from one host, so no host can fail or hold up another.
 */
#ifndef SRC_TRANSFER_GATHER_H
#define SRC_TRANSFER_GATHER_H

#include "src/transfer/client.h"

/*
 * Each host gets a row, which the caller frees, or a failure. It may get neither if this fails,
 * which it does only for what concerns all hosts.
 */
int gather_run(struct transfer *transfer, struct chain_host *const *hosts, size_t count,
               struct error *err);

#endif
