/*
 * --together: finds rails that are slow only when they are used at once, as behind one PCIe switch
 * or one uplink. The hosts form a ring. Each of its links, in both directions, is measured on each
 * rail alone and then on all. If that is slower, pairs of rails show which share the bottleneck.
 */
#include <float.h>
#include <math.h>
#include <sys/param.h>

#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/mesh/fabric.h"
#include "src/report/checklist.h"

#define READING_NS (200 * NS_PER_MS)

enum {
    MOST_RAILS = 64,
    ROUNDS = 3, /* in each of which a loss must show */
    MESSAGES_IN_READING = 32,
    SMALLEST_SIZE = 4 << 10,
    LARGEST_SIZE = 1 << 20,
};

/* A set of rails has a bit for each. */
typedef uint64_t rail_set;

struct rail_figures {
    double earlier;       /* the sender's best in the rows of the report, or 0 */
    double alone[ROUNDS]; /* bandwidths, as are the others */
    double reference;
    double together; /* beside all the others; the lowest, if it was measured again */
    double last, cpu_wait;
    unsigned slow_rounds;
};

/* One direction between two neighbours of the ring, on all rails. */
struct bundle {
    struct link *link;
    rail_set working; /* alone, in the last reading of each */
    rail_set due;     /* for the next reading */
    rail_set measured, suspected, shared;
    rail_set starved; /* slow in every round, but for lack of CPUs */
    struct rail_figures rails[MOST_RAILS];
};

struct bundles {
    struct bundle *each;
    size_t count;
};

struct trial {
    struct fabric *fabric;
    struct plan plan;
    struct bundles step; /* those that are measured at once; no host is in two */
};

static rail_set only(size_t rail)
{
    return (rail_set)1 << rail;
}

static bool has_rail(rail_set rails, size_t rail)
{
    return (rails & only(rail)) != 0;
}

static bool has_several(rail_set rails)
{
    return (rails & (rails - 1)) != 0;
}

int together_plan(struct fabric *fabric, struct error *err)
{
    uint32_t rank = 0;
    if (fabric->rails > MOST_RAILS)
        return fail(err, ERROR_USAGE, "--together takes up to %d rails; choose some with --device",
                    MOST_RAILS);
    while (rank + 1 < fabric->ranks && !fabric_is_present(fabric, rank))
        rank++;
    fabric->first_together_item = fabric->report->data.checks.count;
    for (size_t rail = 0; fabric->rails > 1 && rail < fabric->rails; rail++)
        checklist_add(
            fabric->report, "rail",
            phrase_of("%s beside the other rails", fabric_device_on(fabric, rank, rail)).text);
    return 0;
}

/* Measures the rails that are due in all bundles at once. A rail that fails gets 0. */
static void measure_due(const struct trial *trial, struct error *err)
{
    struct fabric *fabric = trial->fabric;
    struct probes probes = {0};
    FOR_EACH (bundle, &trial->step) {
        for (size_t rail = 0; rail < fabric->rails; rail++) {
            if (!has_rail(bundle->due, rail))
                continue;
            probes_add(&probes, bundle->link);
            probes.each[probes.count - 1].has_rail = true;
            probes.each[probes.count - 1].rail = rail;
        }
    }
    if (probes.count > 0 && err->kind == ERROR_NONE)
        fabric_probe(fabric, &trial->plan, &probes, err);
    struct bundle *bundle = trial->step.each;
    FOR_EACH (probe, &probes) {
        const struct reading *reading = &probe->reading;
        const struct result *row = reading_is_whole(reading) ? reading->rows.each : NULL;
        while (bundle->link != probe->link)
            bundle++;
        bundle->rails[probe->rail].last = row == NULL ? 0 : row->bandwidth_bytes_per_s;
        bundle->rails[probe->rail].cpu_wait = row == NULL ? 0 : row->cpu_wait;
        if (reading->fault.kind == ERROR_INTEGRITY)
            error_set_on(err, SIDE_PEER, ERROR_INTEGRITY, "from %s to %s, on several rails: %s",
                         fabric_name(fabric, bundle->link->from),
                         fabric_name(fabric, bundle->link->to), reading->fault.message);
    }
    probes_clear(&probes);
}

