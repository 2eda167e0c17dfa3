/* Which links each pattern measures at the same time, and the loop over its steps. */
#include <math.h>
#include <sys/param.h>

#include "src/base/statistics.h"
#include "src/cluster/coordinator.h"
#include "src/cluster/message.h"
#include "src/mesh/fabric.h"

/* All pairs over a network take this long at least, so that a fault every few seconds is seen. */
#define LEAST_RUN_NS (3500 * NS_PER_MS)
#define LEAST_READING_NS (20 * NS_PER_MS)

/* With these, the report of a soak on 64 ranks stays under 20 MB. */
enum {
    LINK_STALLS_IN_ALL = 12288,
    HOST_INTERVALS_IN_ALL = 16384,
    MOST_OF_EACH = 512,
    MOST_OUTAGES = 64,
};

enum {
    /* Two slow hosts could slow every link of this ring alike, so it gets its diagonals too. */
    SQUARE = 4,
    MOST_WIDENED = 64, /* links of a ring whose ends get more partners; the worst come first */
    MORE_PARTNERS = 2, /* for each of those ends, beside its neighbours in the ring */
};

static uint32_t count_pair_steps(uint32_t ranks)
{
    return 2 * (ranks - 1 + ranks % 2);
}

/* The reverse needs the same connection, so after a failure do not wait for that again. */
static void add_pair(struct probes *probes, struct link *link, bool takes_reverse)
{
    if (!takes_reverse || !reading_has_failed(&link->reading)) {
        probes_add(probes, takes_reverse ? link->reverse : link);
        return;
    }
    struct reading failed = {.fault = link->reading.fault};
    failed.fault.message = xstrdup(failed.fault.message);
    link_record(link->reverse, &failed, false);
}

/*
 * A round-robin schedule, by the circle method. With an odd count, one rank rests in each round.
 * Each odd step has the reverses of the step before.
 */
static void fill_pairs(struct fabric *fabric, uint32_t step, struct probes *probes)
{
    const uint32_t turning = count_pair_steps(fabric->ranks) / 2;
    const uint32_t round = step / 2;
    if (fabric->ranks % 2 == 0)
        add_pair(probes, links_get(&fabric->links, round, fabric->ranks - 1), step % 2 == 1);
    for (uint32_t distance = 1; 2 * distance < turning; distance++) {
        const uint32_t from = (round + distance) % turning;
        const uint32_t to = (round + turning - distance) % turning;
        add_pair(probes, links_get(&fabric->links, from, to), step % 2 == 1);
    }
}

static uint32_t count_ring_steps(uint32_t ranks)
{
    return ranks % 2 == 1 || ranks == SQUARE ? 3 : 2;
}

/* Ranks of one machine are kept apart, so that the ring's links cross the network. */
static uint32_t *make_ring(const struct fabric *fabric)
{
    const struct node *nodes = fabric->coordinator->all.nodes;
    uint32_t *ring = xmalloc(fabric->ranks * sizeof(*ring));
    uint32_t placed = 0;
    for (uint32_t local_rank = 0; placed < fabric->ranks; local_rank++)
        for (uint32_t rank = 0; rank < fabric->ranks; rank++)
            if (nodes[rank].local_rank == local_rank)
                ring[placed++] = rank;
    return ring;
}

/* Takes every second link of the ring. With an odd count, the last link has its own step. */
static void fill_ring(struct fabric *fabric, uint32_t step, struct probes *probes)
{
    const uint32_t ranks = fabric->ranks;
    uint32_t *ring = make_ring(fabric);
    if (step < 2) {
        for (uint32_t at = step; at < ranks - ranks % 2; at += 2)
            probes_add(probes, links_get(&fabric->links, ring[at], ring[(at + 1) % ranks]));
    } else if (ranks == SQUARE) {
        probes_add(probes, links_get(&fabric->links, ring[0], ring[2]));
        probes_add(probes, links_get(&fabric->links, ring[1], ring[3]));
    } else {
        probes_add(probes, links_get(&fabric->links, ring[ranks - 1], ring[0]));
    }
    free(ring);
}

static void fill_incast(struct fabric *fabric, uint32_t step, struct probes *probes)
{
    const uint32_t root = (uint32_t)fabric->options->root;
    (void)step;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (rank != root)
            probes_add(probes, links_get(&fabric->links, rank, root));
}

static void fill_bisection(struct fabric *fabric, uint32_t step, struct probes *probes)
{
    (void)step;
    for (uint32_t rank = 0; rank < fabric->ranks / 2; rank++)
        probes_add(probes, links_get(&fabric->links, rank, rank + (fabric->ranks + 1) / 2));
}

