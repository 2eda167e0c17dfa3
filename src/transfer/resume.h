/*
 * The receiver's inventory of a partial transfer: for each extent of a stripe, a 64-bit count of
 * the blocks that it has from the start, and their digests. Both ends read it beside the file list.
 * In place of each such block the sender puts one byte, and the block only if it differs.
 */
#ifndef SRC_TRANSFER_RESUME_H
#define SRC_TRANSFER_RESUME_H

#include "src/transfer/stripe.h"

enum resume_flag {
    RESUME_KEEP = 'k',
    RESUME_RESEND = 'r',
};

/* The two ends' parts. Each leaves the inventory in the stripe. */
int resume_offer(struct stripe *stripe, struct error *err);
int resume_hear(struct stripe *stripe, struct error *err);

/* How many blocks the next extent has in the inventory; 0 when not resuming. */
uint64_t resume_next_count(struct stripe *stripe);
struct digest resume_next_digest(struct stripe *stripe);

#endif
