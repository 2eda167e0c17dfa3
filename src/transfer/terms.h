/* Applies what the server has answered to the client's job. */
#ifndef SRC_TRANSFER_TERMS_H
#define SRC_TRANSFER_TERMS_H

#include "src/transfer/transfer_run.h"

/* If the client receives files, this opens `receiver`. */
int terms_apply(const struct node_set *set, struct transfer *transfer, struct receiver *receiver,
                struct error *err);

#endif
