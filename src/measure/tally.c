#include "src/measure/tally.h"

#include <math.h>
#include <string.h>

#include "lib/clock.h"
#include "src/base/statistics.h"
#include "src/measure/disturbance.h"

/* The ranks that wait for a slow one can take twice as long as each other. */
#define SLOWEST_FACTOR 3

struct repeat {
    double rate[SIDE_COUNT];     /* operations a second, by the side that starts them */
    struct result_latency ticks; /* of one operation, in a latency row */
    struct result_machine machine;
};

double row_messages_per_operation(const struct row *row)
{
    return row_is_ping_pong(row) ? 2 : 1;
}

enum side row_timed_side(const struct row *row, enum side side)
{
    const bool is_stream = row->test != TEST_LAT && row->mode->flow == FLOW_MESSAGES;
    return row_side(row, is_stream ? side_other(side) : side);
}

void sample_reset(struct sample *sample)
{
    memset(sample, 0, sizeof(*sample));
    sample->ticks.min = sample->post_ticks.min = UINT64_MAX;
}

void sample_add(struct sample *sum, const struct sample *sample, const struct node_set *set)
{
    for (size_t side = 0; side < SIDE_COUNT; side++)
        sum->operations[side] += sample->operations[side];
    for (size_t i = 0; i < set->count; i++)
        sum->node_ns[i] += sample->node_ns[i];
    for (size_t i = 0; i < sample->parts.count; i++)
        parts_add(&sum->parts, sample->parts.each[i]);
    sum->credited += sample->credited;
    sum->total_ns += sample->total_ns;
    sum->one_core_ns += sample->one_core_ns;
    sum->ns_per_tick = sample->ns_per_tick;
    if (sample->ticks.count > 0)
        histogram_merge(&sum->ticks, &sample->ticks);
    if (sample->post_ticks.count > 0)
        histogram_merge(&sum->post_ticks, &sample->post_ticks);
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

double sample_rate(const struct sample *sample)
{
    return sample->rate > 0
               ? sample->rate
               : (double)sample->operations[SIDE_LOCAL] * NS_PER_S / (double)sample->total_ns;
}

/* The result is in the histogram's own unit. */
static struct result_latency summarise(const struct histogram *histogram)
{
    return (struct result_latency){
        .min = (double)histogram->min,
        .mean = (double)histogram->sum / (double)histogram->count,
        .p50 = histogram_percentile(histogram, 0.5),
        .p90 = histogram_percentile(histogram, 0.9),
        .p99 = histogram_percentile(histogram, 0.99),
        .p999 = histogram_percentile(histogram, 0.999),
        .max = (double)histogram->max,
    };
}

static struct result_latency in_microseconds(struct result_latency latency, double ns_per_unit)
{
    double *const figures[] = {&latency.min, &latency.mean, &latency.p50, &latency.p90,
                               &latency.p99, &latency.p999, &latency.max};
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        *figures[i] = *figures[i] * ns_per_unit / NS_PER_US;
    return latency;
}

struct result_latency latency_of_histogram(const struct histogram *histogram, double ns_per_unit)
{
    return in_microseconds(summarise(histogram), ns_per_unit);
}

void tally_add_disturbances(struct tally *tally, const struct node_set *set)
{
    if (tally->disturbances == NULL)
        tally->disturbances = xcalloc(set->count, sizeof(*tally->disturbances));
    for (size_t i = 0; i < set->count; i++)
        for (size_t runner = 0; runner < set->runners; runner++)
            disturbance_add(&tally->disturbances[i],
                            &set->nodes[i].replies[runner].ran.disturbance);
}

void tally_add_repeat(struct tally *tally, const struct row *row, const struct node_set *set,
                      const struct sample *sample)
{
    if (tally->sum == NULL) {
        tally->sum = xcalloc(1, sizeof(*tally->sum));
        tally->sum->ticks.min = tally->sum->post_ticks.min = UINT64_MAX;
    }
    sample_add(tally->sum, sample, set);

    const double scale = sample->speed > 0 ? sample->speed / sample_speed(sample, row) : 1;
    struct repeat repeat = {.machine = sample->machine};
    for (size_t side = 0; side < SIDE_COUNT; side++)
        repeat.rate[side] = (row->test == TEST_LAT ? 1 : scale) * (double)sample->operations[side] *
                            NS_PER_S / (double)sample->total_ns;
    if (sample->rate > 0)
        repeat.rate[SIDE_LOCAL] = sample->rate;
    if (row->test == TEST_LAT) {
        repeat.ticks = summarise(&sample->ticks);
        repeat.ticks.p50 /= scale;
    }
    tally->repeats = array_grow(tally->repeats, tally->repeat_count, sizeof(repeat));
    tally->repeats[tally->repeat_count++] = repeat;
}

static double total_rate(const struct repeat *repeat)
{
    return repeat->rate[SIDE_LOCAL] + repeat->rate[SIDE_PEER];
}

static int by_rate(const void *left, const void *right)
{
    return stats_order(total_rate(left), total_rate(right));
}

/* The middle repeat, or the mean of the middle two, so that the directions add up to the sum. */
static struct repeat median_repeat(const struct tally *tally)
{
    const size_t count = tally->repeat_count;
    struct repeat *sorted = xmalloc(count * sizeof(*sorted));
    struct repeat median = {0};
    memcpy(sorted, tally->repeats, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), by_rate);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        median.rate[side] = (sorted[(count - 1) / 2].rate[side] + sorted[count / 2].rate[side]) / 2;
    free(sorted);
    return median;
}

