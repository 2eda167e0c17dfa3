#include "src/measure/batch_progress.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"

static const struct node *timing_node(const struct timing *timing, enum side side)
{
    return &timing->set->nodes[row_timed_side(timing->row, side)];
}

/* A node's time is clamped to the span from the order to the last reply. */
static int64_t on_own_clock(const struct timing *timing, const struct node *node, uint64_t time)
{
    const int64_t offset = timing->sweep->coordinator->members[node->member].clock_offset.ns;
    const int64_t own = (int64_t)MIN(time, INT64_MAX / 2) + offset;
    return MAX(timing->set->stall_finder->ordered_at, MIN(own, timing->ended_at));
}

static struct span runner_span(const struct timing *timing, enum side side, size_t runner)
{
    const struct node *node = timing_node(timing, side);
    const struct msg_ran *ran = &node->replies[runner].ran;
    return (struct span){on_own_clock(timing, node, ran->start),
                         on_own_clock(timing, node, MAX(ran->start, ran->end))};
}

struct span batch_progress_span(const struct timing *timing)
{
    struct span whole = {NEVER, 0};
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++) {
        for (size_t runner = 0; runner < timing->set->runners; runner++) {
            const struct span span = runner_span(timing, side, runner);
            whole = (struct span){MIN(whole.start, span.start), MAX(whole.end, span.end)};
        }
    }
    return whole;
}

/* The share of a part's work that was done at `time`, which is within the part. */
static double share_done(struct span part, const struct spans *stalls, int64_t time)
{
    const struct span before = {part.start, time};
    const int64_t moving = span_length(part) - spans_overlap(stalls, part);
    return moving <= 0
               ? 0
               : (double)(span_length(before) - spans_overlap(stalls, before)) / (double)moving;
}

static double runner_progress_at(const struct timing *timing, enum side side, size_t runner,
                                 int64_t time)
{
    const struct span whole = runner_span(timing, side, runner);
    const cJSON *marks = timing_node(timing, side)->replies[runner].ran.marks;
    struct span part = whole;
    double before = 0;
    double after = (double)timing->count[side];
    if (time <= whole.start || time >= whole.end)
        return time >= whole.end ? after : 0;
    for (const cJSON *mark = cJSON_GetArrayItem(marks, 0); mark != NULL && mark->next != NULL;
         mark = mark->next->next) {
        const double ns = fmax(0, fmin(mark->next->valuedouble, (double)span_length(whole)));
        const double done = fmax(before, fmin(mark->valuedouble, after));
        if (whole.start + (int64_t)ns > time) {
            part.end = whole.start + (int64_t)ns;
            after = done;
            break;
        }
        part.start = whole.start + (int64_t)ns;
        before = done;
    }
    return before + (after - before) * share_done(part, &timing->set->stall_finder->stalls, time);
}

double batch_progress_at(const struct timing *timing, int64_t time)
{
    double done = 0;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT && timing->count[side] > 0; side++)
        for (size_t runner = 0; runner < timing->set->runners; runner++)
            done += runner_progress_at(timing, side, runner, time);
    return done;
}
