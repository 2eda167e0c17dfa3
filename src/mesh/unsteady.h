/* Names the hosts and links that work now, but had stalls, failures or outages; see evidence.h. */
#ifndef SRC_MESH_UNSTEADY_H
#define SRC_MESH_UNSTEADY_H

#include "src/mesh/fabric.h"

/*
 * Measures the ends of the links that have evidence with other partners, for a few seconds. That
 * shows whether a host is at fault.
 */
int unsteady_follow_up(struct fabric *fabric, struct error *err);

/* Adds the suspects, and clears the hosts' evidence. Call it after the slow and dead are known. */
void unsteady_judge(struct fabric *fabric);

#endif
