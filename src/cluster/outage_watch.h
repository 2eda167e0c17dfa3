/*
 * Finds when a control connection was cut. The node sends its time at a steady pace, and the stamps
 * that it sent during a cut arrive late. A node that is only stopped or busy sends none meanwhile.
 */
#ifndef SRC_CLUSTER_OUTAGE_WATCH_H
#define SRC_CLUSTER_OUTAGE_WATCH_H

#include <stdbool.h>

#include "lib/clock.h"
#include "src/base/spans.h"

/* A queue or a lost packet may delay a stamp for a while. This takes three losses in a row. */
#define LEAST_OUTAGE_NS (800 * NS_PER_MS)

/* It starts zeroed. */
struct outage_watch {
    int64_t quiet_at;     /* when the connection was last seen to have nothing to read */
    int64_t stamped_at;   /* when the last stamp came, or 0 */
    int64_t usual_trip;   /* from a stamp's time to its arrival, with the clocks' difference */
    struct spans outages; /* the owner takes them out */
};

/* `sent_at` is on the node's clock. */
void outage_watch_take(struct outage_watch *watch, uint64_t sent_at);

#endif
