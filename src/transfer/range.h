/*
 * Reads or writes a range of a region or a file, in place. Locks keep two writers from mixing their
 * data, and keep a reader from seeing half a put. A writer extends its lock upwards as data
 * arrives, and a reader takes its whole lock at once, so they cannot deadlock. The lock of a put
 * ends if the put is cut off, so the put also records its range; see consistency.h.
 */
#ifndef SRC_TRANSFER_RANGE_H
#define SRC_TRANSFER_RANGE_H

#include "src/transfer/stripe.h"

int range_read(struct stripe *stripe, struct error *err);
int range_write(struct stripe *stripe, struct error *err);

#endif
