/* The client's run of a transfer whose job is ready. */
#ifndef SRC_CLIENT_TRANSFER_RUN_H
#define SRC_CLIENT_TRANSFER_RUN_H

#include "src/config/node.h"
#include "src/fs/job.h"

struct transfer {
    struct job job;
    struct msg_transfer request;
    bool empties_manifest, resumable, shows_progress;
};

/* Adds the row to the report. It closes the job, even if `err` is set. */
int transfer_run(struct transfer *transfer, const struct session_options *options,
                 struct report *report, struct error *err);

#endif
