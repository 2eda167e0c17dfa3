/* Which network devices an end's UCX uses. */
#ifndef SRC_PEER_DEVICES_H
#define SRC_PEER_DEVICES_H

#include "src/peer/session.h"

/*
 * Checks the devices that were asked for against the survey. With none asked for, it takes every
 * RDMA port and the control connection's interface; on loopback, "lo" alone.
 */
int devices_choose(struct session *session, enum side side, struct error *err);

#endif
