#include "src/measure/parts.h"

#include <math.h>
#include <sys/param.h>

static struct timed_part join(struct timed_part one, struct timed_part other)
{
    const double ns = one.ns + other.ns;
    return (struct timed_part){(one.figure * one.ns + other.figure * other.ns) / ns, ns};
}

static bool last_has_room(const struct parts *parts)
{
    return parts->count > 0 && parts->each[parts->count - 1].ns < parts->least_ns;
}

void parts_add(struct parts *parts, struct timed_part part)
{
    if (!(part.ns > 0))
        return;
    if (last_has_room(parts)) {
        parts->each[parts->count - 1] = join(parts->each[parts->count - 1], part);
        return;
    }
    if (parts->count == MAX_PARTS) {
        double sum_ns = 0;
        parts->count /= 2;
        for (size_t i = 0; i < parts->count; i++) {
            parts->each[i] = join(parts->each[2 * i], parts->each[2 * i + 1]);
            sum_ns += parts->each[i].ns;
        }
        parts->least_ns = sum_ns / (double)parts->count;
    }
    parts->each[parts->count++] = part;
}

void parts_describe(const struct parts *parts, double scale, struct result *row)
{
    for (size_t i = 0; i < parts->count && parts->count > 1; i++)
        *RECORD_ADD(row, samples) = json_round(parts->each[i].figure * scale);
}

/* The work from one mark to the next. */
struct stretch {
    struct span span;
    double before, after;
};

/* `time` must be within the work's span. A peer's marks may hold anything. */
static struct stretch stretch_at(const struct marked_work *work, int64_t time)
{
    struct stretch stretch = {work->span, 0, work->total};
    for (const cJSON *mark = cJSON_GetArrayItem(work->marks, 0); mark != NULL && mark->next != NULL;
         mark = mark->next->next) {
        const double ns = fmax(0, fmin(mark->next->valuedouble, (double)span_length(work->span)));
        const double done = fmax(stretch.before, fmin(mark->valuedouble, stretch.after));
        if (work->span.start + (int64_t)ns > time) {
            stretch.span.end = work->span.start + (int64_t)ns;
            stretch.after = done;
            break;
        }
        stretch.span.start = work->span.start + (int64_t)ns;
        stretch.before = done;
    }
    return stretch;
}

static int64_t moving_ns(struct span span, const struct incidents *stalls)
{
    return span_length(span) -
           (stalls == NULL ? 0 : incidents_overlap(stalls, INCIDENT_STALL, span));
}

double marked_work_at(const struct marked_work *work, const struct incidents *stalls, int64_t time)
{
    if (time <= work->span.start || time >= work->span.end)
        return time >= work->span.end ? work->total : 0;
    const struct stretch stretch = stretch_at(work, time);
    const int64_t all = moving_ns(stretch.span, stalls);
    const int64_t so_far = moving_ns((struct span){stretch.span.start, time}, stalls);
    const double share = all <= 0 ? 0 : (double)so_far / (double)all;
    return stretch.before + (stretch.after - stretch.before) * share;
}

double marked_work_proved_at(const struct marked_work *work, int64_t time)
{
    if (time <= work->span.start || time >= work->span.end)
        return time >= work->span.end ? work->total : 0;
    return stretch_at(work, time).before;
}

static double all_work_at(const struct marked_work *works, size_t count, int64_t time)
{
    double done = 0;
    for (size_t i = 0; i < count; i++)
        done += marked_work_at(&works[i], NULL, time);
    return done;
}

void parts_add_work(struct parts *parts, size_t count, struct span span,
                    const struct marked_work *works, size_t work_count)
{
    const int64_t ns = span_length(span) / (int64_t)MAX(count, 1);
    double before = all_work_at(works, work_count, span.start);
    for (size_t i = 1; i <= count && ns > 0; i++) {
        const double done = all_work_at(works, work_count, span.start + ns * (int64_t)i);
        parts_add(parts, (struct timed_part){(done - before) * NS_PER_S / (double)ns, (double)ns});
        before = done;
    }
}
