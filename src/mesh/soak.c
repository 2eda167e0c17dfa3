#include "src/mesh/soak.h"

#include <math.h>

#include "src/cluster/order.h"
#include "src/mesh/evidence.h"
#include "src/mesh/link_history.h"

static void show_step(const struct fabric *fabric, const struct probe *probes, size_t count)
{
    const double now = time_origin_seconds(&fabric->origin, clock_ns());
    const struct probe *worst = NULL;
    enum metric metric = METRIC_BANDWIDTH;
    double worst_figure = 0;
    double sum = 0;
    size_t measured = 0;
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        if (probe->reading.fault != NULL)
            progress_print(&fabric->progress, "%8.2f -%8.2f s   %s to %s failed: %s",
                           time_origin_seconds(&fabric->origin, probe->reading.at), now,
                           fabric_name(fabric, probe->from), fabric_name(fabric, probe->to),
                           json_text(probe->reading.fault, "message"));
        if (!reading_is_whole(&probe->reading))
            continue;
        metric = figure_metric(reading_last_row(&probe->reading));
        const double figure = figure_value(reading_last_row(&probe->reading), metric);
        if (worst == NULL || (metric == METRIC_LATENCY) == (figure > worst_figure)) {
            worst = probe;
            worst_figure = figure;
        }
        sum += figure;
        measured++;
    }
    if (worst != NULL)
        progress_print(&fabric->progress,
                       "%8.2f -%8.2f s   %zu link%s, mean %s, worst %s from %s to %s",
                       time_origin_seconds(&fabric->origin, worst->reading.at), now, measured,
                       measured == 1 ? "" : "s", figure_text(sum / (double)measured, metric).text,
                       figure_text(worst_figure, metric).text, fabric_name(fabric, worst->from),
                       fabric_name(fabric, worst->to));
}

/* A host's timeline has the last row of whichever link it was on, and nothing for a failure. */
static struct interval host_interval(const struct reading *reading)
{
    if (reading->fault != NULL)
        return (struct interval){reading->at, .ns = clock_ns() - reading->at};
    return link_history_interval(reading_last_row(reading), reading->at);
}

static void note_hosts(const struct fabric *fabric, const struct probe *probes, size_t count)
{
    struct interval into_root = {0};
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        if (reading_is_empty(&probe->reading))
            continue;
        const struct interval interval = host_interval(&probe->reading);
        timeline_add_interval(&fabric->hosts[probe->from].timeline, interval);
        if (probes_share_rank(probes, count))
            into_root = (struct interval){interval.start, interval.ns,
                                          .bytes = into_root.bytes + interval.bytes};
        else
            timeline_add_interval(&fabric->hosts[probe->to].timeline, interval);
    }
    if (into_root.ns > 0)
        timeline_add_interval(&fabric->hosts[probes->to].timeline, into_root);
}

static void note_link(struct soak *soak, const struct probe *probe)
{
    struct fabric *fabric = soak->fabric;
    const struct reading *reading = &probe->reading;
    struct link *link = links_get(&fabric->links, probe->from, probe->to);
    double shortfall = 0;
    const bool is_slow = !pattern_is_load(fabric->options->pattern) &&
                         baselines_find_worst(&soak->baselines, reading, &shortfall) != NULL;
    if (reading->fault == NULL && !is_slow)
        link->bad_since = 0;
    else if (link->bad_since == 0)
        link->bad_since = reading_bad_since(reading);
    if (!reading_is_whole(reading))
        return;
    soak->has_measured = true;
    link_history_add(link, reading, fabric->intervals_of_row);
    /* With two hosts, there is no other link to compare with, and none that causes congestion. */
    const bool is_alone = fabric->ranks == SIDE_COUNT && baseline_scope(reading) == SCOPE_NETWORK;
    /* A stall makes a reading slow too, and is evidence by itself. */
    const int64_t slump =
        reading->stalls.count > 0 ? 0 : link_history_find_slump(link, reading, is_slow || is_alone);
    if (slump != 0)
        evidence_note_slump(link, slump);
}

void soak_note(struct soak *soak, const struct probe *probes, size_t count)
{
    for (const struct probe *probe = probes; probe < probes + count; probe++)
        if (!reading_is_empty(&probe->reading))
            note_link(soak, probe);
    note_hosts(soak->fabric, probes, count);
    show_step(soak->fabric, probes, count);
}

/* In the first pass there was nothing to compare with yet. */
static void date_first_readings(const struct soak *soak)
{
    double shortfall = 0;
    FOR_EACH_LINK (link, &soak->fabric->links)
        if (link->bad_since == 0 && !pattern_is_load(soak->fabric->options->pattern) &&
            baselines_find_worst(&soak->baselines, &link->reading, &shortfall) != NULL)
            link->bad_since = link->reading.at;
}

bool soak_end_pass(struct soak *soak, struct error *err)
{
    struct fabric *fabric = soak->fabric;
    const bool is_first = soak->baselines.count == 0;
    const bool has_measured = soak->has_measured;
    baselines_set(&soak->baselines, &fabric->plan, fabric->options->tolerance, &fabric->links);
    if (is_first)
        date_first_readings(soak);
    soak->has_measured = false;
    /* If nothing has ever worked, the cause is in the options or the hosts, and will stay. */
    if (has_measured || is_first)
        return has_measured;
    /* Links that fail at once must not make this spin until they come back. */
    return order_rest(fabric->coordinator, fabric->options->plan.interval, err) == 0;
}
