#include "src/compare/machine_effect.h"

#include <math.h>

#include "lib/clock.h"

/* The most that a machine spends on a message: a fixed time, and that of this many copies of it. */
#define MOST_FIXED_NS 20000.0
#define MOST_COPIES 40.0

static void add_probe(struct probe_sums *sums, double ns)
{
    if (!(ns > 0 && isfinite(ns)))
        return;
    sums->count++;
    sums->sum += log(ns);
    sums->squares += log(ns) * log(ns);
}

void machine_record_add(struct machine_record *record, const cJSON *row)
{
    const cJSON *repeat = NULL;
    cJSON_ArrayForEach (repeat, json_get(row, "repeats")) {
        const cJSON *machine = json_get(repeat, "machine");
        add_probe(&record->probes[PROBE_CACHE_LINE], json_number(machine, "cache_line_ns"));
        add_probe(&record->probes[PROBE_SYSTEM_CALL], json_number(machine, "system_call_ns"));
        add_probe(&record->probes[PROBE_COPY], NS_PER_S / json_number(machine, "copy_bytes_per_s"));
    }
}

void machine_record_merge(struct machine_record *into, const struct machine_record *from)
{
    for (size_t probe = 0; probe < PROBE_COUNT; probe++) {
        into->probes[probe].count += from->probes[probe].count;
        into->probes[probe].sum += from->probes[probe].sum;
        into->probes[probe].squares += from->probes[probe].squares;
    }
}

static double mean_of(const struct probe_sums *sums)
{
    return sums->sum / sums->count;
}

static double variance_of(const struct probe_sums *sums)
{
    return fmax(0, sums->squares / sums->count - mean_of(sums) * mean_of(sums));
}

/*
 * A row whose messages take far longer than this machine needs for them is limited by its link.
 * Returns 1 if the machine may be the limit, and falls quickly towards 0 beyond that.
 */
static double machine_share(double size, enum metric metric,
                            const double typical[static COMPARE_SIDES],
                            const struct machine_record records[static COMPARE_SIDES])
{
    double share = 0;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const double message_ns =
            metric == METRIC_LATENCY ? typical[side] * NS_PER_US : size * NS_PER_S / typical[side];
        const double copy_ns = size * exp(mean_of(&records[side].probes[PROBE_COPY]));
        share = fmax(share, (MOST_FIXED_NS + MOST_COPIES * copy_ns) / message_ns);
    }
    return pow(fmin(share, 1), 3);
}

/* The speed of a copy depends on where its pages happen to lie, so only the other probes count. */
struct machine_effect machine_effect_on(double size, enum metric metric,
                                        const double typical[static COMPARE_SIDES],
                                        const struct machine_record records[static COMPARE_SIDES])
{
    struct machine_effect effect = {0};
    for (size_t probe = 0; probe < PROBE_COPY; probe++) {
        const struct probe_sums *base = &records[BASE].probes[probe];
        const struct probe_sums *new = &records[NEW].probes[probe];
        if (base->count == 0 || new->count == 0)
            continue;
        effect.slower = fmax(effect.slower, mean_of(new) - mean_of(base));
        effect.faster = fmax(effect.faster, mean_of(base) - mean_of(new));
        effect.wander = fmax(effect.wander, sqrt((variance_of(base) + variance_of(new)) / 2));
    }
    const double share = machine_share(size, metric, typical, records);
    return (struct machine_effect){share * effect.slower, share * effect.faster,
                                   share * effect.wander};
}
