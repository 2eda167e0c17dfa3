/*
 * Finds the times in a soak when a link, a host or the whole fabric had less than half its usual
 * speed. A link's first reading may be in a slump too, so the readings are kept and judged later.
 */
#include <math.h>
#include <sys/param.h>

#include "src/base/statistics.h"
#include "src/mesh/fabric.h"

#define SPARED_TOLERANCE 0.25 /* a link that loses less has no part in a slump */
#define LONG_READING_S 10     /* a slump drags a reading out, so one this long is proof enough */

enum {
    LEAST_KEPT = 65536, /* readings, or four passes if that is more */
    LUCKY_DIVISOR = 16, /* one reading in this many may be fast by chance */
};

struct speed {
    struct link *link;
    int64_t at;      /* of its step */
    double cost;     /* as from baseline_cost() */
    bool is_alone;   /* a search has read it, so it may well be faster than in the pattern */
    bool is_single;  /* its step has no other link */
    bool is_long;    /* it counts as a whole streak of readings */
    bool may_be_low; /* within a machine, speed depends on the CPUs that a reading gets */
    bool may_spare;  /* whether it shows that the network has kept its speed */
};

static int by_link_and_cost(const void *left, const void *right)
{
    const struct speed *one = left;
    const struct speed *other = right;
    if (one->link != other->link)
        return (uintptr_t)one->link < (uintptr_t)other->link ? -1 : 1;
    return stats_order(one->cost, other->cost);
}

/*
 * A link's usual speed is that of its first reading, or a better one that it has had twice. For
 * a host's slump once is enough, since that needs several links.
 */
static void find_usual_speeds(const struct speeds *speeds)
{
    struct speeds sorted = {0};
    FOR_EACH (speed, speeds) {
        if (speed->is_alone)
            continue;
        if (speed->link->usual_cost == 0)
            speed->link->usual_cost = speed->link->best_cost = speed->cost;
        *LIST_ADD(&sorted) = *speed;
    }
    if (sorted.count > 0)
        qsort(sorted.each, sorted.count, sizeof(*sorted.each), by_link_and_cost);
    for (size_t first = 0, end = 0; first < sorted.count; first = end) {
        struct link *link = sorted.each[first].link;
        while (end < sorted.count && sorted.each[end].link == link)
            end++;
        const size_t best = first + (end - first) / LUCKY_DIVISOR;
        link->best_cost = fmin(link->best_cost, sorted.each[best].cost);
        link->usual_cost = fmin(link->usual_cost, sorted.each[MIN(best + 1, end - 1)].cost);
    }
    free(sorted.each);
}

static bool is_below(const struct speeds *speeds, double cost, double usual, double tolerance)
{
    const struct baseline scale = {.metric = speeds->metric, .tolerance = tolerance};
    return usual != 0 && baseline_shortfall(&scale, fabs(cost), fabs(usual)) > 1;
}

static bool is_low(const struct fabric *fabric, const struct speed *speed, double usual)
{
    const double tolerance = fmax(SLUMP_TOLERANCE, fabric->options->tolerance);
    return speed->may_be_low && is_below(&fabric->speeds, speed->cost, usual, tolerance);
}

/*
 * Enough low readings in a row are a slump. It counts against their links if another link has kept
 * its speed meanwhile, and otherwise against the whole fabric.
 */
static void extend_streak(struct fabric *fabric, struct streak *streak, const struct speed *speed,
                          double usual)
{
    if (!is_low(fabric, speed, usual)) {
        streak->count = 0;
        return;
    }
    if (streak->count == 0)
        *streak = (struct streak){.since = speed->at, .last_at = speed->at};
    streak->singular += fabric->ranks == 2 || fabric->speeds.spared_at >=
                                                  (speed->is_single ? streak->last_at : speed->at);
    streak->last_at = speed->at;
    streak->links[streak->count++ % SLUMP_READINGS] = speed->link;
    for (size_t i = 0; i < SLUMP_READINGS && streak->count >= SLUMP_READINGS; i++) {
        if (2 * streak->singular < streak->count)
            unsteady_note_general(fabric, "fell below half their usual speed", streak->since);
        else if (fabric->ranks == 2 || !pattern_is_load(fabric->options->pattern))
            unsteady_note_slump(streak->links[i], streak->since);
    }
}

/*
 * A link is seldom read, but each host sends and receives all the time. In a ring it has one link
 * each way, so both make one streak. A link to a slower host may hide a slump, and so ends none.
 */
static void extend_streaks(struct fabric *fabric, const struct speed *speed)
{
    struct link *link = speed->link;
    const uint32_t ends[] = {link->from, link->to};
    const bool is_ring = fabric->options->pattern == PATTERN_QUICK;
    extend_streak(fabric, &link->streak, speed, link->usual_cost);
    if (speed->is_alone || pattern_is_load(fabric->options->pattern))
        return;
    for (size_t end = 0; end < 2; end++)
        if (fabric_is_partner(fabric, ends[end], ends[!end]) ||
            (speed->may_spare && is_low(fabric, speed, link->best_cost)))
            extend_streak(fabric, &fabric->hosts[ends[end]].streaks[is_ring ? 0 : end], speed,
                          link->best_cost);
}

void slumps_find(struct fabric *fabric)
{
    struct speeds *speeds = &fabric->speeds;
    find_usual_speeds(speeds);
    for (size_t i = 0, seen = 0; i < speeds->count; i++) {
        for (; seen < speeds->count && speeds->each[seen].at <= speeds->each[i].at; seen++) {
            const struct speed *speed = &speeds->each[seen];
            if (speed->may_spare &&
                !is_below(speeds, speed->cost, speed->link->usual_cost, SPARED_TOLERANCE))
                speeds->spared_at = speed->at;
        }
        for (int times = speeds->each[i].is_long ? SLUMP_READINGS : 1; times > 0; times--)
            extend_streaks(fabric, &speeds->each[i]);
    }
    free(speeds->each);
    *speeds = (struct speeds){.spared_at = speeds->spared_at};
}

/* It takes the last row of the plan. A stall makes a reading slow too, and is evidence by itself.
 */
void slumps_note(struct fabric *fabric, const struct probes *probes)
{
    FOR_EACH (probe, probes) {
        const struct reading *reading = &probe->reading;
        const struct result_list *rows = soak_rows(probe->link);
        if (probe->link->history == NULL || !reading_is_whole(reading) ||
            reading_has_stalled(reading) || reading_is_disturbed(reading))
            continue;
        const struct result *row = &reading->rows.each[reading->rows.count - 1];
        if (!text_is(row->id, rows->each[rows->count - 1].id))
            continue;
        const struct baseline scale = {.metric = fabric->speeds.metric = result_metric(row)};
        *LIST_ADD(&fabric->speeds) = (struct speed){
            probe->link,
            probes->each->reading.at,
            baseline_cost(&scale, result_figure(row, scale.metric)),
            .is_alone = row->alone,
            .is_single = probes->count == 1,
            .is_long = row->seconds >= LONG_READING_S,
            .may_be_low = reading_scope(reading) != SCOPE_LOCAL ||
                          fabric_judge(fabric, probe->link, reading).baseline != NULL,
            .may_spare = !reading->is_internal || !fabric->has_several_hosts};
    }
    if (fabric->speeds.count > MAX(LEAST_KEPT, 4 * fabric->links.count))
        slumps_find(fabric);
}
