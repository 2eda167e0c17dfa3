#include "src/mesh/baseline.h"

#include <math.h>
#include <stdlib.h>

#include "src/host/transport.h"

/* These limits allow for one or two extra switch hops, or for a different CPU socket. */
#define LATENCY_FACTOR 2.0
#define LATENCY_MARGIN_US 2.0

enum {
    REFERENCE_DIVISOR = 8 /* the reference is the link at the 87th percentile: 1 in 8 is faster */
};

struct candidate {
    double cost;
    const struct link *link;
};

enum link_scope baseline_scope(const struct reading *reading)
{
    const cJSON *row = NULL;
    const cJSON *transport = NULL;
    if (reading->is_internal)
        return SCOPE_LOCAL;
    cJSON_ArrayForEach (row, reading->rows)
        cJSON_ArrayForEach (transport, json_get(row, "transports"))
            if (transport_matches(json_as_text(transport), "tcp") ||
                transport_matches(json_as_text(transport), "rdma"))
                return SCOPE_NETWORK;
    return SCOPE_LOCAL;
}

double baseline_read(const struct baseline *baseline, const struct reading *reading)
{
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, reading->rows)
        if (json_count(row, "size_bytes") == baseline->size &&
            json_is(row, "mode", baseline->mode->name) &&
            json_is(row, "test", test_name(baseline->test)))
            return figure_value(row, baseline->metric);
    return (double)NAN;
}

static int by_cost(const void *left, const void *right)
{
    const double a = ((const struct candidate *)left)->cost;
    const double b = ((const struct candidate *)right)->cost;
    return (a > b) - (a < b);
}

static void choose_reference(struct baseline *baseline, enum link_scope scope,
                             const struct links *links)
{
    struct candidate *candidates = xmalloc((links->count + 1) * sizeof(*candidates));
    size_t candidate_count = 0;
    FOR_EACH_LINK (link, links) {
        const double figure = baseline_read(baseline, &link->reading);
        if (figure > 0 && link->reading.fault == NULL && baseline_scope(&link->reading) == scope)
            candidates[candidate_count++] =
                (struct candidate){baseline->metric == METRIC_LATENCY ? figure : -figure, link};
    }
    qsort(candidates, candidate_count, sizeof(*candidates), by_cost);
    baseline->usual[scope] = candidate_count == 0
                                 ? (double)NAN
                                 : fabs(candidates[(candidate_count - 1) / REFERENCE_DIVISOR].cost);
    baseline->reference[scope] =
        candidate_count == 0 ? NULL : candidates[(candidate_count - 1) / REFERENCE_DIVISOR].link;
    free(candidates);
}

void baselines_set(struct baselines *baselines, const struct plan *plan, double tolerance,
                   const struct links *links)
{
    *baselines = (struct baselines){.tolerance = tolerance};
    for (size_t m = 0; m < plan->mode_count; m++) {
        for (size_t t = 0; t < plan->test_count; t++) {
            const bool is_latency = plan->tests[t] == TEST_LAT;
            struct baseline *baseline = &baselines->each[baselines->count++];
            *baseline = (struct baseline){
                .mode = plan->modes[m],
                .test = plan->tests[t],
                .size = plan_size(plan, plan->modes[m], is_latency ? 0 : plan->size_count - 1),
                .metric = is_latency ? METRIC_LATENCY : METRIC_BANDWIDTH,
            };
            for (enum link_scope scope = 0; scope < SCOPE_COUNT; scope++)
                choose_reference(baseline, scope, links);
        }
    }
}

double baseline_shortfall(const struct baselines *baselines, const struct baseline *baseline,
                          double figure, double usual)
{
    if (baseline->metric == METRIC_LATENCY)
        return figure / fmax(LATENCY_FACTOR * usual, usual + LATENCY_MARGIN_US);
    return (1 - baselines->tolerance) * usual / figure;
}

const struct baseline *baselines_find_worst(const struct baselines *baselines,
                                            const struct reading *reading, double *shortfall)
{
    const enum link_scope scope = baseline_scope(reading);
    const struct baseline *worst = NULL;
    *shortfall = 1;
    for (const struct baseline *baseline = baselines->each;
         baseline < baselines->each + baselines->count; baseline++) {
        const double one = baseline_shortfall(baselines, baseline, baseline_read(baseline, reading),
                                              baseline->usual[scope]);
        if (one > *shortfall) {
            *shortfall = one;
            worst = baseline;
        }
    }
    return worst;
}