static const struct {
    const char *name;
    /* All pairs give ranks^2 rows, and the root of an incast has a runner for each sender. */
    uint32_t most_ranks;
    int64_t time; /* of a row unless --time is given, or 0 for the usual default */
    void (*fill)(struct fabric *fabric, uint32_t step, struct probes *probes);
    uint32_t (*count_steps)(uint32_t ranks); /* NULL if there is one */
} patterns[PATTERN_COUNT] = {
    [PATTERN_PAIRS] = {"pairs", MAX_RUNNERS, 0, fill_pairs, count_pair_steps},
    [PATTERN_QUICK] = {"quick", MAX_RANKS, 20 * NS_PER_MS, fill_ring, count_ring_steps},
    [PATTERN_INCAST] = {"incast", MAX_RUNNERS, NS_PER_S, fill_incast, NULL},
    [PATTERN_BISECTION] = {"bisection", MAX_RANKS, NS_PER_S, fill_bisection, NULL},
};

const char *pattern_name(enum pattern pattern)
{
    return patterns[pattern].name;
}

uint32_t pattern_most_ranks(enum pattern pattern)
{
    return patterns[pattern].most_ranks;
}

static uint32_t count_steps(const struct fabric *fabric)
{
    uint32_t (*const count)(uint32_t) = patterns[fabric->options->pattern].count_steps;
    if (fabric->ranks < 2)
        return 0;
    return count == NULL ? 1 : count(fabric->ranks);
}

/* A load pattern has one total, over one span of time. Returns what conflicts, or NULL. */
static const char *find_load_conflict(const struct mesh_options *options, const struct plan *plan)
{
    if (plan->test_count > 1 || plan->tests[0] != TEST_BW)
        return "measures bandwidth one way, so it takes no other test and no limit on latency";
    if (plan->mode_count > 1 || plan->modes[0]->flow != FLOW_MESSAGES)
        return "takes one mode, which is tag, stream or am";
    if (plan->size_count > 1 && !plan->ends_only)
        return "takes one size";
    if (plan->iterations != 0 || plan->repeats > 1)
        return "runs once, for --time or --duration, so it takes no --iters or --repeats";
    if (options->per_device)
        return "has one total, so it takes no --per-device; choose a rail with --device";
    if (options->pattern == PATTERN_INCAST && plan->pairs > 1)
        return "has one process on each sender, so it takes no --pairs";
    if (options->pattern == PATTERN_INCAST && plan->max_stall != 0)
        return "cannot date the stalls of a sender, so it takes no --max-stall";
    return NULL;
}

int mesh_finish_plan(const struct mesh_options *options, struct plan *plan, struct error *err)
{
    plan_default_to_ends(plan);
    if (!plan->time_given && patterns[options->pattern].time != 0)
        plan->time = patterns[options->pattern].time;
    if (pattern_is_load(options->pattern)) {
        plan_default_to_bandwidth(plan);
        const char *conflict = find_load_conflict(options, plan);
        if (conflict != NULL)
            return fail(err, ERROR_USAGE, "--pattern %s %s", pattern_name(options->pattern),
                        conflict);
    }
    return plan_finish(plan, err);
}

static size_t share_of(size_t total, size_t parts)
{
    return MAX(2, MIN(MOST_OF_EACH, total / MAX(parts, 1)));
}

void pattern_plan(struct fabric *fabric)
{
    const struct plan *whole = fabric->whole;
    const bool is_all_pairs = fabric->options->pattern == PATTERN_PAIRS;
    const struct rows of_link = plan_rows(&fabric->plan);
    const size_t rows = fabric->rails * of_link.count;
    free(of_link.each);
    const int64_t in_pass = (int64_t)MAX(1, count_steps(fabric) * rows);
    const size_t rows_in_all = rows * fabric->ranks * (is_all_pairs ? fabric->ranks - 1 : 1);
    fabric->stalls_of_link = share_of(LINK_STALLS_IN_ALL, rows_in_all);
    fabric->intervals_of_row = share_of((size_t)2 * LINK_STALLS_IN_ALL, rows_in_all);
    fabric->own.timeline.max_stalls = MOST_OUTAGES;
    for (struct host *host = fabric->hosts; host < fabric->hosts + fabric->ranks; host++) {
        host->timeline.max_intervals = share_of(HOST_INTERVALS_IN_ALL, fabric->ranks);
        host->timeline.max_stalls = MOST_OUTAGES;
    }
    /* A soak should have time for two passes at least. */
    if (fabric_is_soak(fabric))
        fabric->plan.time =
            MAX(LEAST_READING_NS, MIN(whole->interval, whole->duration / (2 * in_pass)));
    else if (is_all_pairs && fabric->remote_stacks > 0 && !whole->time_given)
        fabric->plan.time = MAX(whole->time, LEAST_RUN_NS / NS_PER_MS /
                                                 (in_pass * (int64_t)whole->repeats) * NS_PER_MS);
}

