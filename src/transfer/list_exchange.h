/*
 * Gives both ends the file list. If the receivers select, this also carries the digests for
 * --checksum, what they want, and what they change; see selection.h. In a chain, each list from the
 * sender is relayed, and each answer is merged with that of the next receiver.
 */
#ifndef SRC_TRANSFER_LIST_EXCHANGE_H
#define SRC_TRANSFER_LIST_EXCHANGE_H

#include "src/transfer/stripe.h"

/* The sender calls the first, and a receiver the second. */
int list_exchange_offer(struct stripe *stripe, struct error *err);
int list_exchange_answer(struct stripe *stripe, struct error *err);

#endif
