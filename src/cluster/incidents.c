#include "src/cluster/incidents.h"

#include <math.h>
#include <sys/param.h>

#include "src/cluster/message.h"

enum {
    SAMPLES_IN_STALL = 10,
    /* Progress for fewer samples than this, such as a retransmission, does not end a stall. */
    LEAST_SAMPLES = 3,
    MAX_SPANS = 1024,     /* that a watch holds; later ones are joined to the last */
    DRIFT_DIVISOR = 1000, /* two clocks may drift apart by one part in this many */
};

static int64_t span_overlap(struct span one, struct span other)
{
    const int64_t start = MAX(one.start, other.start);
    const int64_t end = MIN(one.end, other.end);
    return end > start ? end - start : 0;
}

int64_t spans_overlap(const struct spans *spans, struct span span)
{
    int64_t sum = 0;
    for (size_t i = 0; i < spans->count; i++)
        sum += span_overlap(spans->each[i], span);
    return sum;
}

void spans_append(struct spans *spans, struct span span)
{
    spans->each = array_grow(spans->each, spans->count, sizeof(span));
    spans->each[spans->count++] = span;
}

/* Appends it, or extends the last one if that ends less than `gap` before it starts. */
static void spans_join(struct spans *spans, struct span span, int64_t gap)
{
    struct span *last = spans->count == 0 ? NULL : &spans->each[spans->count - 1];
    if (last != NULL && span.start - last->end < gap)
        last->end = MAX(last->end, span.end);
    else
        spans_append(spans, span);
}

static int by_start(const void *left, const void *right)
{
    const int64_t a = ((const struct span *)left)->start;
    const int64_t b = ((const struct span *)right)->start;
    return (a > b) - (a < b);
}

void spans_clear(struct spans *spans)
{
    free(spans->each);
    *spans = (struct spans){0};
}

void incidents_add(struct incidents *list, enum incident_kind kind, struct span span)
{
    list->each = array_grow(list->each, list->count, sizeof(*list->each));
    list->each[list->count++] = (struct incident){kind, span};
}

const struct incident *incidents_last(const struct incidents *list, enum incident_kind kind)
{
    for (size_t i = list->count; i-- > 0;)
        if (list->each[i].kind == kind)
            return &list->each[i];
    return NULL;
}

int64_t incidents_overlap(const struct incidents *list, enum incident_kind kind, struct span span)
{
    int64_t ns = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->each[i].kind == kind)
            ns += span_overlap(list->each[i].span, span);
    return ns;
}

void incidents_clear(struct incidents *list)
{
    free(list->each);
    *list = (struct incidents){0};
}

/* The time between two samples, which is how exactly a stall of that length is dated. */
static int64_t sample_period(int64_t least_stall)
{
    return MAX(NS_PER_MS, least_stall / SAMPLES_IN_STALL);
}

void progress_watch_begin(struct progress_watch *watch, const struct runner_set *runners,
                          int64_t least_stall)
{
    if (watch->busy_runners++ > 0)
        return;
    watch->least_stall = least_stall;
    watch->ordered_at = watch->sampled_at = clock_ns();
    watch->progress = runner_set_progress(runners);
    watch->cpu_time = runner_set_cpu_time(runners);
}

int64_t progress_watch_due(const struct progress_watch *watch)
{
    return watch->busy_runners == 0 ? NEVER : watch->sampled_at + sample_period(watch->least_stall);
}

/*
 * A sample may be late. If the runners have run meanwhile, they count as having moved all that
 * time. If they have not, the whole node was stopped, and that is a stall.
 */
