/*
 * The lists by which the ends agree on what must move. In a chain, each list from the sender is
 * relayed, and each answer is merged with that of the next receiver.
 */
#ifndef SRC_TRANSFER_LISTS_H
#define SRC_TRANSFER_LISTS_H

#include "src/transfer/stripe.h"

/*
 * The sender's and a receiver's way to the file list. If the receivers select, these also carry the
 * digests for --checksum, what the receivers want, and what they change.
 */
int lists_offer_files(struct stripe *stripe, struct error *err);
int lists_select_files(struct stripe *stripe, struct error *err);

/*
 * These let the sender leave out the blocks that the receiver has, from an earlier attempt or in
 * the file that is being replaced. For each extent of a stripe, the receiver sends a 64-bit count
 * of leading blocks, and then their digests. Both ends keep that in `stripe`, and read it along
 * with the file list. In a chain, a digest stays only if all who need the file have it.
 */
int lists_send_blocks(struct stripe *stripe, struct error *err);
int lists_receive_blocks(struct stripe *stripe, struct error *err);

struct listed_blocks {
    uint64_t count;
    uint64_t in_partial; /* at the receiver: the blocks after these are in the old file */
};

/* Goes on to the next extent. Nothing is listed when not resuming. */
struct listed_blocks lists_next_extent(const struct stripe *stripe);

/* A zero digest matches nothing. */
struct digest lists_next_digest(const struct stripe *stripe);

#endif
