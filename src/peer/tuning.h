/* The settings of --tuned. ucxtool-performance(7) gives what they gain. */
#ifndef SRC_PEER_TUNING_H
#define SRC_PEER_TUNING_H

#include "src/peer/party.h"

/* Tunes for the transport that UCX will choose, and overrides nothing that a user has set. */
void tuning_apply(const struct company *company, bool gives_gpu_memory);

#endif
