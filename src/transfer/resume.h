/*
 * Resumes a partial transfer. The receiver sends an inventory: for each extent of a stripe, a
 * 64-bit count of the leading blocks that it already has, then their digests. Both ends read the
 * inventory along with the file list. For each listed block the sender sends a one-byte flag,
 * followed by the block only if it differs.
 */
#ifndef SRC_TRANSFER_RESUME_H
#define SRC_TRANSFER_RESUME_H

#include "src/transfer/stripe.h"

enum resume_flag {
    RESUME_KEEP = 'k',
    RESUME_RESEND = 'r',
};

/* The receiver calls the first and the sender the second. Both store the inventory in `stripe`. */
int resume_send_inventory(struct stripe *stripe, struct error *err);
int resume_receive_inventory(struct stripe *stripe, struct error *err);

/* Returns how many blocks the inventory lists for the next extent; 0 when not resuming. */
uint64_t resume_next_count(struct stripe *stripe);
struct digest resume_next_digest(struct stripe *stripe);

#endif