/* The rails that were below their reference in the last reading, whatever the cause. */
static rail_set find_slow(const struct trial *trial, const struct bundle *bundle)
{
    rail_set slow = 0;
    for (size_t rail = 0; rail < trial->fabric->rails; rail++) {
        const struct rail_figures *figures = &bundle->rails[rail];
        if (figures->last < (1 - trial->fabric->options->tolerance) * figures->reference)
            slow |= only(rail);
    }
    return slow & bundle->due;
}

/*
 * Of those, the ones whose loss is not explained by their wait for a CPU. As much of a wait as a
 * rail at full speed has had too explains nothing.
 */
static rail_set find_limited(const struct trial *trial, const struct bundle *bundle)
{
    const rail_set slow = find_slow(trial, bundle);
    rail_set limited = 0;
    double harmless = 0;
    for (size_t rail = 0; rail < trial->fabric->rails; rail++)
        if (has_rail(bundle->due & ~slow, rail))
            harmless = fmax(harmless, bundle->rails[rail].cpu_wait);
    for (size_t rail = 0; rail < trial->fabric->rails; rail++) {
        const struct rail_figures *figures = &bundle->rails[rail];
        const double expected = figures->reference * (1 - figures->cpu_wait + harmless);
        if (figures->last > 0 && figures->last < (1 - trial->fabric->options->tolerance) * expected)
            limited |= only(rail);
    }
    return limited & slow;
}

/* A reading that lacked a CPU would hide a loss. The rail has shown how fast it can be. */
static double speed_alone(const struct rail_figures *figures)
{
    const double unhindered = figures->last / fmax(1 - figures->cpu_wait, DBL_MIN);
    return fmax(figures->last, fmin(unhindered, figures->earlier));
}

/* After the first round, it leaves out the bundles in which nothing is suspected. */
static void measure_alone(const struct trial *trial, size_t round, struct error *err)
{
    for (size_t rail = 0; rail < trial->fabric->rails; rail++) {
        FOR_EACH_MUTABLE (bundle, &trial->step)
            bundle->due = round == 0 || bundle->suspected != 0 ? bundle->working & only(rail) : 0;
        measure_due(trial, err);
        FOR_EACH_MUTABLE (bundle, &trial->step) {
            struct rail_figures *figures = &bundle->rails[rail];
            if (bundle->due == 0)
                continue;
            figures->alone[round] = speed_alone(figures);
            if (figures->last == 0)
                bundle->working &= ~only(rail);
        }
    }
}

/* One reading alone may be slow by chance, so the report's rows help to decide what is suspected.
 */
static void screen(const struct trial *trial, struct error *err)
{
    measure_alone(trial, 0, err);
    FOR_EACH_MUTABLE (bundle, &trial->step)
        bundle->due = has_several(bundle->working) ? bundle->working : 0;
    measure_due(trial, err);
    FOR_EACH_MUTABLE (bundle, &trial->step) {
        for (struct rail_figures *rail = bundle->rails; rail < bundle->rails + MOST_RAILS; rail++) {
            rail->reference = fmax(rail->alone[0], rail->earlier);
            rail->together = rail->last;
        }
        bundle->measured = bundle->due;
        bundle->suspected = find_slow(trial, bundle);
        for (struct rail_figures *rail = bundle->rails; rail < bundle->rails + MOST_RAILS; rail++)
            rail->reference = rail->alone[0];
    }
}

/* Measures the suspected bundles again, against the median of the readings alone. */
static void confirm(const struct trial *trial, struct error *err)
{
    for (size_t round = 1; round < ROUNDS; round++)
        measure_alone(trial, round, err);
    FOR_EACH_MUTABLE (bundle, &trial->step) {
        bundle->due = bundle->suspected != 0 ? bundle->working : 0;
        bundle->measured &= bundle->working;
        for (size_t rail = 0; rail < trial->fabric->rails && bundle->due != 0; rail++) {
            bundle->rails[rail].reference = stats_median(bundle->rails[rail].alone, ROUNDS);
            bundle->rails[rail].together = INFINITY;
        }
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        measure_due(trial, err);
        FOR_EACH_MUTABLE (bundle, &trial->step) {
            const rail_set limited = find_limited(trial, bundle);
            for (size_t rail = 0; rail < trial->fabric->rails && bundle->due != 0; rail++) {
                bundle->rails[rail].slow_rounds += has_rail(limited, rail);
                bundle->rails[rail].together =
                    fmin(bundle->rails[rail].together, bundle->rails[rail].last);
            }
            /* Rails may share unevenly, and not always to the same one's loss. */
            bundle->suspected = find_slow(trial, bundle);
            bundle->starved =
                bundle->suspected & ~limited & (round == 0 ? bundle->due : bundle->starved);
            if (bundle->suspected == 0)
                bundle->due = 0;
        }
    }
}

