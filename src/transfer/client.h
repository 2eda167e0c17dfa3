/* The client's run of a transfer whose job is ready: the terms, the orders, and the outcome. */
#ifndef SRC_TRANSFER_CLIENT_H
#define SRC_TRANSFER_CLIENT_H

#include "src/cluster/session.h"
#include "src/transfer/transfer.h"

struct transfer {
    const struct transfer_options *options;
    struct session_options session; /* those of the options, with what the transfer adds */
    struct job job;
    struct msg_transfer request; /* it gets its size and its policy from the job */
    bool empties_manifest;
};

/* Adds the row to the report. It closes the job, even if `err` is set. */
int client_run(struct transfer *transfer, struct report *report, struct error *err);

/*
 * Sends to the hosts of a chain, and leaves the job open. Each host gets a row, which the caller
 * frees, or a failure. It gets neither if it is deferred or the transfer broke off. `err` has the
 * reason for that.
 */
int client_run_chain(struct transfer *transfer, struct chain *chain, struct report *report,
                     struct error *err);

#endif
