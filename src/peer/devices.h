/* Which network devices an end's UCX uses. */
#ifndef SRC_PEER_DEVICES_H
#define SRC_PEER_DEVICES_H

#include "src/peer/party.h"

/*
 * Checks the devices that were asked for against the survey. With none asked for, it takes every
 * RDMA port and the control connection's interface; on loopback, "lo" alone, unless UCX_TLS names
 * an RDMA transport.
 */
int devices_choose(struct party *party, struct error *err);

#endif
