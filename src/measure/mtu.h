/*
 * Finds a path that silently drops large packets, as one with too small an MTU does. Small
 * messages pass there and large ones never arrive, so a run would only time out.
 */
#ifndef SRC_MEASURE_MTU_H
#define SRC_MEASURE_MTU_H

#include "src/measure/driver.h"

/*
 * Call it before the sweep's first row. It sends one large message each way on every link that
 * crosses a network. If that does not arrive at once, the link fails with CAUSE_OVERDUE, and its
 * runners end.
 */
int mtu_check(struct sweep *sweep, struct error *err);

/*
 * If the set has failed with CAUSE_OVERDUE, this clears the failure and makes it the only set that
 * gets orders. Returns true if it did so and both nodes are still present.
 */
bool mtu_clear_overdue(struct coordinator *coordinator, struct node_set *set, struct error *err);

/*
 * Returns the largest message that passes on the sweep's only set. It returns 0 if there is no such
 * limit, as on a link that is slow or was cut for a moment. A `guess` that is right saves time.
 */
uint64_t mtu_find_largest(struct sweep *sweep, uint64_t guess, struct error *err);

/* Sets an error that says what was found: CAUSE_MTU if that explains it, or CAUSE_LARGE_LOST. */
void mtu_fail(const struct node_set *set, uint64_t largest, struct error *err);

#endif
