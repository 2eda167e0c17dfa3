#include "src/control/heartbeat.h"

#include <sys/param.h>

#include "lib/clock.h"

struct heartbeat heartbeat_start(int64_t timeout)
{
    return (struct heartbeat){MAX(NS_PER_MS, MIN(NS_PER_S, timeout / 10)), clock_ns()};
}

bool heartbeat_take(struct heartbeat *heartbeat, int64_t now)
{
    if (now < heartbeat->due_at)
        return false;
    heartbeat->due_at = now + heartbeat->interval;
    return true;
}

bool heartbeat_was_away(const struct heartbeat *heartbeat, int64_t now)
{
    return now - heartbeat->due_at > 4 * heartbeat->interval;
}
