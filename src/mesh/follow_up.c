/* Measures more links, in parallel rounds, where those of the pattern leave a question open. */
#include <math.h>
#include <sys/param.h>

#include "src/base/statistics.h"
#include "src/mesh/fabric.h"

#define LOSS_PROBE_NS (50 * NS_PER_MS)

enum {
    MOST_WIDENED = 64, /* links of a ring whose ends get more partners; the worst come first */
    MORE_PARTNERS = 2, /* for each of those ends, beside its neighbours in the ring */
    MOST_LOSS_PROBES = 4,
    /* A link that loses 1% of its packets one way shows that in all but 1 of 20,000 such runs. */
    CLEAN_ROUND_TRIPS = 1000,
    DOUBTFUL_ROUND_TRIPS = 3000, /* after a retransmit */
};

static const struct plan ping_pong = {.modes = {&mode_tag},
                                      .tests = {TEST_LAT},
                                      .sizes = {8},
                                      .mode_count = 1,
                                      .test_count = 1,
                                      .size_count = 1,
                                      .time = LOSS_PROBE_NS,
                                      .repeats = 1,
                                      .window = 1,
                                      .pairs = 1,
                                      .fixed_warmup = true};

static void add_once(struct probes *list, struct link *link)
{
    FOR_EACH (probe, list)
        if (probe->link == link)
            return;
    probes_add(list, link);
}

/* Clears the list. The links keep the readings, unless those are only to count lost packets. */
static int measure_in_rounds(struct fabric *fabric, const struct plan *plan, struct probes *list,
                             size_t width, struct error *err)
{
    int result = 0;
    for (size_t done = 0; done < list->count && result == 0 && !pattern_is_overdue(fabric);) {
        struct probes round = fabric_take_round(
            fabric, (struct probes){list->each + done, list->count - done}, width);
        progress_show(&fabric->progress, (double)NAN, "measuring more around a doubtful link");
        result = fabric_probe(fabric, plan, &round, err);
        FOR_EACH_MUTABLE (probe, &round) {
            /* Such a row has no part in the total of a load. */
            FOR_EACH_MUTABLE (row, &probe->reading.rows)
                RECORD_SET(row, alone, pattern_is_load(fabric->options->pattern));
            if (plan == &ping_pong)
                continue;
            if (fabric_is_soak(fabric) && plan == &fabric->plan)
                soak_date_fault(fabric, probe->link, &probe->reading);
            link_record(probe->link, &probe->reading, true);
        }
        done += round.count;
    }
    probes_clear(list);
    return result;
}

/* Returns a flagged link of the rank, and if there is one, one on which it sends. Or else NULL. */
static const struct link *find_flagged_link(const struct fabric *fabric, uint32_t rank)
{
    const struct link *flagged = NULL;
    FOR_EACH_LINK_FROM (link, &fabric->links, rank) {
        if (link->severity > 0)
            return link;
        if (link->reverse->severity > 0)
            flagged = link->reverse;
    }
    return flagged;
}

/* Whether a link in that direction is good, or is yet to be judged. A load has one direction. */
static bool is_covered(const struct fabric *fabric, uint32_t rank, bool sends)
{
    const bool takes_either = pattern_is_load(fabric->options->pattern);
    const int64_t since = suspects_doubted_since(fabric, rank);
    FOR_EACH_LINK_FROM (out, &fabric->links, rank) {
        const struct link *link = sends ? out : out->reverse;
        if (takes_either && reading_is_empty(&link->reading))
            link = link->reverse;
        const bool is_open = fabric_is_trusted(fabric, out->to) &&
                             !reading_is_empty(&link->reading) &&
                             (takes_either || (!link->is_suspect && link->severity == 0));
        if (fabric_is_partner(fabric, rank, out->to) && link->reading.at >= since &&
            (link_is_good(link) || is_open))
            return true;
    }
    return false;
}

/*
 * Takes the next trusted rank after `*last`, and prefers one that has no flagged link. To prove the
 * rank, it must be a partner with which that direction has no reading that counts. To tell the rank
 * from its link, it must be new to it.
 */
static void add_partner(struct fabric *fabric, struct probes *list, uint32_t rank, bool sends,
                        bool proves, uint32_t *last)
{
    const int64_t since = suspects_doubted_since(fabric, rank);
    for (uint32_t tried = 0; tried / 2 < fabric->ranks; tried++) {
        const uint32_t other = *last = (*last + 1) % fabric->ranks;
        const bool is_choosy = tried < fabric->ranks;
        if (fabric->hosts[other].site == fabric->hosts[rank].site ||
            !fabric_is_trusted(fabric, other) ||
            ((proves || is_choosy) && !fabric_is_partner(fabric, rank, other)) ||
            (is_choosy && find_flagged_link(fabric, other) != NULL) ||
            (!proves && links_find(&fabric->links, rank, other) != NULL))
            continue;
        struct link *out = links_get(&fabric->links, rank, other);
        struct link *link = sends ? out : out->reverse;
        if ((reading_is_empty(&link->reading) || link->reading.at < since) && !link->is_suspect) {
            add_once(list, link);
            return;
        }
    }
}

