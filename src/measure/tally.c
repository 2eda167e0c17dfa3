#include "src/measure/tally.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/compare/verdict.h"
#include "src/measure/row.h"
#include "src/report/figure.h"

static void add_figures(cJSON *object, const struct tally *tally, const struct histogram *longest,
                        uint64_t window, uint32_t ranks)
{
    const double mean_ns = (double)longest->sum / (double)longest->count / (double)window;
    const double rate = (double)tally->size * NS_PER_S / mean_ns;
    json_set(object, "latency_us", row_describe_latency(longest, 1 / (double)window));
    json_set_real(object, "algbw_bytes_per_s", rate);
    json_set_real(object, "busbw_bytes_per_s", rate * coll_bus_factor(tally->op, ranks));
    json_set_real(object, "bandwidth_bytes_per_s", rate);
}

int tally_add(struct tally *tally, const struct lap *lap, const struct collective_options *options,
              const struct hub *hub, struct error *err)
{
    if (tally->sum == NULL) {
        if ((tally->sum = calloc(1, sizeof(*tally->sum))) == NULL)
            return fail(err, ERROR_SYSTEM, "out of memory");
        histogram_reset(&tally->sum->longest);
        tally->repeats = cJSON_CreateArray();
        tally->transports = cJSON_CreateArray();
    }
    histogram_merge(&tally->sum->longest, &lap->longest);
    add_figures(json_push_object(tally->repeats), tally, &lap->longest, options->plan.window,
                hub->size);
    for (uint32_t rank = 0; rank < hub->size; rank++) {
        const cJSON *transport = NULL;
        tally->sum->spent[rank] += lap->spent[rank];
        cJSON_ArrayForEach (transport, json_get(hub->seats[rank].reply, "transports"))
            json_push_unique(tally->transports, json_as_text(transport));
    }
    return 0;
}

static double spread_of(const cJSON *repeats)
{
    double p50s[PLAN_MAX_REPEATS];
    double least = HUGE_VAL;
    double most = 0;
    struct series series = {.values = p50s};
    for (const cJSON *repeat = repeats->child; repeat != NULL; repeat = repeat->next) {
        const double p50 = p50s[series.count++] = figure_value(repeat, METRIC_LATENCY);
        least = fmin(least, p50);
        most = fmax(most, p50);
    }
    return series.count > 1 ? (most - least) / verdict_median(&series) : (double)NAN;
}

static void add_identity(cJSON *row, const struct tally *tally,
                         const struct collective_options *options, uint32_t ranks,
                         const char *memory)
{
    const bool reduces = coll_reduces(tally->op);
    const bool has_root = tally->op == COLL_BROADCAST;
    char id[160] = "";
    text_append(id, sizeof(id), "%s/%s/%s/%s/n%u/%" PRIu64, coll_op_names[tally->op],
                options->engine->name, memory, coll_type_names[options->type], ranks, tally->size);
    if (reduces && options->reduce != COLL_SUM)
        text_append(id, sizeof(id), "/%s", coll_reduce_names[options->reduce]);
    if (has_root && options->root != 0)
        text_append(id, sizeof(id), "/root%" PRIu64, options->root);
    if (options->plan.window != 1)
        text_append(id, sizeof(id), "/w%" PRIu64, options->plan.window);
    json_set_text(row, "id", id);
    json_set_text(row, "test", "coll");
    json_set_text(row, "op", coll_op_names[tally->op]);
    json_set_text(row, "engine", options->engine->name);
    json_set_count(row, "ranks", ranks);
    json_set_text(row, "dtype", coll_type_names[options->type]);
    json_set_text(row, "reduce", reduces ? coll_reduce_names[options->reduce] : NULL);
    json_set_real(row, "root", has_root ? (double)options->root : (double)NAN);
    json_set_count(row, "size_bytes", tally->size);
    json_set_text(row, "mem", memory);
    json_set_count(row, "window", options->plan.window);
}

cJSON *tally_describe(const struct tally *tally, const struct collective_options *options,
                      uint32_t ranks, enum memory_type memory)
{
    const struct lap *sum = tally->sum;
    cJSON *row = cJSON_CreateObject();
    uint32_t slowest = 0;
    for (uint32_t rank = 1; rank < ranks; rank++)
        if (sum->spent[rank] > sum->spent[slowest])
            slowest = rank;
    add_identity(row, tally, options, ranks, memory_type_name(memory));
    json_set_count(row, "iterations", sum->longest.count * options->plan.window);
    json_set_real(row, "seconds", (double)sum->longest.sum / NS_PER_S);
    json_set_copy(row, "transports", tally->transports);
    json_set_flag(row, "staged", false);
    json_set_copy(row, "gpu_direct", NULL);
    /* A repeat whose result was wrong ends the run, and is never added. */
    json_set_flag(row, "verified", true);
    add_figures(row, tally, &sum->longest, options->plan.window, ranks);
    json_set_count(row, "slowest_rank", slowest);
    json_set_real(row, "spread", spread_of(tally->repeats));
    json_set_copy(row, "repeats", tally->repeats);
    return row;
}

void tally_close(struct tally *tally)
{
    free(tally->sum);
    cJSON_Delete(tally->repeats);
    cJSON_Delete(tally->transports);
}
