/*
 * A runner's part in a transfer: one connection, and its share of the job. It connects, agrees with
 * the other end on what must move, moves that, and commits. In a chain, each list from the sender
 * is relayed, and each answer is merged with that of the next receiver.
 */
#ifndef SRC_TRANSFER_STRIPE_H
#define SRC_TRANSFER_STRIPE_H

#include <stdio.h>

#include "src/cluster/runner.h"
#include "src/fs/selection.h"
#include "src/transfer/copy_loop.h"

struct stripe {
    const struct job *job;
    size_t index;
    struct memory memory;
    struct worker worker;
    struct copy_loop loop;
    /* To the next receiver of a chain. It is open if `loop.onward` is set. */
    struct copy_loop next;
    FILE *blocks; /* when resuming; see blocks.h */
    /* In bytes of the files that this end reads or writes: */
    uint64_t written;    /* that have arrived */
    uint64_t kept;       /* that the receiver already had */
    uint64_t holes;      /* that were left out as zeros */
    uint64_t flag_bytes; /* of block flags and page maps */
    uint64_t sent;       /* in all rounds, with those */
    uint64_t misses;     /* files of this round; see live.h */
    bool is_later_round;
    struct texts leases;        /* at the first stripe of a sender; see list_notes_add_origin() */
    struct selection selection; /* at the first stripe of a receiver that selects */
    /* The digest of the job's one file, if it differs from the digest of the payload. */
    bool has_file_digest;
    struct digest file_digest;
};

void transfer_runner_start(struct runner *runner);

typedef int stripe_step(struct stripe *stripe, struct error *err);

/* The ways to move a payload, one for each role. Each is in the file that its name begins with. */
stripe_step files_pack, files_unpack, range_read, range_write, streams_read, streams_write,
    streams_duplex, streams_request, streams_echo, streams_handle;

#endif
