/* The contents of the listed files go back to back, so that small files share a chunk. */
#ifndef SRC_TRANSFER_FILES_H
#define SRC_TRANSFER_FILES_H

#include "src/transfer/stripe.h"

/* Sends the stripe's share, and adds each file to the manifest if there is one. */
int files_pack(struct stripe *stripe, struct error *err);

/* Splits what arrives into the listed files, in the partial directory. */
int files_unpack(struct stripe *stripe, struct error *err);

#endif
