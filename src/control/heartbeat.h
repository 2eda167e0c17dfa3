/* When a process must next show that it is alive, to others that wait for it. */
#ifndef SRC_CONTROL_HEARTBEAT_H
#define SRC_CONTROL_HEARTBEAT_H

#include <stdbool.h>
#include <stdint.h>

struct heartbeat {
    int64_t interval, due_at;
};

/* The first beat is due at once. */
struct heartbeat heartbeat_start(int64_t timeout);

/* Whether a beat is due, in which case the next one is scheduled. */
bool heartbeat_take(struct heartbeat *heartbeat, int64_t now);

/* Whether this process has missed several, as when it was stopped. That time is nobody's silence.
 */
bool heartbeat_was_away(const struct heartbeat *heartbeat, int64_t now);

#endif
