/*
 * Finds groups of hosts whose links to each other are slow only when several are used at once, as
 * behind an oversubscribed uplink. It infers the groups from the links that were slow under load,
 * and then tests them.
 */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/statistics.h"
#include "src/mesh/fabric.h"

/* A link is slow under load if it has less than this share of what it has otherwise. */
#define SLOW_SHARE 0.7
#define RATIO_TIME_NS (300 * NS_PER_MS)

enum {
    FAST_DIVISOR = 50, /* the reference is the link at the 98th percentile: 1 in 50 is faster */
    /* With few ranks, a link between two groups often has the bottleneck to itself. */
    MOST_RANKS_FOR_SHUFFLES = 16,
    SHUFFLES = 12,
    CONTROL_ROUNDS = 3,
    GROUPING_STARTS = 16,
    MOST_GROUPING_PASSES = 20,
};

/* What a pair of ranks says about being in one group. */
enum vote {
    VOTE_NONE = 0,
    /* A link between two groups is fast too when it has the bottleneck to itself. */
    VOTE_FAST = 1,
    VOTE_SLOW = -4,
};

/* The ranks that are no suspects, and the groups that they are thought to form. */
struct hypothesis {
    struct fabric *fabric;
    struct plan plan;                               /* one row of bandwidth */
    uint32_t ranks[MAX_RANKS], group_of[MAX_RANKS]; /* by position */
    uint32_t count, groups;
};

/* One attempt at the groups within which the votes have the highest sum. */
struct grouping {
    const int8_t *votes; /* of two positions, at one * count + other */
    uint32_t count;
    uint32_t group_of[MAX_RANKS];
};

static double bandwidth_of(const struct plan *plan, const struct reading *reading)
{
    double at_largest_size = (double)NAN;
    FOR_EACH (row, &reading->rows)
        if (text_is(row->test, test_name(TEST_BW)) && text_is(row->mode, plan->modes[0]->name))
            at_largest_size = result_figure(row, METRIC_BANDWIDTH);
    return at_largest_size;
}

void congestion_note(const struct fabric *fabric, const struct probe *probe)
{
    const struct reading *reading = &probe->reading;
    const double bandwidth = bandwidth_of(&fabric->plan, reading);
    double *least = &probe->link->least_loaded;
    /* A link that stalled was not merely slow. */
    if (bandwidth > 0 && !reading_has_stalled(reading) && reading_scope(reading) == SCOPE_NETWORK)
        *least = *least == 0 ? bandwidth : fmin(*least, bandwidth);
}

static void add_probe(struct fabric *fabric, struct probes *probes, uint32_t from, uint32_t to)
{
    struct link *link = links_get(&fabric->links, from, to);
    if (!link->is_suspect)
        probes_add(probes, link);
}

/*
 * Measures the links at once. Returns their mean bandwidth, or NAN if there is none
 * or the run has failed.
 */
static double measure(const struct hypothesis *hypothesis, const struct plan *plan,
                      struct probes probes, struct error *err)
{
    struct fabric *fabric = hypothesis->fabric;
    double sum = 0;
    size_t measured = 0;
    if (err->kind != ERROR_NONE || probes.count == 0)
        return (double)NAN;
    progress_show(&fabric->progress, (double)NAN, "looking for congestion");
    fabric_probe(fabric, plan, &probes, err);
    FOR_EACH_MUTABLE (probe, &probes) {
        const double bandwidth = bandwidth_of(plan, &probe->reading);
        sum += bandwidth > 0 ? bandwidth : 0;
        measured += bandwidth > 0;
        if (hypothesis->groups == 0)
            congestion_note(fabric, probe);
        reading_close(&probe->reading);
    }
    return measured == 0 ? (double)NAN : sum / (double)measured;
}

/* Returns the bandwidth below which a link was slow, or 0 if fewer than two were. */
static double find_threshold(const struct fabric *fabric)
{
    double *figures = xmalloc((fabric->links.count + 1) * sizeof(*figures));
    double threshold = 0;
    size_t count = 0;
    FOR_EACH_LINK (link, &fabric->links)
        if (link->least_loaded > 0 && fabric_trusts_link(fabric, link))
            figures[count++] = link->least_loaded;
    stats_sort(figures, count);
    if (count >= 2 && figures[1] < SLOW_SHARE * figures[count - 1 - count / FAST_DIVISOR])
        threshold = SLOW_SHARE * figures[count - 1 - count / FAST_DIVISOR];
    free(figures);
    return threshold;
}

