#include "src/measure/row.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/config/placement.h"

enum statistic {
    MIN_TICKS,
    MEAN_TICKS,
    P50_TICKS,
    P90_TICKS,
    P99_TICKS,
    P999_TICKS,
    MAX_TICKS,
    STATISTICS,
};

struct repeat {
    double rate[SIDE_COUNT]; /* operations a second, by the side that starts them */
    double ticks[STATISTICS];
};

static void summarise(double ticks[static STATISTICS], const struct histogram *histogram)
{
    ticks[MIN_TICKS] = (double)histogram->min;
    ticks[MEAN_TICKS] = (double)histogram->sum / (double)histogram->count;
    ticks[P50_TICKS] = histogram_percentile(histogram, 0.5);
    ticks[P90_TICKS] = histogram_percentile(histogram, 0.9);
    ticks[P99_TICKS] = histogram_percentile(histogram, 0.99);
    ticks[P999_TICKS] = histogram_percentile(histogram, 0.999);
    ticks[MAX_TICKS] = (double)histogram->max;
}

int row_add(struct row *row, const struct sample *sample, const cJSON *transports,
            struct error *err)
{
    struct repeat *repeats = reallocarray(row->repeats, row->repeat_count + 1, sizeof(*repeats));
    if (repeats != NULL)
        row->repeats = repeats;
    if (row->sum == NULL && (row->sum = calloc(1, sizeof(*row->sum))) != NULL) {
        row->sum->ticks.min = UINT64_MAX;
        row->transports = cJSON_CreateArray();
    }
    if (repeats == NULL || row->sum == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");

    struct repeat *repeat = &repeats[row->repeat_count++];
    *repeat = (struct repeat){0};
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        repeat->rate[side] = (double)sample->operations[side] * NS_PER_S / (double)sample->total_ns;
        row->sum->operations[side] += sample->operations[side];
        row->sum->cpu_ns[side] += sample->cpu_ns[side];
    }
    row->sum->total_ns += sample->total_ns;
    row->sum->one_core_ns += sample->one_core_ns;
    if (row->test == TEST_LAT) {
        summarise(repeat->ticks, &sample->ticks);
        histogram_merge(&row->sum->ticks, &sample->ticks);
    }
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, transports)
        json_push_unique(row->transports, json_as_text(transport));
    return 0;
}

/* A round trip is two messages. */
static double messages_per_operation(const struct row *row)
{
    return row->test == TEST_LAT && row->mode->answered ? 2 : 1;
}

static cJSON *describe_statistics(const double ticks[static STATISTICS], double ns_per_tick)
{
    static const char *const keys[STATISTICS] = {"min", "mean", "p50", "p90", "p99", "p999", "max"};
    cJSON *latency = cJSON_CreateObject();
    for (size_t i = 0; i < STATISTICS; i++)
        json_set_real(latency, keys[i], ticks[i] * ns_per_tick / NS_PER_US);
    return latency;
}

cJSON *row_describe_latency(const struct histogram *histogram, double ns_per_unit)
{
    double statistics[STATISTICS];
    summarise(statistics, histogram);
    return describe_statistics(statistics, ns_per_unit);
}

static double total_rate(const struct repeat *repeat)
{
    return repeat->rate[SIDE_LOCAL] + repeat->rate[SIDE_PEER];
}

/* Sets the figures that a row and each of its repeats have alike. */
static void add_figures(cJSON *object, const struct row *row, const struct repeat *repeat,
                        double ns_per_tick)
{
    static const char *const roles[SIDE_COUNT] = {"client", "server"};
    const double messages = total_rate(repeat) * messages_per_operation(row);
    json_set(object, "latency_us",
             row->test != TEST_LAT
                 ? cJSON_CreateNull()
                 : describe_statistics(repeat->ticks, ns_per_tick / messages_per_operation(row)));
    json_set_real(object, "bandwidth_bytes_per_s", messages * (double)row->size);
    json_set_real(object, "messages_per_s", messages);
    if (row->test != TEST_BIBW)
        return;
    cJSON *directions = json_set(object, "directions", cJSON_CreateArray());
    for (size_t from = 0; from < SIDE_COUNT; from++) {
        const double rate = repeat->rate[row->mode->flow == FLOW_READS ? 1 - from : from];
        cJSON *direction = json_push_object(directions);
        json_set_text(direction, "from", roles[from]);
        json_set_text(direction, "to", roles[1 - from]);
        json_set_real(direction, "bandwidth_bytes_per_s", rate * (double)row->size);
        json_set_real(direction, "messages_per_s", rate);
    }
}

