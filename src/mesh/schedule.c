#include "src/mesh/schedule.h"

#include <string.h>

#include "src/cluster/limits.h"

enum {
    /* All pairs give ranks^2 rows, and the root of an incast has a runner for each sender. */
    MOST_RANKS_FOR_ALL = MAX_RUNNERS,
    /* Two slow hosts could slow every link of this ring alike, so it gets its diagonals too. */
    SQUARE = 4,
};

const char *pattern_name(enum pattern pattern)
{
    static const char *const names[PATTERN_COUNT] = {"pairs", "quick", "incast", "bisection"};
    return names[pattern];
}

uint32_t pattern_most_ranks(enum pattern pattern)
{
    return pattern == PATTERN_PAIRS || pattern == PATTERN_INCAST ? MOST_RANKS_FOR_ALL : MAX_RANKS;
}

static uint32_t rounds_for_pairs(uint32_t ranks)
{
    return ranks - 1 + ranks % 2;
}

uint32_t schedule_steps(const struct schedule *schedule)
{
    if (schedule->ranks < 2)
        return 0;
    if (schedule->pattern == PATTERN_PAIRS)
        return 2 * rounds_for_pairs(schedule->ranks);
    if (schedule->pattern != PATTERN_QUICK)
        return 1;
    return schedule->ranks % 2 == 1 || schedule->ranks == SQUARE ? 3 : 2;
}

/* A round-robin schedule, by the circle method. With an odd count, one rank rests in each round. */
static size_t fill_pairs(uint32_t ranks, uint32_t step, struct probe *probes)
{
    const uint32_t turning = rounds_for_pairs(ranks);
    const uint32_t round = step / 2;
    size_t count = 0;
    if (ranks % 2 == 0)
        probes[count++] = (struct probe){.from = round, .to = ranks - 1};
    for (uint32_t distance = 1; 2 * distance < turning; distance++)
        probes[count++] = (struct probe){.from = (round + distance) % turning,
                                         .to = (round + turning - distance) % turning};
    for (size_t i = 0; i < count && step % 2 == 1; i++)
        probes[i] = (struct probe){.from = probes[i].to, .to = probes[i].from};
    return count;
}

/* Takes every second link of the ring. With an odd count, the last link has its own step. */
static size_t fill_ring(const struct schedule *schedule, uint32_t step, struct probe *probes)
{
    const uint32_t ranks = schedule->ranks;
    const uint32_t end = step == 2 ? ranks : ranks - ranks % 2;
    size_t count = 0;
    for (; step == 2 && ranks == SQUARE && count < 2; count++)
        probes[count] =
            (struct probe){.from = schedule->ring[count], .to = schedule->ring[count + 2]};
    if (count > 0)
        return count;
    for (uint32_t at = step == 2 ? ranks - 1 : step; at < end; at += 2)
        probes[count++] =
            (struct probe){.from = schedule->ring[at], .to = schedule->ring[(at + 1) % ranks]};
    return count;
}

size_t schedule_fill(const struct schedule *schedule, uint32_t step, struct probe *probes)
{
    const uint32_t ranks = schedule->ranks;
    size_t count = 0;
    if (schedule->pattern == PATTERN_PAIRS)
        return fill_pairs(ranks, step, probes);
    if (schedule->pattern == PATTERN_QUICK)
        return fill_ring(schedule, step, probes);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (schedule->pattern == PATTERN_INCAST && rank != schedule->root)
            probes[count++] = (struct probe){.from = rank, .to = schedule->root};
        else if (schedule->pattern == PATTERN_BISECTION && rank < ranks / 2)
            probes[count++] = (struct probe){.from = rank, .to = rank + (ranks + 1) / 2};
    }
    return count;
}

size_t schedule_take_round(struct probe *probes, size_t count, uint32_t ranks)
{
    bool *is_busy = memset(xmalloc(ranks * sizeof(bool)), 0, ranks * sizeof(bool));
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        const struct probe probe = probes[i];
        if (is_busy[probe.from] || is_busy[probe.to])
            continue;
        is_busy[probe.from] = is_busy[probe.to] = true;
        probes[i] = probes[taken];
        probes[taken++] = probe;
    }
    free(is_busy);
    return taken;
}