static bool has_shared_failure(const struct probes *probes)
{
    FOR_EACH (probe, probes)
        if (reading_has_failed(&probe->reading) && probe->reading.fault.kind != ERROR_INTEGRITY)
            return probes_share_rank(probes);
    return false;
}

/* The links of an incast fail together. This tries each alone, and keeps those that work. */
static int drop_failed_senders(struct fabric *fabric, struct probes *probes, struct error *err)
{
    struct plan brief = fabric->plan;
    struct probes working = {0};
    int result = 0;
    brief.time = LEAST_READING_NS;
    for (size_t i = 0; i < probes->count && result == 0; i++) {
        struct probe *probe = &probes->each[i];
        reading_close(&probe->reading);
        result = fabric_probe(fabric, &brief, &(struct probes){probe, 1}, err);
        if (reading_is_whole(&probe->reading))
            probes_add(&working, probe->link);
        else
            link_record(probe->link, &probe->reading, false);
    }
    probes_clear(probes);
    *probes = working;
    return result;
}

static int measure_step(struct fabric *fabric, struct probes *probes, struct error *err)
{
    struct plan plan = fabric->plan;
    plan.shares_span = pattern_is_load(fabric->options->pattern);
    if (fabric_probe(fabric, &plan, probes, err) != 0)
        return -1;
    if (!has_shared_failure(probes))
        return 0;
    if (drop_failed_senders(fabric, probes, err) != 0)
        return -1;
    return fabric_probe(fabric, &plan, probes, err);
}

/* Sets `*has_measured` if some link gave a whole reading. */
static int run_step(struct fabric *fabric, uint32_t step, bool *has_measured, struct error *err)
{
    struct probes probes = {0};
    patterns[fabric->options->pattern].fill(fabric, step, &probes);
    const int result = measure_step(fabric, &probes, err);
    if (result == 0 && fabric_is_soak(fabric))
        soak_note(fabric, &probes);
    FOR_EACH_MUTABLE (probe, &probes) {
        *has_measured |= reading_is_whole(&probe->reading);
        /* The lowest of many passes would be that of the worst moment. */
        probe->link->least_loaded = 0;
        congestion_note(fabric, probe);
        link_record(probe->link, &probe->reading, false);
    }
    probes_clear(&probes);
    return result;
}

static void show_step(const struct fabric *fabric, uint32_t step, uint32_t steps)
{
    const int64_t duration = fabric->whole->duration;
    const double done =
        duration != 0 ? (double)(clock_ns() - fabric->origin.ns) / (double)duration
                      : (double)(fabric->rail * steps + step) / (double)(fabric->rails * steps);
    progress_show(&fabric->progress, fmin(done, 1),
                  phrase_of("round %u of %u", step + 1, steps).text);
}

static uint32_t count_present(const struct fabric *fabric)
{
    uint32_t present = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        present += fabric_is_present(fabric, rank);
    return present;
}

/* The first pass is always finished, so that every link has a reading. */
int pattern_run(struct fabric *fabric, struct error *err)
{
    const struct plan *whole = fabric->whole;
    const int64_t end =
        fabric->origin.ns + whole->duration / (int64_t)fabric->rails * (int64_t)(fabric->rail + 1);
    const uint32_t steps = count_steps(fabric);
    bool has_measured = false; /* in this pass */
    if (steps == 0)
        return 0;
    for (uint64_t done = 0; count_present(fabric) > 1 && (done < steps || clock_ns() < end);
         done++) {
        const uint32_t step = (uint32_t)(done % steps);
        if (step == 0 && done > 0) {
            soak_end_pass(fabric);
            /* If nothing has ever worked, the cause is in the options or the hosts, and will stay.
             */
            if (!has_measured && done == steps)
                break;
            /* Links that fail at once must not make this spin until they come back. */
            if (!has_measured && order_rest(fabric->coordinator, whole->interval, err) != 0)
                return -1;
            has_measured = false;
        }
        show_step(fabric, step, steps);
        if (run_step(fabric, step, &has_measured, err) != 0)
            return -1;
    }
    return 0;
}

static void add_once(struct probes *list, struct link *link)
{
    FOR_EACH (probe, list)
        if (probe->link == link)
            return;
    probes_add(list, link);
}