static int by_rate(const void *left, const void *right)
{
    return (total_rate(left) > total_rate(right)) - (total_rate(left) < total_rate(right));
}

static int by_p50(const void *left, const void *right)
{
    const double a = ((const struct repeat *)left)->ticks[P50_TICKS];
    const double b = ((const struct repeat *)right)->ticks[P50_TICKS];
    return (a > b) - (a < b);
}

/* The middle repeat, or the mean of the middle two, so that the directions add up to the sum. */
static struct repeat middle(const struct repeat *sorted, size_t count)
{
    const struct repeat *low = &sorted[(count - 1) / 2];
    const struct repeat *high = &sorted[count / 2];
    struct repeat mean = {0};
    for (size_t side = 0; side < SIDE_COUNT; side++)
        mean.rate[side] = (low->rate[side] + high->rate[side]) / 2;
    mean.ticks[P50_TICKS] = (low->ticks[P50_TICKS] + high->ticks[P50_TICKS]) / 2;
    return mean;
}

static void add_summary(cJSON *object, const struct row *row, double ns_per_tick)
{
    const size_t count = row->repeat_count;
    struct repeat *sorted = cJSON_malloc(count * sizeof(*sorted));
    memcpy(sorted, row->repeats, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), by_rate);
    struct repeat typical = middle(sorted, count);
    double spread = (total_rate(&sorted[count - 1]) - total_rate(sorted)) / total_rate(&typical);
    if (row->test == TEST_LAT) {
        summarise(typical.ticks, &row->sum->ticks);
        qsort(sorted, count, sizeof(*sorted), by_p50);
        spread = (sorted[count - 1].ticks[P50_TICKS] - sorted[0].ticks[P50_TICKS]) /
                 middle(sorted, count).ticks[P50_TICKS];
    }
    cJSON_free(sorted);
    add_figures(object, row, &typical, ns_per_tick);
    json_set_real(object, "spread", count > 1 ? spread : (double)NAN);
}

static void add_identity(cJSON *object, const struct row *row, const struct plan *plan,
                         const struct session *session)
{
    const char *memory = memory_type_name(session->memory[SIDE_LOCAL].type);
    const char *peer_memory = memory_type_name(session->memory[SIDE_PEER].type);
    char id[160];
    snprintf(id, sizeof(id), "%s/%s/%s-%s/%" PRIu64, row->mode->name, test_name(row->test), memory,
             peer_memory, row->size);
    if (row->test != TEST_LAT && plan->window != DEFAULT_WINDOW)
        text_append(id, sizeof(id), "/w%" PRIu64, plan->window);
    if (plan->pairs != 1)
        text_append(id, sizeof(id), "/p%" PRIu64, plan->pairs);
    json_set_text(object, "id", id);
    json_set_text(object, "mode", row->mode->name);
    json_set_text(object, "test", test_name(row->test));
    json_set_count(object, "size_bytes", row->size);
    json_set_text(object, "mem", memory);
    json_set_text(object, "peer_mem", peer_memory);
    json_set_count(object, "window", row->test == TEST_LAT ? 1 : plan->window);
    json_set_count(object, "pairs", plan->pairs);
}

cJSON *row_describe(const struct row *row, const struct plan *plan, const struct session *session,
                    double ns_per_tick)
{
    const struct sample *sum = row->sum;
    cJSON *object = cJSON_CreateObject();
    add_identity(object, row, plan, session);
    json_set_count(object, "iterations", sum->operations[SIDE_LOCAL] + sum->operations[SIDE_PEER]);
    json_set_real(object, "seconds", (double)sum->total_ns / NS_PER_S);
    json_set_copy(object, "transports", row->transports);
    placement_describe(object, session, row->mode, row->bounce);
    /* A repeat whose data differed ends the run, and is never added. */
    json_set_flag(object, "verified", true);
    cJSON *cpu = json_set(object, "cpu_percent", cJSON_CreateArray());
    for (size_t side = 0; side < SIDE_COUNT; side++)
        cJSON_AddItemToArray(
            cpu, json_real(round(1000 * sum->cpu_ns[side] / (double)sum->total_ns) / 10));
    add_summary(object, row, ns_per_tick);
    cJSON *repeats = json_set(object, "repeats", cJSON_CreateArray());
    for (size_t i = 0; i < row->repeat_count; i++)
        add_figures(json_push_object(repeats), row, &row->repeats[i], ns_per_tick);
    return object;
}

void row_close(struct row *row)
{
    free(row->repeats);
    free(row->sum);
    cJSON_Delete(row->transports);
    *row = (struct row){0};
}