static void measure_shuffled(const struct hypothesis *hypothesis, struct error *err)
{
    unsigned short random[3] = {0};
    uint32_t order[MOST_RANKS_FOR_SHUFFLES];
    memcpy(order, hypothesis->ranks, hypothesis->count * sizeof(*order));
    for (int shuffle = 0; shuffle < SHUFFLES; shuffle++) {
        struct probes probes = {0};
        for (uint32_t i = hypothesis->count; i > 1; i--) {
            const uint32_t chosen = (uint32_t)(erand48(random) * i);
            const uint32_t rank = order[chosen];
            order[chosen] = order[i - 1];
            order[i - 1] = rank;
        }
        for (uint32_t i = 0; i + 1 < hypothesis->count; i += 2)
            add_probe(hypothesis->fabric, &probes, order[i], order[i + 1]);
        measure(hypothesis, &hypothesis->plan, probes, err);
        probes_clear(&probes);
    }
}

static bool was_slow(const struct fabric *fabric, const struct link *link, double threshold)
{
    return fabric_trusts_link(fabric, link) && link->least_loaded > 0 &&
           link->least_loaded < threshold;
}

static enum vote vote_of(const struct fabric *fabric, const struct link *link, double threshold)
{
    if (link->is_suspect)
        return VOTE_NONE;
    if (was_slow(fabric, link, threshold) || was_slow(fabric, link->reverse, threshold))
        return VOTE_SLOW;
    return VOTE_FAST;
}

/* Moves a member to the group that suits it best. Returns by how much that raises the total. */
static int64_t move_member(struct grouping *grouping, uint32_t member)
{
    const int8_t *votes = &grouping->votes[(size_t)member * grouping->count];
    const uint32_t own = grouping->group_of[member];
    uint32_t best = own;
    int32_t sums[MAX_RANKS]; /* by group */
    memset(sums, 0, grouping->count * sizeof(*sums));
    for (uint32_t other = 0; other < grouping->count; other++)
        sums[grouping->group_of[other]] += votes[other];
    for (uint32_t group = 0; group < grouping->count; group++)
        if (sums[group] > sums[best])
            best = group;
    grouping->group_of[member] = best;
    return sums[best] - sums[own];
}

/* From groups of one, it moves members until none gains. The result depends on who moves first. */
static int64_t improve(struct grouping *grouping, uint32_t first)
{
    int64_t total = 0;
    int64_t gain = 1;
    for (uint32_t member = 0; member < grouping->count; member++)
        grouping->group_of[member] = member;
    for (int pass = 0; pass < MOST_GROUPING_PASSES && gain > 0; pass++) {
        gain = 0;
        for (uint32_t i = 0; i < grouping->count; i++)
            gain += move_member(grouping, (first + i) % grouping->count);
        total += gain;
    }
    return total;
}

/* Numbers the groups from 0, in the order of their first members. */
static void adopt_groups(struct hypothesis *hypothesis, const struct grouping *grouping)
{
    hypothesis->groups = 0;
    for (uint32_t member = 0; member < grouping->count; member++) {
        uint32_t first = 0;
        while (grouping->group_of[first] != grouping->group_of[member])
            first++;
        hypothesis->group_of[member] =
            first == member ? hypothesis->groups++ : hypothesis->group_of[first];
    }
}

static void infer_groups(struct hypothesis *hypothesis, double threshold)
{
    struct fabric *fabric = hypothesis->fabric;
    const uint32_t count = hypothesis->count;
    int8_t *votes = xcalloc(count, count);
    struct grouping grouping = {votes, .count = count};
    int64_t best = -1;
    for (size_t one = 0; one < count; one++) {
        for (size_t other = 0; other < one; other++) {
            const struct link *link =
                links_get(&fabric->links, hypothesis->ranks[one], hypothesis->ranks[other]);
            votes[one * count + other] = votes[other * count + one] =
                (int8_t)vote_of(fabric, link, threshold);
        }
    }
    for (uint32_t start = 0; start < GROUPING_STARTS; start++) {
        const int64_t total = improve(&grouping, start * count / GROUPING_STARTS);
        if (total > best)
            adopt_groups(hypothesis, &grouping);
        best = MAX(best, total);
    }
    free(votes);
}

/* With the ranks in the order of their groups, pairs those half apart, or else the neighbours. */
static struct probes pair_ranks(const struct hypothesis *hypothesis, bool crosses)
{
    const uint32_t distance = crosses ? (hypothesis->count + 1) / 2 : 1;
    struct probes probes = {0};
    uint32_t order[MAX_RANKS];
    uint32_t placed = 0;
    for (uint32_t group = 0; group < hypothesis->groups; group++)
        for (uint32_t position = 0; position < hypothesis->count; position++)
            if (hypothesis->group_of[position] == group)
                order[placed++] = position;
    for (uint32_t i = 0; i + distance < placed; i++) {
        const uint32_t one = order[i];
        const uint32_t other = order[i + distance];
        if ((hypothesis->group_of[one] != hypothesis->group_of[other]) != crosses)
            continue;
        add_probe(hypothesis->fabric, &probes, hypothesis->ranks[one], hypothesis->ranks[other]);
        i += !crosses;
    }
    return probes;
}

