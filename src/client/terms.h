/* Applies what the server has answered to the client's job. */
#ifndef SRC_CLIENT_TERMS_H
#define SRC_CLIENT_TERMS_H

#include "src/client/transfer_run.h"

/* If the client receives files, this opens `receiver`. */
int terms_apply(const struct node_set *set, struct transfer *transfer, struct receiver *receiver,
                struct error *err);

#endif
