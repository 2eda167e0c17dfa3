/* What the client makes of the servers' answers to its request. */
#ifndef SRC_TRANSFER_TERMS_H
#define SRC_TRANSFER_TERMS_H

#include "src/transfer/client.h"
#include "src/transfer/receiver.h"

/*
 * Applies the servers' answers to the job, whose `stripes` are then the most that all ends allow.
 * If this end receives files, it opens `receiver`.
 */
int terms_apply(const struct node_set *set, struct transfer *transfer, struct receiver *receiver,
                struct error *err);

/* Takes what a server that sends says of its sources. */
int terms_take_listing(struct report *report, const struct msg_terms *terms, struct error *err);

void terms_warn_of_stale(struct report *report, const char *name);

#endif
