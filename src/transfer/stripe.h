/* A runner's part in a transfer: one connection, and its share of the job. */
#ifndef SRC_TRANSFER_STRIPE_H
#define SRC_TRANSFER_STRIPE_H

#include <stdio.h>

#include "src/fs/selection.h"
#include "src/transfer/copy_loop.h"

struct stripe {
    const struct job *job;
    const struct role_steps *role;
    size_t index;
    struct memory memory;
    struct worker worker;
    struct endpoint endpoint;
    struct copy_loop loop;
    /* To the next receiver of a chain. It is open if `loop.onward` is set. */
    struct endpoint next_endpoint;
    struct copy_loop next;
    FILE *blocks; /* when resuming; see lists.h */
    /* In bytes of the files that this end reads or writes: */
    uint64_t written;           /* that have arrived */
    uint64_t kept;              /* that the receiver already had */
    uint64_t holes;             /* that were left out as zeros */
    uint64_t flag_bytes;        /* of block flags and page maps */
    struct selection selection; /* at the first stripe of a receiver that selects */
    /* The digest of the job's one file, if it differs from the digest of the payload. */
    bool has_file_digest;
    struct digest file_digest;
};

#endif
