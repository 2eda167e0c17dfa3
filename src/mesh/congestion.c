#include "src/mesh/congestion.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/mesh/baseline.h"
#include "src/mesh/groups.h"
#include "src/report/figure.h"

/* A link is slow under load if it has less than this share of what it has otherwise. */
#define SLOW_SHARE 0.7
#define RATIO_TIME_NS (300 * NS_PER_MS)

enum {
    FAST_DIVISOR = 50, /* the reference is the link at the 98th percentile: 1 in 50 is faster */
    /* With few ranks, a link between two groups often has the bottleneck to itself. */
    MOST_RANKS_FOR_SHUFFLES = 16,
    SHUFFLES = 12,
    CONTROL_ROUNDS = 3,
};

/* The ranks that are no suspects, and the groups that they are thought to form. */
struct hypothesis {
    struct fabric *fabric;
    struct plan plan;           /* one row of bandwidth */
    uint32_t *ranks, *group_of; /* by position */
    uint32_t count, groups;
    struct probe *probes;
};

static double bandwidth_of(const struct plan *plan, const struct reading *reading)
{
    const cJSON *row = NULL;
    const cJSON *largest = NULL;
    cJSON_ArrayForEach (row, reading->rows)
        if (json_is(row, "test", test_name(TEST_BW)) && json_is(row, "mode", plan->modes[0]->name))
            largest = row;
    return figure_value(largest, METRIC_BANDWIDTH);
}

void congestion_note(const struct fabric *fabric, struct link *link, const struct reading *reading)
{
    const double bandwidth = bandwidth_of(&fabric->plan, reading);
    /* A link that stalled was not merely slow. */
    if (bandwidth > 0 && reading->stalls.count == 0 && baseline_scope(reading) == SCOPE_NETWORK)
        link->least_loaded =
            link->least_loaded == 0 ? bandwidth : fmin(link->least_loaded, bandwidth);
}

static struct hypothesis open_hypothesis(struct fabric *fabric)
{
    struct hypothesis hypothesis = {
        fabric,
        fabric->plan,
        xmalloc(fabric->ranks * sizeof(uint32_t)),
        xmalloc(fabric->ranks * sizeof(uint32_t)),
        .probes = fabric_new_probes(fabric),
    };
    hypothesis.plan.tests[0] = TEST_BW;
    hypothesis.plan.mode_count = hypothesis.plan.test_count = hypothesis.plan.repeats = 1;
    hypothesis.plan.ends_only = true;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (fabric_is_trusted(fabric, rank))
            hypothesis.ranks[hypothesis.count++] = rank;
    return hypothesis;
}