/* The figures of the row as a whole. */
static struct repeat typical_repeat(const struct tally *tally, const struct row *row)
{
    const struct sample *sum = tally->sum;
    struct repeat typical = median_repeat(tally);
    if (row->test == TEST_LAT)
        typical.ticks = summarise(&sum->ticks);
    /* A collective's bandwidth is its size over its mean time, as in nccl-tests. */
    if (row->mode == NULL)
        typical.rate[SIDE_LOCAL] =
            (double)sum->operations[SIDE_LOCAL] * NS_PER_S / (double)sum->total_ns;
    return typical;
}

/* The range of the repeats over their median, or NAN for a single repeat. */
static double spread_of(const struct tally *tally, const struct row *row)
{
    const size_t count = tally->repeat_count;
    double *values = xmalloc(count * sizeof(*values));
    for (size_t i = 0; i < count; i++)
        values[i] =
            row->test == TEST_LAT ? tally->repeats[i].ticks.p50 : total_rate(&tally->repeats[i]);
    const double median = stats_median(values, count);
    const double spread = (values[count - 1] - values[0]) / median;
    free(values);
    return count > 1 ? spread : (double)NAN;
}

static void describe_directions(const struct repeat *repeat, const struct row *row,
                                struct result_repeat *figures)
{
    static const char *const roles[SIDE_COUNT] = {"client", "server"};
    for (enum side from = SIDE_LOCAL; from < SIDE_COUNT; from++) {
        const double rate =
            repeat->rate[row_side(row, row->mode->flow == FLOW_READS ? side_other(from) : from)];
        struct result_direction *direction = RECORD_ADD(figures, directions);
        RECORD_SET(direction, from, roles[from]);
        RECORD_SET(direction, to, roles[side_other(from)]);
        RECORD_SET(direction, bandwidth_bytes_per_s, rate * (double)row->size);
        RECORD_SET(direction, messages_per_s, rate);
    }
}

static struct result_repeat describe_repeat(const struct repeat *repeat, const struct row *row,
                                            double ns_per_tick)
{
    const double messages = total_rate(repeat) * row_messages_per_operation(row);
    const double bandwidth = messages * (double)row_bytes(row);
    struct result_repeat figures = {0};
    RECORD_SET(&figures, bandwidth_bytes_per_s, bandwidth);
    if (row->test == TEST_LAT)
        *RECORD_PUT(&figures, latency_us) =
            in_microseconds(repeat->ticks, ns_per_tick / row_messages_per_operation(row));
    if (row->mode != NULL) {
        RECORD_SET(&figures, messages_per_s, messages * fmax(1, (double)row->blocks));
    } else {
        RECORD_SET(&figures, algbw_bytes_per_s, bandwidth);
        RECORD_SET(&figures, busbw_bytes_per_s,
                   bandwidth * coll_bus_factor(row->op, row->split.size));
    }
    if (row->test == TEST_BIBW)
        describe_directions(repeat, row, &figures);
    if (repeat->machine.has.copy_bytes_per_s)
        *RECORD_PUT(&figures, machine) = repeat->machine;
    return figures;
}

/* A result has the same figures as each of its repeats. It takes the directions over. */
static void take_figures(struct result *result, const struct result_repeat *figures)
{
    if (figures->has.latency_us)
        *RECORD_PUT(result, latency_us) = figures->latency_us;
    else
        RECORD_SET_NULL(result, latency_us);
    RECORD_SET(result, bandwidth_bytes_per_s, figures->bandwidth_bytes_per_s);
    if (figures->has.busbw_bytes_per_s) {
        RECORD_SET(result, algbw_bytes_per_s, figures->algbw_bytes_per_s);
        RECORD_SET(result, busbw_bytes_per_s, figures->busbw_bytes_per_s);
    }
    if (figures->has.messages_per_s)
        RECORD_SET(result, messages_per_s, figures->messages_per_s);
    if (figures->has.directions)
        *RECORD_PUT(result, directions) = figures->directions;
}

