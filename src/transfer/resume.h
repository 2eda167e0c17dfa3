/*
 * The receiver's inventory of a partial transfer: for each extent of a lane, a 64-bit count of the
 * blocks that it has from the start, and their digests. Both ends read it beside the catalog. In
 * place of each such block the sender puts one byte, and the block only if it differs.
 */
#ifndef SRC_TRANSFER_RESUME_H
#define SRC_TRANSFER_RESUME_H

#include "src/transfer/lane.h"

enum resume_flag {
    RESUME_KEEP = 'k',
    RESUME_RESEND = 'r',
};

/* The two ends' parts. Each leaves the inventory in the lane. */
int resume_offer(struct lane *lane, struct error *err);
int resume_hear(struct lane *lane, struct error *err);

/* How many blocks the next extent has in the inventory; 0 when not resuming. */
uint64_t resume_next_count(struct lane *lane);
struct digest resume_next_digest(struct lane *lane);

#endif