void progress_watch_sample(struct progress_watch *watch, const struct runner_set *runners)
{
    const uint64_t progress = runner_set_progress(runners);
    const uint64_t cpu_time = runner_set_cpu_time(runners);
    const int64_t now = clock_ns();
    const int64_t used = cpu_time > watch->cpu_time ? (int64_t)(cpu_time - watch->cpu_time) : 0;
    const int64_t longest = MAX(sample_period(watch->least_stall), 2 * used);
    if (progress != watch->progress)
        spans_join(&watch->moved, (struct span){MAX(watch->sampled_at, now - longest), now},
                   watch->moved.count < MAX_SPANS ? watch->least_stall / 2 : NEVER);
    watch->sampled_at = now;
    watch->progress = progress;
    watch->cpu_time = cpu_time;
}

void progress_watch_report(struct progress_watch *watch, const struct runner_set *runners,
                           cJSON *reply)
{
    if (watch->busy_runners == 0)
        return;
    progress_watch_sample(watch, runners);
    watch->busy_runners--;
    cJSON *moved = cJSON_CreateArray();
    for (size_t i = 0; i < watch->moved.count; i++) {
        const struct span span = watch->moved.each[i];
        cJSON_AddItemToArray(moved, cJSON_CreateNumber((double)(span.start - watch->ordered_at)));
        cJSON_AddItemToArray(moved, cJSON_CreateNumber((double)(span.end - watch->ordered_at)));
    }
    spans_clear(&watch->moved);
    json_set(
        reply, "watch",
        MSG_ENCODE(MSG_WATCH, .watch = {(uint64_t)watch->ordered_at,
                                        (uint64_t)(watch->sampled_at - watch->ordered_at), moved}));
    cJSON_Delete(moved);
}

void progress_watch_reset(struct progress_watch *watch)
{
    spans_clear(&watch->moved);
    watch->busy_runners = 0;
}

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

int stall_finder_read(struct stall_finder *finder, struct clock_offset *offset, const cJSON *reply,
                      struct error *err)
{
    const int64_t now = clock_ns();
    struct message message;
    if (finder == NULL || json_get(reply, "watch") == NULL)
        return 0;
    if (msg_decode_part(&message, MSG_WATCH, json_get(reply, "watch"), err) != 0)
        return -1;
    const int64_t node_start = (int64_t)MIN(message.watch.ordered_at, INT64_MAX / 2);
    const int64_t ns = (int64_t)MIN(message.watch.ns, (uint64_t)(now - finder->ordered_at));
    correct_offset(offset, finder->ordered_at - node_start, now - ns - node_start);
    const int64_t start = node_start + offset->ns;
    finder->common.start = MAX(finder->common.start, start);
    finder->common.end = MAX(finder->common.end, start + ns);
    for (const cJSON *item = message.watch.moved->child; item != NULL; item = item->next->next) {
        if (!cJSON_IsNumber(item) || !cJSON_IsNumber(item->next))
            return fail(err, ERROR_PEER, "the times in a 'watch' message are not pairs of numbers");
        spans_append(
            &finder->moved,
            (struct span){start + (int64_t)fmax(0, fmin(item->valuedouble, (double)ns)),
                          start + (int64_t)fmax(0, fmin(item->next->valuedouble, (double)ns))});
    }
    return 0;
}

static void add_pause(struct stall_finder *finder, struct span pause)
{
    struct incidents *stalls = &finder->stalls;
    struct span *last = stalls->count == 0 ? NULL : &stalls->each[stalls->count - 1].span;
    if (span_length(pause) < finder->least)
        return;
    if (last != NULL && pause.start - last->end < LEAST_SAMPLES * sample_period(finder->least))
        last->end = MAX(last->end, pause.end);
    else
        incidents_add(stalls, INCIDENT_STALL, pause);
}

void stall_finder_end(struct stall_finder *finder)
{
    const bool is_continuous = finder->still_since != 0;
    int64_t since = is_continuous ? finder->still_since : finder->common.start;
    if (finder->moved.count > 1)
        qsort(finder->moved.each, finder->moved.count, sizeof(struct span), by_start);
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
    incidents_clear(&finder->stalls);
    spans_clear(&finder->moved);
}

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
                   watch->outages.count < MAX_SPANS ? 1 : NEVER);
    watch->stamped_at = now;
}
