/* The client's run of a transfer whose job is ready. */
#ifndef SRC_TRANSFER_TRANSFER_RUN_H
#define SRC_TRANSFER_TRANSFER_RUN_H

#include "src/cluster/session.h"
#include "src/transfer/receiver.h"

struct transfer {
    struct job job;
    struct msg_transfer request; /* it gets its size and its policy from the job */
    const char *destination;     /* of a sync that pulls, or NULL */
    double most_bytes_per_s;     /* or 0 */
    bool empties_manifest, shows_progress;
};

/* Adds the row to the report. It closes the job, even if `err` is set. */
int transfer_run(struct transfer *transfer, const struct session_options *options,
                 struct report *report, struct error *err);

/*
 * Sends to the hosts of a chain, and leaves the job open. Each host gets a row or a failure, or
 * neither if it is deferred or the transfer broke off. `err` has the reason for that.
 */
int transfer_run_chain(struct transfer *transfer, struct chain *chain,
                       const struct session_options *options, struct report *report,
                       struct error *err);

#endif
