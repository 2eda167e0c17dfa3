/* Sends the contents of the listed files back to back, so that small files share a chunk. */
#ifndef SRC_TRANSFER_PACKER_H
#define SRC_TRANSFER_PACKER_H

#include "src/transfer/stripe.h"

/* Whether each file's own digest is needed, for a manifest or for the report. */
bool packer_wants_file_digests(const struct job *job);

int packer_run(struct stripe *stripe, struct error *err);

#endif
