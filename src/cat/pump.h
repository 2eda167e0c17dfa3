/* Moves the input to a connection, and what arrives to the output, until one side is done. */
#ifndef SRC_CAT_PUMP_H
#define SRC_CAT_PUMP_H

#include "src/cat/connection.h"

/* "WHEN IT ENDS" in ucxtool-cat(1) gives the rules. It sets the counts of `totals`. */
int pump_run(struct cat_connection *connection, struct msg_cat_moved *totals, struct error *err);

#endif