/* Moves to the front as many probes as have no rank in common, in order. Returns how many. */
static size_t take_round(struct probe *probes, size_t count, uint32_t ranks)
{
    bool *is_busy = xcalloc(ranks, sizeof(bool));
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        const struct probe probe = probes[i];
        if (is_busy[probe.link->from] || is_busy[probe.link->to])
            continue;
        is_busy[probe.link->from] = is_busy[probe.link->to] = true;
        probes[i] = probes[taken];
        probes[taken++] = probe;
    }
    free(is_busy);
    return taken;
}

/* Measures them in rounds in which no rank is in two, and clears the list. */
static int measure_in_rounds(struct fabric *fabric, struct probes *list, struct error *err)
{
    int result = 0;
    for (size_t done = 0; done < list->count && result == 0;) {
        struct probes round = {.each = list->each + done};
        round.count = take_round(round.each, list->count - done, fabric->ranks);
        progress_show(&fabric->progress, (double)NAN, "measuring more around a doubtful link");
        result = fabric_probe(fabric, &fabric->plan, &round, err);
        FOR_EACH_MUTABLE (probe, &round)
            link_record(probe->link, &probe->reading, true);
        done += round.count;
    }
    probes_clear(list);
    return result;
}

/* A failing link costs a timeout each time, and its reverse uses the same connection. */
static void add_both_ways(struct probes *list, struct link *link, bool expects_failure)
{
    const struct reading *back = &link->reverse->reading;
    if (reading_has_failed(&link->reading) || reading_has_failed(back))
        return;
    if (reading_is_empty(&link->reading) && (!expects_failure || reading_is_empty(back)))
        add_once(list, link);
    if (reading_is_empty(back) && !expects_failure)
        add_once(list, link->reverse);
}

static bool has_flagged_link(const struct fabric *fabric, uint32_t rank)
{
    FOR_EACH_LINK_FROM (link, &fabric->links, rank)
        if (link->severity > 0 || link->reverse->severity > 0)
            return true;
    return false;
}

/*
 * Links the rank with the next one after `*last` that is on another site, and new to it. It prefers
 * one that has no flagged link, but a small job may have none.
 */
static bool add_partner(struct fabric *fabric, uint32_t rank, uint32_t *last)
{
    for (uint32_t tried = 0; tried / 2 < fabric->ranks; tried++) {
        const uint32_t other = *last = (*last + 1) % fabric->ranks;
        if (fabric->hosts[other].site == fabric->hosts[rank].site ||
            !fabric_is_present(fabric, other) || links_find(&fabric->links, rank, other) != NULL)
            continue;
        if (tried < fabric->ranks && has_flagged_link(fabric, other))
            continue;
        links_get(&fabric->links, rank, other);
        return true;
    }
    return false;
}

static void add_links_around(struct fabric *fabric, struct probes *list, uint32_t rank,
                             bool expects_failure, uint32_t *last_partner)
{
    int partners = 0;
    FOR_EACH_LINK_FROM (link, &fabric->links, rank)
        partners++;
    for (int i = 0; i < MORE_PARTNERS && partners + i < 2 + MORE_PARTNERS; i++)
        if (!add_partner(fabric, rank, last_partner))
            break;
    FOR_EACH_LINK_FROM (link, &fabric->links, rank)
        add_both_ways(list, link, expects_failure);
}

static int by_falling_severity(const void *left, const void *right)
{
    return stats_order((*(const struct link *const *)right)->severity,
                       (*(const struct link *const *)left)->severity);
}

int pattern_widen_ring(struct fabric *fabric, struct error *err)
{
    struct probes list = {0};
    suspects_flag(fabric);
    FOR_EACH_LINK (link, &fabric->links)
        if (link->severity > 0 && !reading_has_failed(&link->reading))
            probes_add(&list, link);
    if (measure_in_rounds(fabric, &list, err) != 0)
        return -1;

    const struct link **flagged = xmalloc((fabric->links.count + 1) * sizeof(struct link *));
    uint32_t last_partner = 0;
    size_t count = 0;
    suspects_flag(fabric);
    FOR_EACH_LINK (link, &fabric->links)
        if (link->severity > 0)
            flagged[count++] = link;
    qsort(flagged, count, sizeof(struct link *), by_falling_severity);
    for (size_t i = 0; i < count && i < MOST_WIDENED; i++) {
        const bool has_failed = reading_has_failed(&flagged[i]->reading);
        add_links_around(fabric, &list, flagged[i]->from, has_failed, &last_partner);
        add_links_around(fabric, &list, flagged[i]->to, has_failed, &last_partner);
    }
    free(flagged);
    return measure_in_rounds(fabric, &list, err);
}
