/* Finds a rail whose best links are far slower than those of another rail of the same rate. */
#include <math.h>

#include "src/mesh/fabric.h"

/* Returns NULL if no bandwidth is measured. */
static const struct baseline *rail_baseline(const struct fabric *fabric)
{
    FOR_EACH (baseline, &fabric->baselines)
        if (baseline->metric == METRIC_BANDWIDTH)
            return baseline;
    return NULL;
}

void slow_rails_sample(struct fabric *fabric)
{
    const struct baseline *baseline = rail_baseline(fabric);
    for (size_t i = 0; baseline != NULL && i < baseline->reference_count; i++) {
        const struct reference *reference = &baseline->references[i];
        if (reference->class.scope == SCOPE_NETWORK)
            *LIST_ADD(&fabric->samples) =
                (struct rail_sample){fabric->rail, reference->link->from, reference->link->to,
                                     reference->class.rate, reference->usual};
    }
}

static int measure_sample(struct fabric *fabric, const struct rail_sample *sample,
                          struct probe *probe, struct error *err)
{
    fabric->rail = sample->rail;
    probe->link = links_get(&fabric->links, sample->from, sample->to);
    return fabric_probe(fabric, &fabric->plan, &(struct probes){probe, 1}, err);
}

/* A rank with a faster port has its own class, and is judged by the sample of that. */
static void add_slow_rail(struct fabric *fabric, const struct rail_sample *slow,
                          const struct rail_sample *fast, const struct contest *contest)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        struct standing *standing = &fabric->hosts[rank].standings[slow->rail];
        if (standing->is_suspect || standing->rate != slow->rate ||
            !fabric_is_present(fabric, rank))
            continue;
        fabric->rail = fast->rail;
        const struct phrase reason = phrase_of(
            "the whole rail gets %s; %s gets %s", units_bit_rate(fabs(contest->best)).text,
            fabric_device(fabric, rank), units_bit_rate(contest->beside).text);
        fabric->rail = slow->rail;
        suspects_add_host(fabric, rank, SUSPECT_SLOW, 0, reason.text);
        standing->is_suspect = true;
    }
}

static int compare_rails(struct fabric *fabric, const struct rail_sample *slow,
                         const struct rail_sample *fast, struct error *err)
{
    struct contest contest = contest_open(rail_baseline(fabric), fast->usual, CONTEST_ROUNDS);
    for (bool is_decided = false; !is_decided && err->kind == ERROR_NONE;) {
        struct probe link = {0};
        struct probe reference = {0};
        if (measure_sample(fabric, slow, &link, err) == 0)
            measure_sample(fabric, fast, &reference, err);
        if (!reading_is_whole(&link.reading))
            contest.best = fmin(contest.best, -slow->usual);
        is_decided = contest_add(&contest, &link.reading, &reference.reading);
        reading_close(&link.reading);
        reading_close(&reference.reading);
    }
    if (contest.beside != 0 && err->kind == ERROR_NONE)
        add_slow_rail(fabric, slow, fast, &contest);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int slow_rails_find(struct fabric *fabric, struct error *err)
{
    FOR_EACH (slow, &fabric->samples) {
        const struct rail_sample *fast = slow;
        FOR_EACH (other, &fabric->samples)
            if (other->rate == slow->rate && other->usual > fast->usual)
                fast = other;
        if (baseline_shortfall(rail_baseline(fabric), slow->usual, fast->usual) > 1 &&
            compare_rails(fabric, slow, fast, err) != 0)
            return -1;
    }
    return 0;
}
