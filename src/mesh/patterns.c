/* Which links each pattern measures at the same time, and the loop over its steps. */
#include <math.h>
#include <sys/param.h>

#include "src/cluster/coordinator.h"
#include "src/cluster/message.h"
#include "src/mesh/fabric.h"

/* A dead host delays every round, so a link has a short timeout unless --timeout is given. */
#define LINK_TIMEOUT_NS (5 * NS_PER_S)

/* All pairs over a network take this long at least, so that a fault every few seconds is seen. */
#define LEAST_RUN_NS (3500 * NS_PER_MS)
#define LEAST_READING_NS (20 * NS_PER_MS)
#define RETEST_NS (50 * NS_PER_MS) /* of a row, after a soak */

/* The share of its duration by which a soak may end late, so that a short search is free. */
#define OVERTIME 0.05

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
    /* The search for suspects takes about this many readings, and two for each bad link. */
    SEARCH_READINGS = 18,
    SEARCH_TIMEOUTS = 4, /* that it takes to tell a dead host from a dead link */
};

static uint32_t count_pair_steps(const struct fabric *fabric)
{
    return 2 * (fabric->ranks - 1 + fabric->ranks % 2);
}

/* The reverse needs the same connection, so after a failure do not wait for that again. */
static void add_pair(struct probes *probes, struct link *link, bool takes_reverse)
{
    link->is_asked = link->reverse->is_asked = true;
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
    const uint32_t turning = count_pair_steps(fabric) / 2;
    const uint32_t round = step / 2;
    if (fabric->ranks % 2 == 0)
        add_pair(probes, links_get(&fabric->links, round, fabric->ranks - 1), step % 2 == 1);
    for (uint32_t distance = 1; 2 * distance < turning; distance++) {
        const uint32_t from = (round + distance) % turning;
        const uint32_t to = (round + turning - distance) % turning;
        add_pair(probes, links_get(&fabric->links, from, to), step % 2 == 1);
    }
}

/*
 * Adds the links of that step, if there is one, and returns how many steps it has walked. Ranks of
 * one machine are kept apart, so that the ring's links cross the network.
 */
static uint32_t walk_ring(const struct fabric *fabric, uint32_t step, struct links *links,
                          struct probes *probes)
{
    const uint32_t ranks = fabric->ranks;
    struct link *ring = xcalloc(ranks + SQUARE, sizeof(*ring));
    struct probes all = {0};
    uint32_t steps = 0;
    for (uint32_t local_rank = 0, placed = 0; placed < ranks; local_rank++)
        for (uint32_t rank = 0; rank < ranks; rank++)
            if (fabric->coordinator->all.nodes[rank].local_rank == local_rank)
                ring[placed++].from = rank;
    for (uint32_t at = 0; at < (ranks == SQUARE ? ranks + 2 : ranks); at++) {
        ring[at] =
            (struct link){ring[at % ranks].from, .to = ring[(at + 1 + at / ranks) % ranks].from};
        probes_add(&all, &ring[at]);
    }
    for (struct probes rest = all; rest.count > 0 && steps <= step; steps++) {
        const struct probes round = fabric_take_round(fabric, rest, SIZE_MAX);
        for (size_t i = 0; i < round.count && steps == step; i++)
            probes_add(probes, links_get(links, round.each[i].link->from, round.each[i].link->to));
        rest = (struct probes){rest.each + round.count, rest.count - round.count};
    }
    free(all.each);
    free(ring);
    return steps;
}

static uint32_t count_ring_steps(const struct fabric *fabric)
{
    return walk_ring(fabric, UINT32_MAX, NULL, NULL);
}

static void fill_ring(struct fabric *fabric, uint32_t step, struct probes *probes)
{
    walk_ring(fabric, step, &fabric->links, probes);
}

static void fill_around_root(struct fabric *fabric, uint32_t step, struct probes *probes)
{
    const uint32_t root = (uint32_t)fabric->options->root;
    const bool sends = fabric->options->pattern == PATTERN_FANOUT;
    (void)step;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (rank != root)
            probes_add(probes, links_get(&fabric->links, sends ? root : rank, sends ? rank : root));
}

static void fill_bisection(struct fabric *fabric, uint32_t step, struct probes *probes)
{
    (void)step;
    for (uint32_t rank = 0; rank < fabric->ranks / 2; rank++)
        probes_add(probes, links_get(&fabric->links, rank, rank + (fabric->ranks + 1) / 2));
}

