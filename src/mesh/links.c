#include "src/mesh/links.h"

#include <math.h>

#include "src/base/statistics.h"
#include "src/host/settings.h"

/* These limits allow for one or two extra switch hops, or for a different CPU socket. */
#define LATENCY_FACTOR 2.0
#define LATENCY_MARGIN_US 2.0

enum {
    REFERENCE_DIVISOR = 8 /* the reference is the link at the 87th percentile: 1 in 8 is faster */
};

int64_t reading_bad_since(const struct reading *reading)
{
    const struct incident *stall = incidents_last(&reading->incidents, INCIDENT_STALL);
    return stall != NULL ? stall->span.start : reading->at;
}

enum link_scope reading_scope(const struct reading *reading)
{
    if (reading->is_internal)
        return SCOPE_LOCAL;
    FOR_EACH (row, &reading->rows)
        FOR_EACH (transport, &row->transports)
            if (transport_matches(*transport, "tcp") || transport_matches(*transport, "rdma"))
                return SCOPE_NETWORK;
    return SCOPE_LOCAL;
}

void reading_close(struct reading *reading)
{
    result_list_close(&reading->rows);
    free(reading->fault.message);
    incidents_clear(&reading->incidents);
    *reading = (struct reading){0};
}

void links_open(struct links *links, uint32_t ranks)
{
    *links = (struct links){ranks, .first = xcalloc(ranks, sizeof(struct link *))};
}

void links_close(struct links *links)
{
    for (uint32_t rank = 0; rank < links->ranks; rank++) {
        while (links->first[rank] != NULL) {
            struct link *link = links->first[rank];
            links->first[rank] = link->next;
            reading_close(&link->reading);
            result_list_close(&link->loaded);
            timeline_close(&link->stalls);
            free(link->first_fault);
            free(link->reason);
            free(link);
        }
    }
    free(links->first);
    *links = (struct links){0};
}

/* Returns the pointer to the first link from that rank to `to`, or to a later rank. */
static struct link **place_of(const struct links *links, uint32_t from, uint32_t to)
{
    struct link **place = &links->first[from];
    while (*place != NULL && (*place)->to < to)
        place = &(*place)->next;
    return place;
}

static struct link *insert(struct links *links, uint32_t from, uint32_t to)
{
    struct link **place = place_of(links, from, to);
    struct link *link = xmalloc(sizeof(*link));
    *link = (struct link){from, to, .next = *place};
    *place = link;
    links->count++;
    return link;
}

struct link *links_find(const struct links *links, uint32_t from, uint32_t to)
{
    struct link *link = *place_of(links, from, to);
    return link != NULL && link->to == to ? link : NULL;
}

struct link *links_get(struct links *links, uint32_t from, uint32_t to)
{
    struct link *link = links_find(links, from, to);
    if (link != NULL)
        return link;
    link = insert(links, from, to);
    link->reverse = insert(links, to, from);
    link->reverse->reverse = link;
    return link;
}

void link_note_fault(struct link *link, const struct reading *reading)
{
    if (link->first_fault == NULL && reading_has_failed(reading))
        link->first_fault = xstrdup(reading->fault.message);
}

void link_record(struct link *link, struct reading *reading, bool keeps_first)
{
    struct reading *last = &link->reading;
    if (reading_is_empty(reading) || last->fault.kind == ERROR_INTEGRITY) {
        reading_close(reading);
        return;
    }
    link_note_fault(link, reading);
    if (keeps_first && link->loaded.count == 0) {
        link->loaded = last->rows;
        last->rows = (struct result_list){0};
    }
    reading_close(last);
    *last = *reading;
    *reading = (struct reading){0};
    incidents_clear(&last->incidents);
}

void probes_add(struct probes *probes, struct link *link)
{
    LIST_ADD(probes)->link = link;
}

bool probes_share_rank(const struct probes *probes)
{
    return probes->count > 1 && probes->each[0].link->to == probes->each[1].link->to;
}

void probes_clear(struct probes *probes)
{
    FOR_EACH_MUTABLE (probe, probes)
        reading_close(&probe->reading);
    free(probes->each);
    *probes = (struct probes){0};
}

double baseline_read(const struct baseline *baseline, const struct reading *reading)
{
    FOR_EACH (row, &reading->rows)
        if (row->size_bytes == baseline->size && text_is(row->mode, baseline->mode->name) &&
            text_is(row->test, test_name(baseline->test)))
            return result_figure(row, baseline->metric);
    return (double)NAN;
}

struct candidate {
    double cost;
    struct link *link;
};

static int by_cost(const void *left, const void *right)
{
    return stats_order(((const struct candidate *)left)->cost,
                       ((const struct candidate *)right)->cost);
}

static void choose_reference(struct baseline *baseline, enum link_scope scope,
                             const struct links *links)
{
    struct candidate *candidates = xmalloc((links->count + 1) * sizeof(*candidates));
    struct candidate chosen = {(double)NAN, NULL};
    size_t count = 0;
    FOR_EACH_LINK (link, links) {
        const struct reading *reading = &link->reading;
        const double figure = baseline_read(baseline, reading);
        if (figure > 0 && !reading_has_failed(reading) && reading_scope(reading) == scope)
            candidates[count++] =
                (struct candidate){baseline->metric == METRIC_LATENCY ? figure : -figure, link};
    }
    qsort(candidates, count, sizeof(*candidates), by_cost);
    if (count > 0)
        chosen = candidates[(count - 1) / REFERENCE_DIVISOR];
    baseline->usual[scope] = fabs(chosen.cost);
    baseline->reference[scope] = chosen.link;
    free(candidates);
}

void baselines_set(struct baselines *baselines, const struct plan *plan, double tolerance,
                   const struct links *links)
{
    baselines->count = 0;
    for (size_t m = 0; m < plan->mode_count; m++) {
        for (size_t t = 0; t < plan->test_count; t++) {
            const bool is_latency = plan->tests[t] == TEST_LAT;
            struct baseline *baseline = &baselines->each[baselines->count++];
            *baseline = (struct baseline){
                .mode = plan->modes[m],
                .test = plan->tests[t],
                .size = plan_size(plan, plan->modes[m], is_latency ? 0 : plan->size_count - 1),
                .metric = is_latency ? METRIC_LATENCY : METRIC_BANDWIDTH,
                .tolerance = tolerance,
            };
            for (enum link_scope scope = 0; scope < SCOPE_COUNT; scope++)
                choose_reference(baseline, scope, links);
        }
    }
}

double baseline_shortfall(const struct baseline *baseline, double figure, double usual)
{
    if (baseline->metric == METRIC_LATENCY)
        return figure / fmax(LATENCY_FACTOR * usual, usual + LATENCY_MARGIN_US);
    return (1 - baseline->tolerance) * usual / figure;
}

struct miss baselines_judge(const struct baselines *baselines, const struct reading *reading)
{
    const enum link_scope scope = reading_scope(reading);
    struct miss worst = {0};
    for (size_t i = 0; i < baselines->count; i++) {
        const struct baseline *baseline = &baselines->each[i];
        const double shortfall =
            baseline_shortfall(baseline, baseline_read(baseline, reading), baseline->usual[scope]);
        if (shortfall > 1 && shortfall > worst.shortfall)
            worst = (struct miss){baseline, shortfall};
    }
    return worst;
}
