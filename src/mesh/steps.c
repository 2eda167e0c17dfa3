#include "src/mesh/steps.h"

#include <math.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/mesh/congestion.h"
#include "src/mesh/soak.h"

/* All pairs over a network take this long at least, so that a fault every few seconds is seen. */
#define LEAST_RUN_NS (3500 * NS_PER_MS)
#define LEAST_READING_NS (20 * NS_PER_MS)

/* With these, the report of a soak on 64 ranks stays under 20 MB. */
enum {
    LINK_STALLS_IN_ALL = 12288,
    HOST_INTERVALS_IN_ALL = 16384,
    MOST_OF_EACH = 512,
    MOST_OUTAGES = 64,
};

static struct schedule schedule_of(const struct fabric *fabric, const uint32_t *ring)
{
    return (struct schedule){fabric->options->pattern, fabric->ranks,
                             (uint32_t)fabric->options->root, ring};
}

static size_t count_rows(const struct plan *plan)
{
    size_t rows = 0;
    for (size_t m = 0; m < plan->mode_count; m++)
        rows += plan->test_count * (plan->ends_only ? 1 : plan_size_count(plan, plan->modes[m]));
    return rows;
}

static size_t share_of(size_t total, size_t parts)
{
    return MAX(2, MIN(MOST_OF_EACH, total / MAX(parts, 1)));
}

void steps_plan(struct fabric *fabric)
{
    const struct plan *whole = &fabric->options->plan;
    const struct schedule schedule = schedule_of(fabric, NULL);
    const size_t rows = fabric->rails * count_rows(&fabric->plan);
    const int64_t in_pass = (int64_t)MAX(1, schedule_steps(&schedule) * rows);
    const size_t partners = schedule.pattern == PATTERN_PAIRS ? fabric->ranks - 1 : 1;
    const size_t rows_in_all = rows * fabric->ranks * partners;
    fabric->stalls_of_link = share_of(LINK_STALLS_IN_ALL, rows_in_all);
    fabric->intervals_of_row = share_of((size_t)2 * LINK_STALLS_IN_ALL, rows_in_all);
    fabric->own.timeline.max_stalls = MOST_OUTAGES;
    for (struct host *host = fabric->hosts; host < fabric->hosts + fabric->ranks; host++) {
        host->timeline.max_intervals = share_of(HOST_INTERVALS_IN_ALL, fabric->ranks);
        host->timeline.max_stalls = MOST_OUTAGES;
    }
    /* A soak should have time for two passes at least. */
    if (whole->duration != 0)
        fabric->plan.time =
            MAX(LEAST_READING_NS, MIN(whole->interval, whole->duration / (2 * in_pass)));
    else if (schedule.pattern == PATTERN_PAIRS && fabric->remote_stacks > 0 && !whole->time_given)
        fabric->plan.time = MAX(whole->time, LEAST_RUN_NS / NS_PER_MS /
                                                 (in_pass * (int64_t)whole->repeats) * NS_PER_MS);
}

/* Ranks of one machine are kept apart, so that the ring's links cross the network. */
static uint32_t *make_ring(const struct fabric *fabric)
{
    const struct node *nodes = fabric->coordinator->all.nodes;
    uint32_t *ring = xmalloc(fabric->ranks * sizeof(*ring));
    uint32_t placed = 0;
    for (uint32_t local_rank = 0; placed < fabric->ranks; local_rank++)
        for (uint32_t rank = 0; rank < fabric->ranks; rank++)
            if (nodes[rank].local_rank == local_rank)
                ring[placed++] = rank;
    return ring;
}

/* The reverse direction needs the same connection, so after a failure do not wait for it again. */
static size_t skip_failed_reverses(struct fabric *fabric, struct probe *probes, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct link *link = links_get(&fabric->links, probes[i].from, probes[i].to);
        if (link->reverse->reading.fault == NULL) {
            probes[kept++] = probes[i];
            continue;
        }
        struct reading failed = {.fault = cJSON_Duplicate(link->reverse->reading.fault, true)};
        link_record(link, &failed, false);
    }
    return kept;
}

