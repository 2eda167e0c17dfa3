/* Forwards the input to a connection, and the received data to the output. */
#ifndef SRC_TRANSFER_FORWARD_H
#define SRC_TRANSFER_FORWARD_H

#include "src/transfer/connection.h"

/*
 * Sets the counts in `totals`, and closes the endpoint. "WHEN IT ENDS" in ucxtool-cat(1) says when
 * it returns. If the counts show dropped messages, the caller must fail.
 */
int forward_run(struct cat_connection *connection, struct msg_cat_moved *totals, struct error *err);

#endif
