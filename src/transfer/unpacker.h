/* Splits the incoming data into the listed files, in the partial directory. */
#ifndef SRC_TRANSFER_UNPACKER_H
#define SRC_TRANSFER_UNPACKER_H

#include "src/transfer/stripe.h"

int unpacker_run(struct stripe *stripe, struct error *err);

#endif