static bool may_share(const struct bundle *bundle, size_t one, size_t other)
{
    const rail_set pair = only(one) | only(other);
    return bundle->suspected != 0 && (bundle->working & pair) == pair &&
           (bundle->shared & pair) != pair &&
           2 * MAX(bundle->rails[one].slow_rounds, bundle->rails[other].slow_rounds) > ROUNDS;
}

static void try_pair(const struct trial *trial, size_t one, size_t other, struct error *err)
{
    FOR_EACH_MUTABLE (bundle, &trial->step)
        bundle->due = may_share(bundle, one, other) ? only(one) | only(other) : 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        measure_due(trial, err);
        FOR_EACH_MUTABLE (bundle, &trial->step)
            if (find_limited(trial, bundle) == 0)
                bundle->due = 0;
    }
    FOR_EACH_MUTABLE (bundle, &trial->step)
        bundle->shared |= bundle->due;
}

/* A bottleneck may have room for any two rails, and not for three. */
static void settle_suspected(const struct trial *trial, struct bundle *bundle)
{
    rail_set always_slow = 0;
    for (size_t rail = 0; rail < trial->fabric->rails && bundle->suspected != 0; rail++) {
        if (bundle->rails[rail].slow_rounds == ROUNDS)
            always_slow |= only(rail);
        if (bundle->rails[rail].together == 0)
            bundle->measured &= ~only(rail);
    }
    bundle->shared |= always_slow;
}

static void run_step(const struct trial *trial, struct error *err)
{
    screen(trial, err);
    confirm(trial, err);
    for (size_t one = 0; one < trial->fabric->rails; one++)
        for (size_t other = one + 1; other < trial->fabric->rails; other++)
            try_pair(trial, one, other, err);
    FOR_EACH_MUTABLE (bundle, &trial->step)
        settle_suspected(trial, bundle);
}

/* Moves to the front as many bundles as can be measured at once, and returns those. */
static struct bundles take_step(const struct fabric *fabric, struct bundles rest)
{
    bool *is_busy = xcalloc(fabric->ranks, sizeof(bool));
    struct bundles step = {rest.each, 0};
    FOR_EACH_MUTABLE (bundle, &rest) {
        const struct link *link = bundle->link;
        if (is_busy[link->from] || is_busy[link->to] ||
            (step.count + 1) * fabric->rails > MAX_LINKS)
            continue;
        is_busy[link->from] = is_busy[link->to] = true;
        const struct bundle taken = *bundle;
        *bundle = step.each[step.count];
        step.each[step.count++] = taken;
    }
    free(is_busy);
    return step;
}

/* What the rows of the report say of one site. */
struct site_rails {
    rail_set working;
    double best[MOST_RAILS]; /* bandwidth as a sender */
};

static void add_bundle(struct fabric *fabric, struct bundles *bundles,
                       const struct site_rails *sites, uint32_t from, uint32_t to)
{
    struct bundle *bundle = LIST_ADD(bundles);
    bundle->link = links_get(&fabric->links, from, to);
    bundle->working = sites[from].working & sites[to].working;
    for (size_t rail = 0; rail < fabric->rails; rail++)
        bundle->rails[rail].earlier = sites[from].best[rail];
}

