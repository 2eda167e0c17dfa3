#include "src/measure/row.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/clock.h"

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
    struct machine_speed machine;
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

void sample_add(struct sample *sum, const struct sample *sample, const struct node_set *set)
{
    for (size_t side = 0; side < SIDE_COUNT; side++)
        sum->operations[side] += sample->operations[side];
    for (size_t i = 0; i < set->count; i++)
        sum->node_ns[i] += sample->node_ns[i];
    sum->total_ns += sample->total_ns;
    sum->one_core_ns += sample->one_core_ns;
    sum->ns_per_tick = sample->ns_per_tick;
    if (sample->ticks.count > 0)
        histogram_merge(&sum->ticks, &sample->ticks);
}

void sample_set_length(struct sample *sample, int64_t ns)
{
    const double scale = (double)ns / (double)sample->total_ns;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        sample->node_ns[side] *= scale;
    sample->one_core_ns = llround((double)sample->one_core_ns * scale);
    sample->total_ns = ns;
}

double sample_speed(const struct sample *sample, const struct row *row)
{
    if (row->test == TEST_LAT)
        return NS_PER_S / fmax(1, histogram_percentile(&sample->ticks, 0.5) * sample->ns_per_tick);
    return (double)(sample->operations[SIDE_LOCAL] + sample->operations[SIDE_PEER]) * NS_PER_S /
           (double)sample->total_ns;
}

int row_add(struct row *row, const struct node_set *set, const struct sample *sample,
            struct error *err)
{
    if (row->sum == NULL && (row->sum = calloc(1, sizeof(*row->sum))) != NULL)
        row->sum->ticks.min = UINT64_MAX;
    if (row->sum == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    sample_add(row->sum, sample, set);

    const double scale = sample->speed > 0 ? sample->speed / sample_speed(sample, row) : 1;
    row->repeats = array_grow(row->repeats, row->repeat_count, sizeof(*row->repeats));
    struct repeat *repeat = &row->repeats[row->repeat_count++];
    *repeat = (struct repeat){.machine = sample->machine};
    for (size_t side = 0; side < SIDE_COUNT; side++)
        repeat->rate[side] = (row->test == TEST_LAT ? 1 : scale) *
                             (double)sample->operations[side] * NS_PER_S / (double)sample->total_ns;
    if (row->test == TEST_LAT) {
        summarise(repeat->ticks, &sample->ticks);
        repeat->ticks[P50_TICKS] /= scale;
    }
    return 0;
}

double row_messages_per_operation(const struct row *row)
{
    return row->test == TEST_LAT && row->mode != NULL && row->mode->is_ping_pong ? 2 : 1;
}

enum side row_timed_side(const struct row *row, enum side side)
{
    return row->test != TEST_LAT && row->mode->flow == FLOW_MESSAGES ? side_other(side) : side;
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
static void add_figures(cJSON *object, const struct row *row, const struct node_set *set,
                        const struct repeat *repeat)
{
    static const char *const roles[SIDE_COUNT] = {"client", "server"};
    const double messages = total_rate(repeat) * row_messages_per_operation(row);
    const double bandwidth = messages * (double)row->size;
    json_set(object, "latency_us",
             row->test != TEST_LAT
                 ? cJSON_CreateNull()
                 : describe_statistics(repeat->ticks,
                                       row->sum->ns_per_tick / row_messages_per_operation(row)));
    json_set_real(object, "bandwidth_bytes_per_s", bandwidth);
    if (row->mode == NULL) {
        json_set_real(object, "algbw_bytes_per_s", bandwidth);
        json_set_real(object, "busbw_bytes_per_s",
                      bandwidth * collectives[row->op]->bus_factor((uint32_t)set->count));
        return;
    }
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

static void add_summary(cJSON *object, const struct row *row, const struct node_set *set)
{
    const size_t count = row->repeat_count;
    struct repeat *sorted = xmalloc(count * sizeof(*sorted));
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
    free(sorted);
    /* A collective's bandwidth is its size over its mean time, as in nccl-tests. */
    if (row->mode == NULL)
        typical.rate[SIDE_LOCAL] =
            (double)row->sum->operations[SIDE_LOCAL] * NS_PER_S / (double)row->sum->total_ns;
    add_figures(object, row, set, &typical);
    json_set_real(object, "spread", count > 1 ? spread : (double)NAN);
}

static void add_node_figures(cJSON *object, const struct row *row, const struct node_set *set)
{
    const double *node_ns = row->sum->node_ns;
    if (row->mode == NULL) {
        size_t slowest = 0;
        for (size_t rank = 1; rank < set->count; rank++)
            slowest = node_ns[rank] > node_ns[slowest] ? rank : slowest;
        json_set_count(object, "slowest_rank", slowest);
        return;
    }
    cJSON *cpu = json_set(object, "cpu_percent", cJSON_CreateArray());
    for (size_t side = 0; side < SIDE_COUNT; side++)
        cJSON_AddItemToArray(
            cpu, json_real(round(1000 * node_ns[side] / (double)row->sum->total_ns) / 10));
}

void row_describe(cJSON *object, const struct row *row, const struct node_set *set)
{
    const struct sample *sum = row->sum;
    json_set_count(object, "iterations", sum->operations[SIDE_LOCAL] + sum->operations[SIDE_PEER]);
    json_set_real(object, "seconds", (double)sum->total_ns / NS_PER_S);
    placement_describe(object, set, row->mode, &row->route);
    /* A repeat whose data differed ends the run, and is never added. */
    json_set_flag(object, "verified", true);
    add_node_figures(object, row, set);
    add_summary(object, row, set);
    cJSON *repeats = json_set(object, "repeats", cJSON_CreateArray());
    for (size_t i = 0; i < row->repeat_count; i++) {
        cJSON *repeat = json_push_object(repeats);
        add_figures(repeat, row, set, &row->repeats[i]);
        machine_describe(repeat, row->repeats[i].machine);
    }
}

void row_close(struct row *row)
{
    free(row->repeats);
    free(row->sum);
    timeline_close(&row->timeline);
    cJSON_Delete(row->route.transports);
    *row = (struct row){0};
}
