/* Sorts the links of a rail into classes, and chooses the link that each class is compared with. */
#include <math.h>
#include <sys/param.h>

#include "src/base/statistics.h"
#include "src/mesh/links.h"

/* These limits allow for one or two extra switch hops, or for a different CPU socket. */
#define LATENCY_FACTOR 2.0
#define LATENCY_MARGIN_US 2.0

enum {
    REFERENCE_DIVISOR = 8, /* of the good links, 1 in 8 is faster than the reference */
    WITHIN_GPU = 2 * PCI_DISTANCES * PCI_DISTANCES, /* the detour of two ranks on one GPU */
};

double baseline_read(const struct baseline *baseline, const struct result_list *rows)
{
    FOR_EACH (row, rows)
        if (row->size_bytes == baseline->size && text_is(row->mode, baseline->mode->name) &&
            text_is(row->test, test_name(baseline->test)))
            return result_figure(row, baseline->metric);
    return (double)NAN;
}

double baseline_cost(const struct baseline *baseline, double figure)
{
    return baseline->metric == METRIC_LATENCY ? figure : -figure;
}

double baseline_shortfall(const struct baseline *baseline, double figure, double usual)
{
    if (baseline->metric == METRIC_LATENCY)
        return figure / fmax(LATENCY_FACTOR * usual, usual + LATENCY_MARGIN_US);
    return (1 - baseline->tolerance) * usual / figure;
}

/* A slower port is no harder to fill than a faster one, but it carries no more than its rate. */
double baseline_scale(const struct baseline *baseline, double figure, double its_rate, double rate)
{
    if (rate == its_rate)
        return 1;
    if (baseline->metric == METRIC_LATENCY || rate == 0 || its_rate == 0)
        return (double)NAN;
    return fmin(1, rate / fmax(its_rate, figure));
}

struct plan baseline_plan(const struct baseline *baseline, const struct plan *whole)
{
    struct plan plan = *whole;
    plan.modes[0] = baseline->mode;
    plan.tests[0] = baseline->test;
    plan.sizes[0] = baseline->size;
    plan.mode_count = plan.test_count = plan.size_count = 1;
    return plan;
}

/*
 * Numbers the ways that GPU data can take. Between hosts, it is slower if it crosses from one rail
 * to another, or if a GPU is far from its adapter. Within a host that has no NVLink, it is slower
 * between GPUs that are far apart.
 */
static unsigned detour_of(const struct place *from, const struct place *to,
                          const struct reading *reading)
{
    if (from->gpu == NULL || to->gpu == NULL)
        return 0;
    if (reading_uses_adapter(reading))
        return ((unsigned)(from->rail != to->rail) * PCI_DISTANCES + from->to_adapter) *
                   PCI_DISTANCES +
               to->to_adapter;
    if (text_is(from->gpu->uuid, or_empty(to->gpu->uuid)))
        return WITHIN_GPU;
    return pci_distance(PCI_PLACE_OF(from->gpu), PCI_PLACE_OF(to->gpu));
}

static struct link_class class_of(const struct baseline *baseline, const struct links *links,
                                  const struct link *link, const struct reading *reading)
{
    const struct place *from = &links->places[link->from];
    const struct place *to = &links->places[link->to];
    struct link_class class = {reading_scope(reading), .detour = detour_of(from, to, reading)};
    if (class.scope == SCOPE_LOCAL)
        return class;
    class.rate = fmin(from->rate, to->rate);
    while (baseline->metric == METRIC_LATENCY && class.distance < links->farthest &&
           from->group[class.distance] != to->group[class.distance])
        class.distance++;
    return class;
}

static int compare_classes(const struct link_class *one, const struct link_class *other)
{
    if (one->scope != other->scope)
        return stats_order(one->scope, other->scope);
    if (one->distance != other->distance)
        return stats_order(one->distance, other->distance);
    if (one->detour != other->detour)
        return stats_order(one->detour, other->detour);
    return stats_order(one->rate, other->rate);
}

struct candidate {
    struct link_class class;
    double cost;
    struct link *link;
};

static int by_class_and_cost(const void *left, const void *right)
{
    const struct candidate *one = left;
    const struct candidate *other = right;
    const int order = compare_classes(&one->class, &other->class);
    return order != 0 ? order : stats_order(one->cost, other->cost);
}

static bool is_far_behind(const struct baseline *baseline, const struct candidate *one,
                          const struct candidate *ahead)
{
    return baseline_shortfall(baseline, fabs(one->cost), fabs(ahead->cost)) > 1;
}