static const struct {
    const char *name;
    /* All pairs give ranks^2 rows, and a root has a runner for each other rank. */
    uint32_t most_ranks;
    int64_t time; /* of a row unless --time is given, or 0 for the usual default */
    void (*fill)(struct fabric *fabric, uint32_t step, struct probes *probes);
    uint32_t (*count_steps)(const struct fabric *fabric); /* NULL if there is one */
} patterns[PATTERN_COUNT] = {
    [PATTERN_PAIRS] = {"pairs", MAX_RUNNERS, 0, fill_pairs, count_pair_steps},
    [PATTERN_QUICK] = {"quick", MAX_RANKS, 20 * NS_PER_MS, fill_ring, count_ring_steps},
    [PATTERN_INCAST] = {"incast", MAX_RUNNERS, NS_PER_S, fill_around_root, NULL},
    [PATTERN_FANOUT] = {"fanout", MAX_RUNNERS, NS_PER_S, fill_around_root, NULL},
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
    const enum pattern pattern = fabric->options->pattern;
    if (fabric->ranks < 2)
        return 0;
    return patterns[pattern].count_steps == NULL ? 1 : patterns[pattern].count_steps(fabric);
}

/* A load pattern has one total, over one span of time. Returns what conflicts, or NULL. */
static const char *find_load_conflict(const struct mesh_options *options, const struct plan *plan)
{
    const bool has_root = pattern_has_root(options->pattern);
    if (plan->batch_count == 0 && (plan->test_count > 1 || plan->tests[0] != TEST_BW))
        return "measures bandwidth one way, so it takes no other test and no limit on latency";
    if (!has_root && (plan->mode_count > 1 || plan->modes[0]->flow != FLOW_MESSAGES))
        return "takes one mode, which is tag, stream or am";
    if (plan->mode_count > 1 || plan->modes[0]->only_size != 0)
        return "takes one mode, which is tag, stream, am, put or get";
    if (plan->batch_count > 1)
        return "takes one count for --batch";
    if (plan->size_count > 1 && !plan->ends_only)
        return "takes one size";
    if (plan->iterations != 0 || plan->repeats > 1)
        return "runs once, for --time or --duration, so it takes no --iters or --repeats";
    if (options->per_device)
        return "has one total, so it takes no --per-device; choose a rail with --device";
    if (has_root && plan->pairs > 1)
        return "has one pair of processes for each link, so it takes no --pairs";
    if (has_root && plan->max_stall != 0)
        return "cannot date the stalls of a link, so it takes no --max-stall";
    return NULL;
}

int mesh_finish_plan(const struct mesh_options *options, struct plan *plan, struct error *err)
{
    if (plan->batch_count > 0 && !pattern_has_root(options->pattern))
        return fail(err, ERROR_USAGE, "--batch needs --pattern incast or fanout");
    if (plan->batch_count > 0 && !plan->sizes_given)
        plan->sizes_given = plan_set_sizes(plan, "32K", err) == 0;
    plan_default_to_ends(plan);
    if (!plan->time_given && patterns[options->pattern].time != 0)
        plan->time = patterns[options->pattern].time;
    if (pattern_is_load(options->pattern)) {
        plan_default_to_bandwidth(plan);
        const char *conflict = find_load_conflict(options, plan);
        if (conflict != NULL)
            return fail(err, ERROR_USAGE, "--pattern %s %s", pattern_name(options->pattern),
                        conflict);
        /* The pattern says which way the data goes, so it is the receivers that get. */
        plan->is_reversed = plan->modes[0]->flow == FLOW_READS;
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
    fabric->rows_of_reading = of_link.count;
    free(of_link.each);
    const int64_t rows_in_pass = (int64_t)(count_steps(fabric) * rows);
    const int64_t in_pass = MAX(1, rows_in_pass);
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
    fabric->row_time = fabric->plan.time;
}

static bool has_shared_failure(const struct probes *probes)
{
    FOR_EACH (probe, probes)
        if (reading_has_failed(&probe->reading) && probe->reading.fault.kind != ERROR_INTEGRITY)
            return probes_share_rank(probes);
    return false;
}

/* The links of a root fail together. This tries each alone, and keeps those that work. */
static int drop_failed_links(struct fabric *fabric, struct probes *probes, struct error *err)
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
    if (drop_failed_links(fabric, probes, err) != 0)
        return -1;
    return fabric_probe(fabric, &plan, probes, err);
}

