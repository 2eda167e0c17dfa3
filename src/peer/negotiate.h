/* Chooses the UCX settings with which surveyed ends can talk, before any starts UCX. */
#ifndef SRC_PEER_NEGOTIATE_H
#define SRC_PEER_NEGOTIATE_H

#include "src/peer/party.h"

int negotiate(const struct company *company, struct error *err);

#endif