/* For links between groups: returns their bandwidth together, divided by that of one alone. */
static double measure_ratio(const struct hypothesis *hypothesis, struct probes crossing,
                            struct error *err)
{
    struct plan plan = hypothesis->plan;
    plan.time = MAX(plan.time, RATIO_TIME_NS);
    plan.shares_span = true;
    if (plan.modes[0]->flow != FLOW_MESSAGES)
        plan.modes[0] = &mode_tag;
    if (crossing.count < 2)
        return (double)NAN;
    const double loaded = measure(hypothesis, &plan, crossing, err);
    crossing.count = 1;
    return loaded / measure(hypothesis, &plan, crossing, err);
}

/* A lack of CPUs also slows links that run together, but it slows those within a group too. */
static bool only_crossing_is_slow(const struct hypothesis *hypothesis, struct probes crossing,
                                  struct error *err)
{
    struct probes within = pair_ranks(hypothesis, false);
    bool is_slow = true;
    crossing.count = MIN(crossing.count, MAX(within.count, 2));
    for (int round = 0; round < CONTROL_ROUNDS && is_slow; round++) {
        const double usual = measure(hypothesis, &hypothesis->plan, within, err);
        is_slow = measure(hypothesis, &hypothesis->plan, crossing, err) < SLOW_SHARE * usual;
    }
    probes_clear(&within);
    return is_slow;
}

static void report_groups(const struct hypothesis *hypothesis, double ratio)
{
    struct report_data *data = &hypothesis->fabric->report->data;
    /* Of several rails, the report has the worst. */
    if (data->has.congestion && data->congestion.loaded_over_alone < ratio)
        return;
    struct report_congestion *congestion = RECORD_PUT(data, congestion);
    cJSON *groups = cJSON_CreateArray();
    for (uint32_t group = 0; group < hypothesis->groups; group++) {
        cJSON *ranks = cJSON_CreateArray();
        for (uint32_t position = 0; position < hypothesis->count; position++)
            if (hypothesis->group_of[position] == group)
                cJSON_AddItemToArray(ranks, cJSON_CreateNumber(hypothesis->ranks[position]));
        cJSON_AddItemToArray(groups, ranks);
    }
    RECORD_SET(congestion, groups, groups);
    RECORD_SET(congestion, loaded_over_alone, ratio);
    RECORD_SET(congestion, device, fabric_device(hypothesis->fabric, hypothesis->ranks[0]));
    cJSON_Delete(groups);
}

static void test_groups(const struct hypothesis *hypothesis, struct error *err)
{
    struct probes crossing = pair_ranks(hypothesis, true);
    const double ratio = measure_ratio(hypothesis, crossing, err);
    if (ratio < SLOW_SHARE && only_crossing_is_slow(hypothesis, crossing, err)) {
        hypothesis->fabric->is_congested = true;
        report_groups(hypothesis, ratio);
    }
    probes_clear(&crossing);
}

static void test_inferred_groups(struct hypothesis *hypothesis, struct error *err)
{
    const double threshold = find_threshold(hypothesis->fabric);
    if (threshold == 0 || hypothesis->count < 4)
        return;
    if (hypothesis->count <= MOST_RANKS_FOR_SHUFFLES)
        measure_shuffled(hypothesis, err);
    infer_groups(hypothesis, threshold);
    test_groups(hypothesis, err);
}

static void test_halves(struct hypothesis *hypothesis, struct error *err)
{
    const struct fabric *fabric = hypothesis->fabric;
    bool crosses_network = false;
    FOR_EACH_LINK (link, &fabric->links)
        crosses_network |= link->least_loaded > 0;
    hypothesis->groups = 2;
    for (uint32_t position = 0; position < hypothesis->count; position++)
        hypothesis->group_of[position] = hypothesis->ranks[position] >= (fabric->ranks + 1) / 2;
    if (crosses_network)
        test_groups(hypothesis, err);
}

int congestion_find(struct fabric *fabric, struct error *err)
{
    struct hypothesis hypothesis = {fabric, .plan = fabric->plan};
    hypothesis.plan.tests[0] = TEST_BW;
    hypothesis.plan.mode_count = hypothesis.plan.test_count = hypothesis.plan.repeats = 1;
    hypothesis.plan.ends_only = true;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (fabric_is_trusted(fabric, rank))
            hypothesis.ranks[hypothesis.count++] = rank;
    if (fabric->options->pattern == PATTERN_PAIRS)
        test_inferred_groups(&hypothesis, err);
    else if (fabric->options->pattern == PATTERN_BISECTION)
        test_halves(&hypothesis, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