/* Sets `*has_measured` if some link gave a whole reading. */
static int run_step(struct fabric *fabric, uint32_t step, bool *has_measured, struct error *err)
{
    struct probes probes = {0};
    patterns[fabric->options->pattern].fill(fabric, step, &probes);
    FOR_EACH (probe, &probes)
        probe->link->is_asked = true;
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

/* Returns how long the steps of a soak may go on, so that the search for suspects ends on time. */
static int64_t time_left(const struct fabric *fabric)
{
    const int64_t share = fabric->whole->duration / (int64_t)fabric->rails;
    const int64_t end = fabric->origin.ns + share * (int64_t)(fabric->rail + 1);
    const int64_t overhead = fabric->pace.overhead;
    int64_t readings = 0;
    FOR_EACH_LINK (link, &fabric->links)
        readings += link->bad_since != 0 && fabric_trusts_link(fabric, link);
    if (readings > 0)
        readings = SEARCH_READINGS + 2 * readings;
    const int64_t search = readings * (overhead + (int64_t)fabric->rows_of_reading * RETEST_NS);
    const int64_t needed = MIN(search, share / 2) + overhead;
    return end - clock_ns() - MAX(0, needed - (int64_t)(OVERTIME * (double)share));
}

int64_t pattern_time_to_end(const struct fabric *fabric)
{
    const int64_t duration = fabric->whole->duration;
    if (!fabric_is_soak(fabric))
        return NEVER;
    return fabric->origin.ns + duration / (int64_t)fabric->rails * (int64_t)(fabric->rail + 1) +
           MAX(duration / 10, LINK_TIMEOUT_NS) - clock_ns();
}

/* Only a soak that has had a failure gives up its search. Any other must reach a verdict. */
bool pattern_is_overdue(const struct fabric *fabric)
{
    return fabric->pace.has_failed && pattern_time_to_end(fabric) < 2 * LONG_STALL_NS;
}

/* The rest of the first pass and a search must fit. A host that is slow to set up is not failed. */
int64_t pattern_link_timeout(const struct fabric *fabric)
{
    const struct pace *pace = &fabric->pace;
    const int64_t unread = MAX(0, (int64_t)count_steps(fabric) - (int64_t)pace->done);
    const int64_t usual = pace->has_failed ? 0 : unread > 0 ? NEVER : 4 * pace->overhead;
    const int64_t fitting = pattern_time_to_end(fabric) / (unread + SEARCH_TIMEOUTS);
    /* Progress shows only in the next heartbeat. */
    const int64_t least = LONG_STALL_NS + fabric->coordinator->loop.interval;
    return MIN(LINK_TIMEOUT_NS, MAX(least, MAX(usual, fitting)));
}

static bool may_go_on(const struct fabric *fabric)
{
    return fabric_is_soak(fabric) && count_present(fabric) > 1 && !fabric->pace.is_hopeless &&
           time_left(fabric) > 0 && !pattern_is_overdue(fabric);
}

bool pattern_has_time(const struct fabric *fabric)
{
    return may_go_on(fabric) && (double)time_left(fabric) > OVERTIME *
                                                                (double)fabric->whole->duration /
                                                                (double)fabric->rails;
}

/* Shortens the rows if the rest of two passes would not fit otherwise. A slump shows only in two.
 */
static void fit_rows(struct fabric *fabric, int64_t steps)
{
    const int64_t overhead = steps > 1 ? fabric->pace.overhead : 0;
    const int64_t rows = (int64_t)MAX(1, fabric->rows_of_reading);
    const int64_t fitting = (time_left(fabric) / steps - overhead) / rows;
    fabric->plan.time = MAX(LEAST_READING_NS, MIN(fabric->row_time, fitting));
}

static void note_step(struct fabric *fabric, int64_t ns)
{
    struct pace *pace = &fabric->pace;
    const int64_t overhead = MAX(0, ns - (int64_t)fabric->rows_of_reading * fabric->plan.time);
    pace->overhead = pace->done++ == 0 ? overhead : (3 * pace->overhead + overhead) / 4;
}

/* Lost packets are looked for after the first pass, since that may take long on such a link. */
static int end_pass(struct fabric *fabric, bool is_first, struct error *err)
{
    struct pace *pace = &fabric->pace;
    const bool has_measured = pace->has_measured;
    soak_end_pass(fabric);
    pace->has_measured = false;
    pace->is_hopeless = is_first && !has_measured;
    /* Links that fail at once must not make this spin until they come back. */
    if (!has_measured && may_go_on(fabric))
        return order_rest(fabric->coordinator, MIN(fabric->whole->interval, time_left(fabric)),
                          err);
    return is_first ? follow_up_losses(fabric, err) : 0;
}

/* The first pass is always finished, so that every link has a reading. */
int pattern_run(struct fabric *fabric, struct error *err)
{
    const uint32_t steps = count_steps(fabric);
    struct pace *pace = &fabric->pace;
    const bool is_soak = fabric_is_soak(fabric);
    /* A link that an earlier search has cleared may go bad now. */
    FOR_EACH_LINK (link, &fabric->links)
        link->is_retested &= link->flaw.symptom != NULL;
    while (pace->done < steps ? count_present(fabric) > 1 : may_go_on(fabric)) {
        const uint32_t step = (uint32_t)(pace->done % steps);
        const int64_t began = clock_ns();
        if (is_soak)
            fit_rows(fabric, MAX(1, 2 * (int64_t)steps - (int64_t)pace->done));
        show_step(fabric, step, steps);
        if (run_step(fabric, step, &pace->has_measured, err) != 0)
            return -1;
        note_step(fabric, clock_ns() - began);
        if (is_soak && step + 1 == steps && end_pass(fabric, pace->done == steps, err) != 0)
            return -1;
    }
    if (is_soak)
        fabric->plan.time = MIN(fabric->row_time, RETEST_NS);
    return 0;
}
