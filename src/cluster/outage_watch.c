#include "src/cluster/outage_watch.h"

#include <sys/param.h>

enum {
    DRIFT_DIVISOR = 1000, /* two clocks may drift apart by one part in this many */
    MAX_OUTAGES = 1024,   /* that wait for the owner; later ones are joined to the last */
};

/*
 * A stamp is late only if it was known not to be there, and not if this process was slow to look.
 */
void outage_watch_take(struct outage_watch *watch, uint64_t sent_at)
{
    const int64_t now = clock_ns();
    const int64_t sent = (int64_t)MIN(sent_at, INT64_MAX / 4);
    const int64_t allowed = watch->usual_trip + (now - watch->stamped_at) / DRIFT_DIVISOR;
    watch->usual_trip = watch->stamped_at == 0 ? now - sent : MIN(now - sent, allowed);
    const int64_t due = MAX(sent + watch->usual_trip, watch->stamped_at - LEAST_OUTAGE_NS);
    if (watch->quiet_at - due >= LEAST_OUTAGE_NS && watch->quiet_at > watch->stamped_at)
        spans_join(&watch->outages, (struct span){due, now},
                   watch->outages.count < MAX_OUTAGES ? 1 : NEVER);
    watch->stamped_at = now;
}
