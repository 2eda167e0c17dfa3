/* A runner's part in a transfer: one connection, and its share of the job. */
#ifndef SRC_TRANSFER_LANE_H
#define SRC_TRANSFER_LANE_H

#include <stdio.h>

#include "src/base/json.h"
#include "src/transfer/pump.h"

/* The thread that takes the digests of split files. */
struct digester {
    const struct job *job;
    ssize_t count;
    struct digest last;
    struct error err;
};

struct lane {
    const struct job *job;
    size_t index;
    struct memory memory;
    struct worker worker;
    struct endpoint endpoint;
    struct pump pump;
    size_t next_step;
    FILE *inventory;     /* when resuming; see resume.h */
    uint64_t kept;       /* bytes that the receiver already had */
    uint64_t flag_bytes; /* sent to say which */
    /* Of the job's one file, when that is not the same as all that crossed. */
    bool has_file_digest;
    struct digest file_digest;
    struct digester digester;
};

void lane_init(struct lane *lane, struct board *board);

/* The worker that must keep going between orders, or NULL. */
struct worker *lane_worker(struct lane *lane);

int lane_carry_out(struct lane *lane, const cJSON *order, cJSON *reply, struct error *err);
void lane_close(struct lane *lane);

#endif