static int close_hypothesis(const struct hypothesis *hypothesis, const struct error *err)
{
    free(hypothesis->ranks);
    free(hypothesis->group_of);
    free(hypothesis->probes);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static size_t add_probe(const struct hypothesis *hypothesis, size_t count, uint32_t from,
                        uint32_t to)
{
    if (links_get(&hypothesis->fabric->links, from, to)->is_suspect)
        return count;
    hypothesis->probes[count] = (struct probe){.from = from, .to = to};
    return count + 1;
}

/* Measures the first `count` probes at once. Returns their mean bandwidth, or NAN. */
static double measure(const struct hypothesis *hypothesis, struct probe_method method, size_t count,
                      struct error *err)
{
    struct fabric *fabric = hypothesis->fabric;
    double sum = 0;
    size_t measured = 0;
    if (err->kind != ERROR_NONE || count == 0)
        return (double)NAN;
    progress_show(&fabric->progress, (double)NAN, "looking for congestion");
    fabric_probe(fabric, method, hypothesis->probes, count, err);
    for (struct probe *probe = hypothesis->probes; probe < hypothesis->probes + count; probe++) {
        const double bandwidth = bandwidth_of(method.plan, &probe->reading);
        sum += bandwidth > 0 ? bandwidth : 0;
        measured += bandwidth > 0;
        if (hypothesis->groups == 0)
            congestion_note(fabric, links_get(&fabric->links, probe->from, probe->to),
                            &probe->reading);
        reading_close(&probe->reading);
    }
    return measured == 0 ? (double)NAN : sum / (double)measured;
}

static double loaded_figure(const struct fabric *fabric, const struct link *link)
{
    return !link->is_suspect && fabric_is_trusted(fabric, link->from) &&
                   fabric_is_trusted(fabric, link->to)
               ? link->least_loaded
               : 0;
}

/* Returns the bandwidth below which a link was slow, and counts those links. */
static double find_threshold(const struct fabric *fabric, size_t *slow)
{
    double *figures = xmalloc((fabric->links.count + 1) * sizeof(*figures));
    size_t count = 0;
    FOR_EACH_LINK (link, &fabric->links)
        if (loaded_figure(fabric, link) > 0)
            figures[count++] = link->least_loaded;
    figure_sort(figures, count);
    const double threshold =
        count == 0 ? 0 : SLOW_SHARE * figures[count - 1 - count / FAST_DIVISOR];
    for (*slow = 0; *slow < count && figures[*slow] < threshold;)
        ++*slow;
    free(figures);
    return threshold;
}

static void measure_shuffled(const struct hypothesis *hypothesis, struct error *err)
{
    unsigned short random[3] = {0};
    uint32_t order[MOST_RANKS_FOR_SHUFFLES];
    memcpy(order, hypothesis->ranks, hypothesis->count * sizeof(*order));
    for (int shuffle = 0; shuffle < SHUFFLES; shuffle++) {
        size_t count = 0;
        for (uint32_t i = hypothesis->count; i > 1; i--) {
            const uint32_t chosen = (uint32_t)(erand48(random) * i);
            const uint32_t rank = order[chosen];
            order[chosen] = order[i - 1];
            order[i - 1] = rank;
        }
        for (uint32_t i = 0; i + 1 < hypothesis->count; i += 2)
            count = add_probe(hypothesis, count, order[i], order[i + 1]);
        measure(hypothesis, (struct probe_method){&hypothesis->plan, false}, count, err);
    }
}

static void infer_groups(struct hypothesis *hypothesis, double threshold)
{
    struct fabric *fabric = hypothesis->fabric;
    const uint32_t count = hypothesis->count;
    int8_t *votes = xmalloc((size_t)count * count);
    for (uint32_t one = 0; one < count; one++) {
        votes[(size_t)one * count + one] = VOTE_NONE;
        for (uint32_t other = 0; other < one; other++) {
            const struct link *link =
                links_get(&fabric->links, hypothesis->ranks[one], hypothesis->ranks[other]);
            const double out = loaded_figure(fabric, link);
            const double back = loaded_figure(fabric, link->reverse);
            const bool is_slow = (out > 0 && out < threshold) || (back > 0 && back < threshold);
            votes[(size_t)one * count + other] = votes[(size_t)other * count + one] =
                (int8_t)(link->is_suspect ? VOTE_NONE
                         : is_slow        ? VOTE_SLOW
                                          : VOTE_FAST);
        }
    }
    hypothesis->groups = groups_infer(votes, count, hypothesis->group_of);
    free(votes);
}

/* With the ranks in the order of their groups, pairs those half apart, or else the neighbours. */
static size_t make_probes(const struct hypothesis *hypothesis, bool crosses)
{
    uint32_t *order = xmalloc(hypothesis->count * sizeof(*order));
    const uint32_t distance = crosses ? (hypothesis->count + 1) / 2 : 1;
    uint32_t placed = 0;
    size_t count = 0;
    for (uint32_t group = 0; group < hypothesis->groups; group++)
        for (uint32_t position = 0; position < hypothesis->count; position++)
            if (hypothesis->group_of[position] == group)
                order[placed++] = position;
    for (uint32_t i = 0; i + distance < placed; i++) {
        const uint32_t one = order[i];
        const uint32_t other = order[i + distance];
        if ((hypothesis->group_of[one] != hypothesis->group_of[other]) != crosses)
            continue;
        count = add_probe(hypothesis, count, hypothesis->ranks[one], hypothesis->ranks[other]);
        i += !crosses;
    }
    free(order);
    return count;
}

/* For links between groups: returns their bandwidth together, divided by that of one alone. */
static double measure_ratio(const struct hypothesis *hypothesis, struct error *err)
{
    struct plan plan = hypothesis->plan;
    const struct probe_method method = {&plan, true};
    const size_t count = make_probes(hypothesis, true);
    plan.time = MAX(plan.time, RATIO_TIME_NS);
    if (plan.modes[0]->flow != FLOW_MESSAGES)
        plan.modes[0] = &mode_tag;
    if (count < 2)
        return (double)NAN;
    const double loaded = measure(hypothesis, method, count, err);
    return loaded / measure(hypothesis, method, 1, err);
}

/* A lack of CPUs also slows links that run together, but it slows those within a group too. */
static bool only_crossing_is_slow(const struct hypothesis *hypothesis, struct error *err)
{
    const struct probe_method method = {&hypothesis->plan, false};
    for (int round = 0; round < CONTROL_ROUNDS; round++) {
        const size_t count = make_probes(hypothesis, false);
        const double within = measure(hypothesis, method, count, err);
        const size_t crossing = make_probes(hypothesis, true);
        if (!(measure(hypothesis, method, MIN(crossing, MAX(count, 2)), err) < SLOW_SHARE * within))
            return false;
    }
    return true;
}

static void test_groups(const struct hypothesis *hypothesis, struct error *err)
{
    struct fabric *fabric = hypothesis->fabric;
    const double ratio = measure_ratio(hypothesis, err);
    if (!(ratio < SLOW_SHARE) || !only_crossing_is_slow(hypothesis, err))
        return;
    cJSON *root = fabric->coordinator->all.report->root;
    fabric->is_congested = true;
    /* Of several rails, the report has the worst. */
    if (json_number(json_get(root, "congestion"), "loaded_over_alone") < ratio)
        return;
    cJSON *congestion = json_set(root, "congestion", cJSON_CreateObject());
    cJSON *groups = json_set(congestion, "groups", cJSON_CreateArray());
    for (uint32_t group = 0; group < hypothesis->groups; group++) {
        cJSON *ranks = cJSON_CreateArray();
        for (uint32_t position = 0; position < hypothesis->count; position++)
            if (hypothesis->group_of[position] == group)
                cJSON_AddItemToArray(ranks, cJSON_CreateNumber(hypothesis->ranks[position]));
        cJSON_AddItemToArray(groups, ranks);
    }
    json_set_real(congestion, "loaded_over_alone", ratio);
    json_set_text(congestion, "device", probe_device(&fabric->prober, hypothesis->ranks[0]));
}

int congestion_find(struct fabric *fabric, struct error *err)
{
    struct hypothesis hypothesis = open_hypothesis(fabric);
    size_t slow = 0;
    const double threshold = find_threshold(fabric, &slow);
    if (slow >= 2 && hypothesis.count >= 4) {
        if (hypothesis.count <= MOST_RANKS_FOR_SHUFFLES)
            measure_shuffled(&hypothesis, err);
        infer_groups(&hypothesis, threshold);
        test_groups(&hypothesis, err);
    }
    return close_hypothesis(&hypothesis, err);
}

int congestion_test_halves(struct fabric *fabric, struct error *err)
{
    struct hypothesis hypothesis = open_hypothesis(fabric);
    bool crosses_network = false;
    FOR_EACH_LINK (link, &fabric->links)
        crosses_network |= link->least_loaded > 0;
    hypothesis.groups = 2;
    for (uint32_t position = 0; position < hypothesis.count; position++)
        hypothesis.group_of[position] = hypothesis.ranks[position] >= (fabric->ranks + 1) / 2;
    if (crosses_network)
        test_groups(&hypothesis, err);
    return close_hypothesis(&hypothesis, err);
}