int follow_up_cover(struct fabric *fabric, bool *has_measured, struct error *err)
{
    struct probes list = {0};
    uint32_t last_partner = 0;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (!fabric_is_trusted(fabric, rank))
            continue;
        if (!is_covered(fabric, rank, true))
            add_partner(fabric, &list, rank, true, true, &last_partner);
        if (!pattern_is_load(fabric->options->pattern) && !is_covered(fabric, rank, false))
            add_partner(fabric, &list, rank, false, true, &last_partner);
    }
    *has_measured = list.count > 0;
    return measure_in_rounds(fabric, &fabric->plan, &list, SIZE_MAX, err);
}

static bool may_be_lossy(const struct fabric *fabric, const struct link *link)
{
    const struct losses losses = link_losses(link);
    if (!losses.is_hinted || losses.probes == MOST_LOSS_PROBES || link_is_lossy(link) ||
        !fabric_trusts_link(fabric, link) || reading_has_failed(&link->reading) ||
        reading_has_failed(&link->reverse->reading))
        return false;
    return losses.round_trips <
           (losses.retransmits == 0 ? CLEAN_ROUND_TRIPS : DOUBTFUL_ROUND_TRIPS);
}

int follow_up_losses(struct fabric *fabric, struct error *err)
{
    for (;;) {
        struct probes list = {0};
        FOR_EACH_LINK (link, &fabric->links) {
            if (link->from > link->to || !may_be_lossy(fabric, link))
                continue;
            link->losses.probes++;
            probes_add(&list, link);
        }
        if (list.count == 0)
            return 0;
        if (measure_in_rounds(fabric, &ping_pong, &list, SIZE_MAX, err) != 0)
            return -1;
    }
}

/* The new links have the direction in which the rank looks faulty. */
static void add_links_around(struct fabric *fabric, struct probes *list, uint32_t rank,
                             uint32_t *last_partner)
{
    const bool sends = find_flagged_link(fabric, rank)->from == rank;
    int partners = 0;
    FOR_EACH_LINK_FROM (link, &fabric->links, rank)
        partners++;
    for (; partners < 2 + MORE_PARTNERS; partners++)
        add_partner(fabric, list, rank, sends, false, last_partner);
}

static int by_falling_severity(const void *left, const void *right)
{
    return stats_order((*(const struct link *const *)right)->severity,
                       (*(const struct link *const *)left)->severity);
}

/* A link that is far ahead of all others becomes the reference if its reverse is as fast. */
static void add_lone_links(const struct fabric *fabric, struct probes *list)
{
    FOR_EACH (baseline, &fabric->baselines) {
        for (size_t i = 0; i < baseline->reference_count; i++) {
            const struct link *lone = baseline->references[i].lone;
            if (lone != NULL && reading_is_empty(&lone->reverse->reading))
                add_once(list, lone->reverse);
        }
    }
}

/* A missed limit takes the turn after those of the baselines, with all rows. */
int follow_up_flagged(struct fabric *fabric, size_t width, bool spares_long, struct error *err)
{
    const struct baselines *baselines = &fabric->baselines;
    for (size_t i = 0; i <= baselines->count; i++) {
        const bool is_limit = i == baselines->count;
        const struct plan row =
            is_limit ? fabric->plan : baseline_plan(&baselines->each[i], &fabric->plan);
        const bool is_spared = spares_long && (is_limit || row.tests[0] != TEST_LAT);
        struct probes list = {0};
        FOR_EACH_LINK (link, &fabric->links) {
            const struct reading *reading = &link->reading;
            if (link->severity == 0 || link->is_retested || !reading_is_whole(reading) ||
                link_is_lossy(link) || !fabric_trusts_link(fabric, link) ||
                (is_spared && fabric_link_is_sluggish(fabric, link)))
                continue;
            if (is_limit ? suspects_misses_limit(fabric, link)
                         : baselines_judge(baselines, ~(1U << i), &fabric->links, link, reading)
                                   .baseline != NULL)
                probes_add(&list, link);
        }
        if (measure_in_rounds(fabric, &row, &list, width, err) != 0)
            return -1;
    }
    return 0;
}

int follow_up_ring(struct fabric *fabric, struct error *err)
{
    struct probes list = {0};
    suspects_flag(fabric);
    add_lone_links(fabric, &list);
    if (measure_in_rounds(fabric, &fabric->plan, &list, SIZE_MAX, err) != 0 ||
        follow_up_flagged(fabric, SIZE_MAX, true, err) != 0)
        return -1;

    const struct link **flagged = xmalloc((fabric->links.count + 1) * sizeof(struct link *));
    uint32_t last_partner = 0;
    size_t count = 0;
    suspects_flag(fabric);
    FOR_EACH_LINK (link, &fabric->links)
        if (link->severity > 0 && fabric_trusts_link(fabric, link))
            flagged[count++] = link;
    qsort(flagged, count, sizeof(struct link *), by_falling_severity);
    for (size_t i = 0; i < count && i < MOST_WIDENED; i++) {
        add_links_around(fabric, &list, flagged[i]->from, &last_partner);
        add_links_around(fabric, &list, flagged[i]->to, &last_partner);
    }
    free(flagged);
    if (measure_in_rounds(fabric, &fabric->plan, &list, SIZE_MAX, err) != 0)
        return -1;
    return follow_up_losses(fabric, err);
}