/*
 * A slow rank makes the others wait, so the longest time is often that of a healthy one. That is
 * also so for a rank that has only one to wait for, as in a pair or below a root. Returns
 * `set->count` unless one rank stands out beyond that.
 */
static size_t find_slowest(const struct sample *sum, const struct row *row,
                           const struct node_set *set)
{
    size_t slowest = row_first_rank(row);
    if (row->split.size <= SIDE_COUNT || collectives[row->op].has_root)
        return set->count;
    for (size_t rank = 1; rank < set->count; rank++)
        if (row_has_rank(row, rank) && sum->node_ns[rank] > sum->node_ns[slowest])
            slowest = rank;
    for (size_t rank = 0; rank < set->count; rank++)
        if (rank != slowest && row_has_rank(row, rank) &&
            SLOWEST_FACTOR * sum->node_ns[rank] >= sum->node_ns[slowest])
            return set->count;
    return slowest;
}

static void describe_nodes(const struct sample *sum, const struct row *row,
                           const struct node_set *set, struct result *result)
{
    if (row->mode != NULL) {
        for (size_t side = 0; side < SIDE_COUNT; side++)
            *RECORD_ADD(result, cpu_percent) =
                round(1000 * sum->node_ns[side] / (double)sum->total_ns) / 10;
        return;
    }
    const size_t slowest = find_slowest(sum, row, set);
    if (slowest < set->count)
        RECORD_SET(result, slowest_rank, slowest);
    else
        RECORD_SET_NULL(result, slowest_rank);
}

static void describe_blocks(const struct tally *tally, const struct row *row, struct result *result)
{
    const struct sample *sum = tally->sum;
    RECORD_SET(result, post_us, latency_of_histogram(&sum->post_ticks, sum->ns_per_tick).p50);
    if (row->blocks > 1 ? tally->contiguous.count == 0
                        : result->has.rate_bytes_per_s || row_is_loaded(row))
        return;
    const double contiguous = row->blocks == 1
                                  ? result->bandwidth_bytes_per_s
                                  : stats_median(tally->contiguous.each, tally->contiguous.count) *
                                        (double)row_bytes(row);
    RECORD_SET(result, contiguous_bytes_per_s, contiguous);
    RECORD_SET(result, share_of_contiguous, result->bandwidth_bytes_per_s / contiguous);
}

void tally_describe(const struct tally *tally, const struct row *row, const struct node_set *set,
                    bool has_ranks, struct result *result)
{
    const struct sample *sum = tally->sum;
    const struct repeat typical = typical_repeat(tally, row);
    const struct result_repeat figures = describe_repeat(&typical, row, sum->ns_per_tick);
    RECORD_SET(result, iterations,
               sum->operations[SIDE_LOCAL] + sum->operations[SIDE_PEER] - (uint64_t)sum->credited);
    RECORD_SET(result, seconds, (double)sum->total_ns / NS_PER_S);
    placement_describe_route(&tally->route, set, row->mode, result);
    traffic_describe(&tally->traffic, result);
    /* A repeat whose data differed ends the run, and is never added. */
    RECORD_SET(result, verified, true);
    RECORD_SET(result, checked_bytes, tally->checked_bytes);
    if (tally->retransmits > 0)
        RECORD_SET(result, retransmits, tally->retransmits);
    for (size_t i = 0; i < set->count && tally->disturbances != NULL; i++)
        if (row_has_rank(row, i))
            disturbance_describe(&tally->disturbances[i], &set->nodes[i], has_ranks, result);
    describe_nodes(sum, row, set, result);
    take_figures(result, &figures);
    if (row->blocks > 0)
        describe_blocks(tally, row, result);
    RECORD_SET(result, spread, spread_of(tally, row));
    for (size_t i = 0; i < tally->repeat_count; i++)
        *RECORD_ADD(result, repeats) = describe_repeat(&tally->repeats[i], row, sum->ns_per_tick);
    if (tally->repeat_count == 1)
        parts_describe(&sum->parts,
                       row->test == TEST_LAT ? 1 / (NS_PER_US * row_messages_per_operation(row))
                                             : (double)row->size,
                       result);
}

void tally_close(struct tally *tally)
{
    free(tally->repeats);
    free(tally->sum);
    free(tally->contiguous.each);
    free(tally->disturbances);
    timeline_close(&tally->timeline);
    taken_route_close(&tally->route);
    traffic_close(&tally->traffic);
}