/* Whether, in a soak, a link of that rank has gone bad after that time. */
static bool has_fault_after(const struct links *links, uint32_t rank, int64_t at)
{
    FOR_EACH_LINK_FROM (out, links, rank)
        if (MAX(out->bad_since, out->reverse->bad_since) > at)
            return true;
    return false;
}

/*
 * A reference whose host has become slow since its reading would clear every slow link. If that may
 * be so, the good link with the newest reading takes its place.
 */
static struct link *confirm_reference(const struct links *links, struct link *link,
                                      const struct candidate *good, size_t count)
{
    if (!has_fault_after(links, link->from, link->reading.at) &&
        !has_fault_after(links, link->to, link->reading.at))
        return link;
    for (size_t i = 0; i < count; i++)
        if (good[i].link->reading.at > link->reading.at)
            link = good[i].link;
    return link;
}

static bool is_end_of_all(uint32_t rank, const struct candidate *candidates, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (candidates[i].link->from != rank && candidates[i].link->to != rank)
            return false;
    return true;
}

/*
 * The good links are those that keep up with the best figure that repeats, however few they are.
 * Within a machine, a few pairs of cores share a cache and are far faster, so all count as good.
 */
static struct reference choose_reference(const struct baseline *baseline, const struct links *links,
                                         const struct candidate *sorted, size_t count)
{
    const struct candidate *repeated = &sorted[count > REFERENCE_DIVISOR];
    size_t good = count;
    while (sorted->class.scope == SCOPE_NETWORK &&
           is_far_behind(baseline, &sorted[good - 1], repeated))
        good--;
    const struct candidate *chosen = &sorted[(good - 1) / REFERENCE_DIVISOR];
    if (chosen < repeated)
        chosen = repeated;
    return (struct reference){chosen->class,
                              confirm_reference(links, chosen->link, sorted, good),
                              fabs(chosen->cost),
                              1,
                              is_far_behind(baseline, repeated, sorted) ? sorted->link : NULL,
                              is_end_of_all(sorted->link->from, sorted, count) ||
                                  is_end_of_all(sorted->link->to, sorted, count)};
}

/* A detour excuses slow links only if they do not all depend on one rank. */
static bool may_borrow(const struct reference *own, const struct link_class *other)
{
    if (own->class.detour == other->detour)
        return own->class.rate != other->rate;
    return own->class.scope == other->scope && own->class.distance == other->distance &&
           other->detour != WITHIN_GPU && (own->class.detour == 0 || own->has_common_end);
}

/* All links of a class may be slow. They are then compared with those of another class. */
static void borrow_reference(const struct baseline *baseline, struct reference *own)
{
    for (size_t i = 0; i < baseline->reference_count; i++) {
        const struct reference *other = &baseline->references[i];
        const double scale =
            baseline_scale(baseline, other->usual, other->class.rate, own->class.rate);
        if (may_borrow(own, &other->class) &&
            baseline_shortfall(baseline, own->usual, scale * other->usual) > 1 && scale > 0)
            *own = (struct reference){own->class,           other->link, scale * other->usual,
                                      scale * other->scale, NULL,        own->has_common_end};
    }
}

static void choose_references(struct baseline *baseline, const struct links *links)
{
    struct candidate *candidates = xmalloc((links->count + 1) * sizeof(*candidates));
    size_t count = 0;
    FOR_EACH_LINK (link, links) {
        const struct reading *reading = &link->reading;
        const double figure = baseline_read(baseline, &reading->rows);
        if (figure > 0 && !reading_has_failed(reading) && !reading_is_disturbed(reading))
            candidates[count++] = (struct candidate){class_of(baseline, links, link, reading),
                                                     baseline_cost(baseline, figure), link};
    }
    qsort(candidates, count, sizeof(*candidates), by_class_and_cost);
    baseline->reference_count = 0;
    for (size_t first = 0, end = 0; first < count && baseline->reference_count < MOST_CLASSES;
         first = end) {
        while (end < count &&
               compare_classes(&candidates[first].class, &candidates[end].class) == 0)
            end++;
        baseline->references[baseline->reference_count++] =
            choose_reference(baseline, links, &candidates[first], end - first);
    }
    for (size_t i = 0; i < baseline->reference_count; i++)
        borrow_reference(baseline, &baseline->references[i]);
    free(candidates);
}