/* The links of an incast fail together. This tries each alone, and keeps those that work. */
static size_t drop_failed_senders(struct fabric *fabric, struct probe *probes, size_t count,
                                  struct error *err)
{
    struct plan brief = fabric->plan;
    size_t kept = 0;
    brief.time = LEAST_READING_NS;
    for (size_t i = 0; i < count; i++) {
        struct probe probe = probes[i];
        reading_close(&probe.reading);
        if (err->kind == ERROR_NONE)
            fabric_probe(fabric, (struct probe_method){&brief, false}, &probe, 1, err);
        if (reading_is_whole(&probe.reading)) {
            reading_close(&probe.reading);
            probes[kept++] = probe;
        } else {
            link_record(links_get(&fabric->links, probe.from, probe.to), &probe.reading, false);
        }
    }
    return kept;
}

static bool has_shared_failure(const struct probe *probes, size_t count)
{
    bool has_failed = false;
    for (size_t i = 0; i < count; i++)
        has_failed |= probes[i].reading.fault != NULL &&
                      !json_is(probes[i].reading.fault, "kind", error_kind_name(ERROR_INTEGRITY));
    return has_failed && probes_share_rank(probes, count);
}

static int run_step(struct fabric *fabric, const struct schedule *schedule, uint32_t step,
                    struct soak *soak, struct error *err)
{
    struct probe *probes = fabric_new_probes(fabric);
    size_t count = schedule_fill(schedule, step, probes);
    if (schedule->pattern == PATTERN_PAIRS && step % 2 == 1)
        count = skip_failed_reverses(fabric, probes, count);
    fabric_probe(fabric, fabric_method(fabric), probes, count, err);
    if (has_shared_failure(probes, count)) {
        count = drop_failed_senders(fabric, probes, count, err);
        if (err->kind == ERROR_NONE)
            fabric_probe(fabric, fabric_method(fabric), probes, count, err);
    }
    if (soak != NULL && err->kind == ERROR_NONE)
        soak_note(soak, probes, count);
    for (struct probe *probe = probes; probe < probes + count; probe++) {
        struct link *link = links_get(&fabric->links, probe->from, probe->to);
        /* The lowest of many passes would be that of the worst moment. */
        link->least_loaded = 0;
        congestion_note(fabric, link, &probe->reading);
        link_record(link, &probe->reading, false);
    }
    free(probes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void show_step(const struct fabric *fabric, uint32_t step, uint32_t steps)
{
    const int64_t duration = fabric->options->plan.duration;
    const double done =
        duration != 0 ? (double)(clock_ns() - fabric->origin.ns) / (double)duration
                      : (double)(fabric->rail * steps + step) / (double)(fabric->rails * steps);
    char activity[64] = "";
    text_append(activity, sizeof(activity), "round %u of %u", step + 1, steps);
    progress_show(&fabric->progress, fmin(done, 1), activity);
}

static uint32_t count_present(const struct fabric *fabric)
{
    uint32_t present = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        present += fabric_is_present(fabric, rank);
    return present;
}

/* The first pass is always finished, so that every link has a reading. */
int steps_run(struct fabric *fabric, struct error *err)
{
    const int64_t duration = fabric->options->plan.duration;
    const int64_t end =
        fabric->origin.ns + duration / (int64_t)fabric->rails * (int64_t)(fabric->rail + 1);
    uint32_t *ring = make_ring(fabric);
    const struct schedule schedule = schedule_of(fabric, ring);
    const uint32_t steps = schedule_steps(&schedule);
    struct soak soak = {.fabric = fabric};
    for (uint64_t done = 0; err->kind == ERROR_NONE && steps > 0 && count_present(fabric) > 1 &&
                            (done < steps || clock_ns() < end);
         done++) {
        const uint32_t step = (uint32_t)(done % steps);
        if (step == 0 && done > 0 && !soak_end_pass(&soak, err))
            break;
        show_step(fabric, step, steps);
        run_step(fabric, &schedule, step, duration != 0 ? &soak : NULL, err);
    }
    free(ring);
    return err->kind == ERROR_NONE ? 0 : -1;
}
