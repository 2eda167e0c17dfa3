#include "lib/clock.h"

enum {
    MARK_TRIES = 5
};

int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t clock_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* Takes the fastest of a few readings, in case the process is preempted during one. */
struct clock_mark clock_mark(void)
{
    struct clock_mark best = {0};
    int64_t best_width = NEVER;
    for (int i = 0; i < MARK_TRIES; i++) {
        const int64_t before = clock_ns();
        const uint64_t ticks = clock_ticks();
        const int64_t width = clock_ns() - before;
        if (width < best_width) {
            best_width = width;
            best = (struct clock_mark){.ns = before + width / 2, .ticks = ticks};
        }
    }
    return best;
}

double clock_ns_per_tick(struct clock_mark mark)
{
    const struct clock_mark now = clock_mark();
    return (double)(now.ns - mark.ns) / (double)(now.ticks - mark.ticks);
}
