/* The steps of an end that receives files. pack.h describes what arrives. */
#ifndef SRC_TRANSFER_UNPACK_H
#define SRC_TRANSFER_UNPACK_H

#include "src/transfer/stripe.h"

/* Gets the file list, checks it against the target, and makes the directories. */
int unpack_prepare(struct stripe *stripe, struct error *err);

/* Splits the incoming data into the listed files, in the partial directory. */
int unpack_files(struct stripe *stripe, struct error *err);

int unpack_commit(struct stripe *stripe, struct error *err);

#endif
