#include "src/cluster/progress_watch.h"

#include <sys/param.h>

#include "lib/clock.h"
#include "src/cluster/message.h"

enum {
    SAMPLES_IN_STALL = 10,
    MAX_SPANS = 1024, /* in one report; later ones are joined to the last */
};

int64_t progress_watch_period(int64_t least_stall)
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
    return watch->busy_runners == 0 ? NEVER
                                    : watch->sampled_at + progress_watch_period(watch->least_stall);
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
    const int64_t longest = MAX(progress_watch_period(watch->least_stall), 2 * used);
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
