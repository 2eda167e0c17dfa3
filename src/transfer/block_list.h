/*
 * Lets the sender leave out the blocks that the receiver has, from an earlier attempt or in the
 * file that is being replaced. For each extent of a stripe, the receiver sends a 64-bit count of
 * leading blocks, and then their digests. Both ends read that along with the file list.
 *
 * In a chain, each receiver merges the next one's list with its own. A digest stays only if all who
 * need the file have it.
 */
#ifndef SRC_TRANSFER_BLOCK_LIST_H
#define SRC_TRANSFER_BLOCK_LIST_H

#include "src/transfer/stripe.h"

/* The receiver calls the first and the sender the second. Both keep their list in `stripe`. */
int block_list_send(struct stripe *stripe, struct error *err);
int block_list_receive(struct stripe *stripe, struct error *err);

struct listed_blocks {
    uint64_t count;
    uint64_t in_partial; /* at the receiver: the blocks after these are in the old file */
};

/* Goes on to the next extent. Nothing is listed when not resuming. */
struct listed_blocks block_list_next_extent(const struct stripe *stripe);

/* A zero digest matches nothing. */
struct digest block_list_next_digest(const struct stripe *stripe);

#endif
