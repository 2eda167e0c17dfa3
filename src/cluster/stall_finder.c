#include "src/cluster/stall_finder.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/cluster/message.h"
#include "src/cluster/progress_watch.h"

enum {
    /* Progress for fewer samples than this, such as a retransmission, does not end a stall. */
    LEAST_SAMPLES = 3
};

void stall_finder_begin(struct stall_finder *finder)
{
    finder->ordered_at = clock_ns();
    finder->common = (struct span){0};
    spans_clear(&finder->moved);
}

/*
 * The node got the order after it was sent, and answered before the reply came. Moving the offset
 * only as far as that demands follows the clocks' drift, and ignores a frame that was held up.
 */
static void correct_offset(struct clock_offset *offset, int64_t least, int64_t most)
{
    offset->ns = offset->is_known ? MAX(least, MIN(offset->ns, most)) : least + (most - least) / 2;
    offset->is_known = true;
}

void stall_finder_read(struct stall_finder *finder, struct clock_offset *offset, const cJSON *reply)
{
    const int64_t now = clock_ns();
    struct message message;
    if (msg_decode_part(&message, MSG_WATCH, json_get(reply, "watch"), &(struct error){0}) != 0)
        return;
    const int64_t node_start = (int64_t)MIN(message.watch.ordered_at, INT64_MAX / 2);
    const int64_t ns = (int64_t)MIN(message.watch.ns, (uint64_t)(now - finder->ordered_at));
    correct_offset(offset, finder->ordered_at - node_start, now - ns - node_start);
    const int64_t start = node_start + offset->ns;
    finder->common.start = MAX(finder->common.start, start);
    finder->common.end = MAX(finder->common.end, start + ns);
    for (const cJSON *item = message.watch.moved->child; item != NULL && item->next != NULL;
         item = item->next->next)
        spans_append(
            &finder->moved,
            (struct span){start + (int64_t)fmax(0, fmin(item->valuedouble, (double)ns)),
                          start + (int64_t)fmax(0, fmin(item->next->valuedouble, (double)ns))});
}

static void add_pause(struct stall_finder *finder, struct span pause)
{
    if (span_length(pause) >= finder->least)
        spans_join(&finder->stalls, pause, LEAST_SAMPLES * progress_watch_period(finder->least));
}

void stall_finder_end(struct stall_finder *finder)
{
    const bool is_continuous = finder->still_since != 0;
    int64_t since = is_continuous ? finder->still_since : finder->common.start;
    spans_sort(&finder->moved);
    for (size_t i = 0; i < finder->moved.count; i++) {
        add_pause(finder, (struct span){since, finder->moved.each[i].start});
        since = MAX(since, finder->moved.each[i].end);
    }
    add_pause(finder, (struct span){since, finder->common.end});
    if (is_continuous)
        finder->still_since = since;
    finder->common = (struct span){0};
    spans_clear(&finder->moved);
}

void stall_finder_close(struct stall_finder *finder)
{
    spans_clear(&finder->stalls);
    spans_clear(&finder->moved);
}