/* A rail on which a host has no row is dead there, and would only cost a timeout. */
static struct bundles make_ring(struct fabric *fabric)
{
    struct site_rails *sites = xcalloc(fabric->ranks, sizeof(*sites));
    uint32_t *ring = xmalloc(fabric->ranks * sizeof(*ring));
    struct bundles bundles = {0};
    size_t count = 0;
    FOR_EACH (row, &fabric->report->data.results) {
        struct site_rails *from = &sites[fabric->hosts[row->from].site];
        struct site_rails *to = &sites[fabric->hosts[row->to].site];
        if (from == to)
            continue;
        from->working |= only(row->rail);
        to->working |= only(row->rail);
        if (text_is(row->test, test_name(TEST_BW)))
            from->best[row->rail] = fmax(from->best[row->rail], row->bandwidth_bytes_per_s);
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (fabric_is_present(fabric, rank) && has_several(sites[rank].working))
            ring[count++] = rank;
    for (size_t at = 0; at < (count > 2 ? count : count / 2); at++) {
        add_bundle(fabric, &bundles, sites, ring[at], ring[(at + 1) % count]);
        add_bundle(fabric, &bundles, sites, ring[(at + 1) % count], ring[at]);
    }
    free(ring);
    free(sites);
    return bundles;
}

/* One row of bandwidth, with messages so small that the slowest rail moves many in a reading. */
static struct plan make_plan(const struct fabric *fabric, const struct bundles *bundles)
{
    struct plan plan = {.modes = {&mode_tag},
                        .tests = {TEST_BW},
                        .sizes = {LARGEST_SIZE},
                        .mode_count = 1,
                        .test_count = 1,
                        .size_count = 1,
                        .time = fabric->whole->time_given ? fabric->whole->time : READING_NS,
                        .repeats = 1,
                        .window = fabric->whole->window,
                        .pairs = 1,
                        .shares_span = true};
    FOR_EACH (bundle, bundles) {
        for (size_t rail = 0; rail < fabric->rails; rail++) {
            const double bytes = bundle->rails[rail].earlier * (double)plan.time / NS_PER_S;
            while (bytes > 0 && plan.sizes[0] > SMALLEST_SIZE &&
                   (double)plan.sizes[0] * MESSAGES_IN_READING > bytes)
                plan.sizes[0] /= 2;
        }
    }
    return plan;
}

static void describe_loss(const struct fabric *fabric, const struct bundle *bundle, uint32_t rank,
                          size_t rail, char *text, size_t size)
{
    const struct rail_figures *figures = &bundle->rails[rail];
    const char *separator = " beside ";
    text_append(text, size, "%s gets %s", fabric_device_on(fabric, rank, rail),
                units_bit_rate(figures->together).text);
    for (size_t other = 0; other < fabric->rails; other++) {
        if (other == rail || !has_rail(bundle->shared, other))
            continue;
        text_append(text, size, "%s%s", separator, fabric_device_on(fabric, rank, other));
        separator = ", ";
    }
    text_append(text, size, ", and %s alone", units_bit_rate(figures->reference).text);
}

/* Whether the rail is shared on both links from the rank, or on both to it. */
static bool is_shared_around(const struct bundles *bundles, uint32_t rank, size_t rail, bool sends)
{
    unsigned count = 0;
    FOR_EACH (bundle, bundles)
        count += has_rail(bundle->shared, rail) &&
                 (sends ? bundle->link->from : bundle->link->to) == rank;
    return count == 2;
}

/*
 * The hosts come first. A link is a suspect only if neither of its ends is. A host whose neighbours
 * may both be at fault in its place is unmeasured, unless the whole ring is alike.
 */
static void add_suspects(struct fabric *fabric, const struct bundles *bundles, size_t item)
{
    const size_t rail = fabric->rail;
    bool are_alike = true;
    FOR_EACH (bundle, bundles)
        are_alike &= has_rail(bundle->shared, rail);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        fabric->hosts[rank].is_suspect = false;
        FOR_EACH (bundle, bundles) {
            const bool sends = bundle->link->from == rank;
            char reason[512] = "";
            if ((!sends && bundle->link->to != rank) ||
                !is_shared_around(bundles, rank, rail, sends))
                continue;
            fabric->hosts[rank].is_suspect = true;
            fabric->hosts[rank].standings[rail].is_proved = false;
            if (!are_alike &&
                is_shared_around(bundles, sends ? bundle->link->to : bundle->link->from, rail,
                                 !sends))
                continue;
            describe_loss(fabric, bundle, rank, rail, reason, sizeof(reason));
            suspects_add_host(fabric, rank, SUSPECT_SHARED, 0, reason);
            break;
        }
    }
    FOR_EACH (bundle, bundles)
        bundle->link->is_suspect = false;
    FOR_EACH (bundle, bundles) {
        char reason[512] = "";
        if (!has_rail(bundle->shared, rail))
            continue;
        describe_loss(fabric, bundle, bundle->link->from, rail, reason, sizeof(reason));
        if (fabric_trusts_link(fabric, bundle->link))
            suspects_add_link(fabric, bundle->link, SUSPECT_SHARED, 0, reason);
        /* Without a third host, the fault may be that of either end. */
        if (bundles->count == SIDE_COUNT) {
            fabric->hosts[bundle->link->from].standings[rail].is_proved = false;
            fabric->hosts[bundle->link->to].standings[rail].is_proved = false;
        }
        checklist_fail(fabric->report, item,
                       "rails share a bottleneck, such as a PCIe switch or an uplink");
    }
}

