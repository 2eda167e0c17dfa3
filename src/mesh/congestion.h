/*
 * Finds groups of hosts whose links to each other are slow only when several are used at once, as
 * behind an oversubscribed uplink. It sets the report's "congestion".
 */
#ifndef SRC_MESH_CONGESTION_H
#define SRC_MESH_CONGESTION_H

#include "src/mesh/fabric.h"

/* Keeps the bandwidth of a link's reading, which was taken beside those of other links. */
void congestion_note(const struct fabric *fabric, struct link *link, const struct reading *reading);

/* After all pairs, once the suspects are known. It infers the groups, and tests them. */
int congestion_find(struct fabric *fabric, struct error *err);

/* After a bisection. The groups that it tests are the two halves. */
int congestion_test_halves(struct fabric *fabric, struct error *err);

#endif
