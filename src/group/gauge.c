#include "src/group/gauge.h"

#include <math.h>
#include <stdlib.h>

#include "src/host/transport.h"

/* A hop or two more in a fabric, or another socket, stay within these. */
#define LATENCY_FACTOR 2.0
#define LATENCY_MARGIN_US 2.0

enum {
    BEST_SHARE = 8 /* the model is the link that an eighth of them beat */
};

struct entrant {
    double cost;
    size_t link;
};

enum reach gauge_reach(const struct reading *reading)
{
    const cJSON *row = NULL;
    const cJSON *transport = NULL;
    if (reading->is_internal)
        return REACH_NEAR;
    cJSON_ArrayForEach (row, reading->rows)
        cJSON_ArrayForEach (transport, json_get(row, "transports"))
            if (transport_matches(json_as_text(transport), "tcp") ||
                transport_matches(json_as_text(transport), "rdma"))
                return REACH_FAR;
    return REACH_NEAR;
}

double gauge_read(const struct gauge *gauge, const struct reading *reading)
{
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, reading->rows)
        if (json_count(row, "size_bytes") == gauge->size &&
            json_is(row, "mode", gauge->mode->name) && json_is(row, "test", test_name(gauge->test)))
            return figure_value(row, gauge->metric);
    return (double)NAN;
}

static int by_cost(const void *left, const void *right)
{
    const double a = ((const struct entrant *)left)->cost;
    const double b = ((const struct entrant *)right)->cost;
    return (a > b) - (a < b);
}

static void choose_model(struct gauge *gauge, enum reach reach, const struct reading *readings,
                         size_t count)
{
    struct entrant *entrants = cJSON_malloc((count + 1) * sizeof(*entrants));
    size_t entered = 0;
    for (size_t link = 0; link < count; link++) {
        const double figure = gauge_read(gauge, &readings[link]);
        if (figure > 0 && gauge_reach(&readings[link]) == reach)
            entrants[entered++] =
                (struct entrant){gauge->metric == METRIC_LATENCY ? figure : -figure, link};
    }
    qsort(entrants, entered, sizeof(*entrants), by_cost);
    gauge->usual[reach] =
        entered == 0 ? (double)NAN : fabs(entrants[(entered - 1) / BEST_SHARE].cost);
    gauge->model[reach] = entered == 0 ? 0 : entrants[(entered - 1) / BEST_SHARE].link;
    cJSON_free(entrants);
}

void gauges_set(struct gauges *gauges, const struct plan *plan, double tolerance,
                const struct reading *readings, size_t count)
{
    *gauges = (struct gauges){.tolerance = tolerance};
    for (size_t m = 0; m < plan->mode_count; m++) {
        for (size_t t = 0; t < plan->test_count; t++) {
            const bool is_latency = plan->tests[t] == TEST_LAT;
            struct gauge *gauge = &gauges->each[gauges->count++];
            *gauge = (struct gauge){
                .mode = plan->modes[m],
                .test = plan->tests[t],
                .size = plan_size(plan, plan->modes[m], is_latency ? 0 : plan->size_count - 1),
                .metric = is_latency ? METRIC_LATENCY : METRIC_BANDWIDTH,
            };
            for (enum reach reach = 0; reach < REACHES; reach++)
                choose_model(gauge, reach, readings, count);
        }
    }
}

double gauge_shortfall(const struct gauges *gauges, const struct gauge *gauge, double figure,
                       double usual)
{
    if (gauge->metric == METRIC_LATENCY)
        return figure / fmax(LATENCY_FACTOR * usual, usual + LATENCY_MARGIN_US);
    return (1 - gauges->tolerance) * usual / figure;
}

const struct gauge *gauges_find_worst(const struct gauges *gauges, const struct reading *reading,
                                      double *shortfall)
{
    const enum reach reach = gauge_reach(reading);
    const struct gauge *worst = NULL;
    *shortfall = 1;
    for (const struct gauge *gauge = gauges->each; gauge < gauges->each + gauges->count; gauge++) {
        const double one =
            gauge_shortfall(gauges, gauge, gauge_read(gauge, reading), gauge->usual[reach]);
        if (one > *shortfall) {
            *shortfall = one;
            worst = gauge;
        }
    }
    return worst;
}
