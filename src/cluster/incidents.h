/*
 * Finds when work stopped, and dates it on the coordinator's clock.
 *
 * A stall is a period in which a set's runners had an order, and none made progress. On each node,
 * a progress watch samples the runners' counters, so the timed loops do nothing for it. On the
 * coordinator, a stall finder joins what all nodes have noted.
 *
 * An outage is a period in which a node's control connection was cut. The node sends its time at a
 * steady pace, and the stamps that it sent during a cut arrive late. A node that is only stopped or
 * busy sends none meanwhile.
 */
#ifndef SRC_CLUSTER_INCIDENTS_H
#define SRC_CLUSTER_INCIDENTS_H

#include "lib/clock.h"
#include "src/cluster/runner_set.h"

/* A queue or a lost packet may delay a stamp for a while. This takes three losses in a row. */
#define LEAST_OUTAGE_NS (800 * NS_PER_MS)

/* A period of time, in nanoseconds. */
struct span {
    int64_t start, end;
};

/* A list. It starts zeroed. */
struct spans {
    struct span *each;
    size_t count;
};

static inline int64_t span_length(struct span span)
{
    return span.end - span.start;
}

/* How much of `span` the list covers. The spans of the list must not overlap each other. */
int64_t spans_overlap(const struct spans *spans, struct span span);

void spans_append(struct spans *spans, struct span span);

/* Frees the list, and leaves it empty. */
void spans_clear(struct spans *spans);

enum incident_kind {
    INCIDENT_STALL,
    INCIDENT_OUTAGE,
    INCIDENT_FAILURE,
};

struct incident {
    enum incident_kind kind;
    struct span span;
};

/* A list, in the order in which they were found. It starts zeroed. */
struct incidents {
    struct incident *each;
    size_t count;
};

void incidents_add(struct incidents *list, enum incident_kind kind, struct span span);

/* Returns the last one of that kind, or NULL. */
const struct incident *incidents_last(const struct incidents *list, enum incident_kind kind);

/* Returns how many nanoseconds of `span` those of that kind cover. */
int64_t incidents_overlap(const struct incidents *list, enum incident_kind kind, struct span span);

/* Frees the list, and leaves it empty. */
void incidents_clear(struct incidents *list);

/* It starts zeroed. */
struct progress_watch {
    size_t busy_runners; /* that have an order; with none, nothing is sampled */
    int64_t least_stall;
    int64_t ordered_at, sampled_at;
    uint64_t progress, cpu_time; /* at the last sample */
    struct spans moved;          /* since the last report */
};

/* Call it for each runner that gets an order to be watched. */
void progress_watch_begin(struct progress_watch *watch, const struct runner_set *runners,
                          int64_t least_stall);

/* When the next sample is due, or NEVER. */
int64_t progress_watch_due(const struct progress_watch *watch);
void progress_watch_sample(struct progress_watch *watch, const struct runner_set *runners);

/* If an order is watched, this counts one runner as done, and adds "watch" to its reply. */
void progress_watch_report(struct progress_watch *watch, const struct runner_set *runners,
                           cJSON *reply);

/* For when the runners are gone. */
void progress_watch_reset(struct progress_watch *watch);

/* What must be added to a node's clock to get the coordinator's. It starts zeroed. */
struct clock_offset {
    bool is_known;
    int64_t ns;
};

/* It starts zeroed, but for `least`. */
struct stall_finder {
    int64_t least; /* a shorter pause is no stall */
    /* If not 0, the time between orders counts too, and nothing has moved since this time. */
    int64_t still_since;
    struct incidents stalls; /* in order; the owner takes them out */
    /* The rest is about the current order. */
    int64_t ordered_at;
    struct span common; /* from when the last node got it, until the last one answered */
    struct spans moved;
};

/* Call it just before the order is sent. */
void stall_finder_begin(struct stall_finder *finder);

/* Reads the "watch" of a new reply, and corrects the offset by it. `finder` may be NULL. */
int stall_finder_read(struct stall_finder *finder, struct clock_offset *offset, const cJSON *reply,
                      struct error *err);

/* Call it when no more replies will come. */
void stall_finder_end(struct stall_finder *finder);

void stall_finder_close(struct stall_finder *finder);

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