/* The shortfall is NAN if the reading lacks the figure, or its class a reference. */
static struct miss judge(const struct baseline *baseline, const struct links *links,
                         const struct link *link, const struct reading *reading)
{
    const struct link_class class = class_of(baseline, links, link, reading);
    const double figure = baseline_read(baseline, &reading->rows);
    for (size_t i = 0; i < baseline->reference_count; i++) {
        const struct reference *reference = &baseline->references[i];
        if (compare_classes(&class, &reference->class) == 0)
            return (struct miss){baseline, reference,
                                 baseline_shortfall(baseline, figure, reference->usual)};
    }
    return (struct miss){.shortfall = (double)NAN};
}

static void join_groups(struct links *links, const struct link *link)
{
    const uint32_t kept = links->places[link->from].group[links->farthest];
    const uint32_t gone = links->places[link->to].group[links->farthest];
    for (uint32_t rank = 0; rank < links->ranks && kept != gone; rank++)
        if (links->places[rank].group[links->farthest] == gone)
            links->places[rank].group[links->farthest] = kept;
}

/*
 * Groups the hosts that links of a good latency connect. Returns whether a link leads from one
 * group of several hosts to another, which is distance. A host that is far from all others is slow.
 */
static bool has_farther_groups(struct links *links, const struct baseline *latency)
{
    const unsigned level = links->farthest;
    struct place *places = links->places;
    bool *has_several = xcalloc(links->ranks, sizeof(bool)); /* by group */
    bool has_farther = false;
    for (struct place *place = places; place < places + links->ranks; place++)
        place->group[level] = level == 0 ? place->site : place->group[level - 1];
    FOR_EACH_LINK (link, links)
        if (reading_scope(&link->reading) == SCOPE_NETWORK &&
            judge(latency, links, link, &link->reading).shortfall <= 1)
            join_groups(links, link);
    for (const struct place *place = places; place < places + links->ranks; place++)
        has_several[place->group[level]] |= place->site != place->group[level];
    FOR_EACH_LINK (link, links) {
        const uint32_t from = places[link->from].group[level];
        const uint32_t to = places[link->to].group[level];
        has_farther |=
            reading_is_whole(&link->reading) && from != to && has_several[from] && has_several[to];
    }
    free(has_several);
    return has_farther;
}

static void find_distances(struct links *links, struct baseline *latency)
{
    for (links->farthest = 0; links->farthest + 1 < MOST_DISTANCES; links->farthest++) {
        choose_references(latency, links);
        if (!has_farther_groups(links, latency))
            return;
    }
}

void baselines_set(struct baselines *baselines, const struct plan *plan, double tolerance,
                   struct links *links)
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
            if (is_latency && m == 0)
                find_distances(links, baseline);
            choose_references(baseline, links);
        }
    }
}

struct miss baselines_judge(const struct baselines *baselines, uint32_t skipped,
                            const struct links *links, const struct link *link,
                            const struct reading *reading)
{
    struct miss worst = {0};
    for (size_t i = 0; i < baselines->count; i++) {
        const struct miss miss = judge(&baselines->each[i], links, link, reading);
        if ((skipped >> i & 1) == 0 && miss.shortfall > 1 && miss.shortfall > worst.shortfall)
            worst = miss;
    }
    return worst;
}

struct contest contest_open(const struct baseline *baseline, double usual, double scale,
                            int least_rounds)
{
    return (struct contest){baseline, scale, baseline_cost(baseline, usual), HUGE_VAL,
                            .least_rounds = least_rounds};
}

static bool is_behind(const struct contest *contest, double cost)
{
    return baseline_shortfall(contest->baseline, fabs(contest->best), fabs(cost)) > 1;
}

bool contest_add(struct contest *contest, const struct reading *link,
                 const struct reading *reference)
{
    const struct baseline *baseline = contest->baseline;
    const bool has_reference = reading_is_whole(reference) && !reading_is_disturbed(reference);
    contest->best =
        fmin(contest->best, baseline_cost(baseline, baseline_read(baseline, &link->rows)));
    contest->costs[contest->rounds++] =
        has_reference
            ? contest->scale * baseline_cost(baseline, baseline_read(baseline, &reference->rows))
            : contest->usual;
    stats_sort(contest->costs, (size_t)contest->rounds);
    const int extremes = MAX(0, contest->rounds - (MOST_CONTEST_ROUNDS + 1) / 2);
    const double low = contest->costs[extremes];
    const double high = contest->costs[contest->rounds - 1 - extremes];
    if (contest->rounds >= contest->least_rounds && is_behind(contest, high))
        contest->beside = fabs(high);
    return contest->beside != 0 ||
           !is_behind(contest, contest->rounds < CONTEST_ROUNDS ? fmin(low, contest->usual) : low);
}