static void report_bundle(const struct fabric *fabric, const struct bundle *bundle, size_t item)
{
    const struct link *link = bundle->link;
    const size_t rail = fabric->rail;
    const char *device = fabric_device_on(fabric, link->from, rail);
    if (!has_rail(bundle->measured, rail)) {
        checklist_doubt(fabric->report, item,
                        "%s could not be measured beside the other rails, from %s to %s", device,
                        fabric_name(fabric, link->from), fabric_name(fabric, link->to));
        return;
    }
    struct report_together *entry = RECORD_ADD(&fabric->report->data, together);
    RECORD_SET(entry, from, link->from);
    RECORD_SET(entry, to, link->to);
    RECORD_SET(entry, rail, rail);
    RECORD_SET(entry, device, device);
    RECORD_SET(entry, alone_bytes_per_s, bundle->rails[rail].reference);
    RECORD_SET(entry, together_bytes_per_s, bundle->rails[rail].together);
    RECORD_SET(entry, shared, has_rail(bundle->shared, rail));
    if (bundle->shared == 0 && bundle->starved == 0 && has_rail(bundle->suspected, rail))
        checklist_doubt(fabric->report, item,
                        "from %s to %s, the rails were slower together, but not the same ones each "
                        "time; raise --time",
                        fabric_name(fabric, link->from), fabric_name(fabric, link->to));
    else if (has_rail(bundle->starved, rail))
        checklist_doubt(fabric->report, item,
                        "%s and %s lack the CPUs to drive all their rails at once, so those cannot "
                        "be judged together; give them more, or choose fewer rails with --device",
                        fabric_name(fabric, MIN(link->from, link->to)),
                        fabric_name(fabric, MAX(link->from, link->to)));
    else
        checklist_pass(fabric->report, item);
}

/* The runners sleep while they wait, so that only real work makes them wait for a CPU. */
static void run_steps(struct fabric *fabric, const struct bundles *bundles, struct error *err)
{
    const struct session_options *usual = fabric->coordinator->all.options;
    struct session_options sleeping = *usual;
    struct trial trial = {fabric, .plan = make_plan(fabric, bundles)};
    sleeping.params.sleeps = true;
    fabric->coordinator->all.options = &sleeping;
    for (size_t done = 0; done < bundles->count && err->kind == ERROR_NONE;
         done += trial.step.count) {
        progress_show(&fabric->progress, (double)done / (double)bundles->count,
                      "measuring the rails together");
        trial.step =
            take_step(fabric, (struct bundles){bundles->each + done, bundles->count - done});
        run_step(&trial, err);
    }
    fabric->coordinator->all.options = usual;
}

int together_run(struct fabric *fabric, struct error *err)
{
    if (fabric->rails < 2)
        return 0;
    links_open(&fabric->links, fabric->ranks);
    const struct bundles bundles = make_ring(fabric);
    run_steps(fabric, &bundles, err);
    for (fabric->rail = 0; fabric->rail < fabric->rails && err->kind == ERROR_NONE;
         fabric->rail++) {
        const size_t item = fabric->first_together_item + fabric->rail;
        add_suspects(fabric, &bundles, item);
        FOR_EACH (bundle, &bundles)
            report_bundle(fabric, bundle, item);
    }
    free(bundles.each);
    links_close(&fabric->links);
    return err->kind == ERROR_NONE ? 0 : -1;
}
