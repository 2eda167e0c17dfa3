/* Finds a rail whose best links are far slower than those of another rail. */
#include <math.h>

#include "src/mesh/fabric.h"

void slow_rails_sample(struct fabric *fabric)
{
    FOR_EACH (baseline, &fabric->baselines) {
        for (size_t i = 0; i < baseline->reference_count; i++) {
            const struct reference *best = &baseline->references[i];
            if (best->class.scope == SCOPE_NETWORK && best->class.distance == 0 && best->scale == 1)
                *LIST_ADD(&fabric->samples) = (struct rail_sample){
                    fabric->rail,     baseline,    best->link->from,  best->link->to,
                    best->class.rate, best->usual, best->class.detour};
        }
    }
}

/* A rail with a faster port has its own class, and is judged by the sample of that. */
static void add_slow_rail(struct fabric *fabric, const struct rail_sample *slow,
                          const struct rail_sample *fast, const struct contest *contest)
{
    const enum metric metric = slow->baseline->metric;
    fabric->rail = slow->rail;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        struct standing *standing = &fabric->hosts[rank].standings[slow->rail];
        if (standing->is_suspect || standing->rate != slow->rate ||
            !fabric_is_present(fabric, rank))
            continue;
        const struct phrase reason = phrase_of(
            "the whole rail gets %s; %s gets %s", flaw_figure(fabs(contest->best), metric).text,
            fabric_device_on(fabric, rank, fast->rail),
            flaw_figure(contest->beside / contest->scale, metric).text);
        suspects_add_host(fabric, rank, SUSPECT_SLOW, 0, reason.text);
        standing->is_suspect = true;
    }
}

/* A soak has watched the rail for long. That it is level with the other now would not clear it. */
static bool has_slumped(const struct fabric *fabric, const struct rail_sample *slow, double beside)
{
    return fabric_is_soak(fabric) && slow->baseline->metric != METRIC_LATENCY &&
           slow->usual < (1 - SLUMP_TOLERANCE) * beside;
}

static bool compare_rails(struct fabric *fabric, const struct rail_sample *slow,
                          const struct rail_sample *fast, double scale, struct error *err)
{
    const struct baseline *baseline = slow->baseline;
    const struct plan plan = baseline_plan(baseline, &fabric->plan);
    const struct rail_sample *const samples[] = {slow, fast};
    struct contest contest = contest_open(baseline, scale * fast->usual, scale, CONTEST_ROUNDS);
    bool is_decided = has_slumped(fabric, slow, scale * fast->usual);
    if (is_decided) {
        contest.best = baseline_cost(baseline, slow->usual);
        contest.beside = scale * fast->usual;
    }
    while (!is_decided && err->kind == ERROR_NONE) {
        struct probe probes[2] = {{0}};
        for (size_t i = 0; i < 2 && err->kind == ERROR_NONE; i++) {
            fabric->rail = samples[i]->rail;
            probes[i].link = links_get(&fabric->links, samples[i]->from, samples[i]->to);
            fabric_probe(fabric, &plan, &(struct probes){&probes[i], 1}, err);
        }
        if (!reading_is_whole(&probes[0].reading))
            contest.best = fmin(contest.best, baseline_cost(baseline, slow->usual));
        is_decided = contest_add(&contest, &probes[0].reading, &probes[1].reading);
        reading_close(&probes[0].reading);
        reading_close(&probes[1].reading);
    }
    if (contest.beside != 0 && err->kind == ERROR_NONE)
        add_slow_rail(fabric, slow, fast, &contest);
    return contest.beside != 0;
}

/* It goes backwards, since bandwidth is the better reason. These links are in no report. */
void slow_rails_find(struct fabric *fabric, struct error *err)
{
    links_open(&fabric->links, fabric->ranks);
    for (size_t i = fabric->samples.count; i-- > 0;) {
        const struct rail_sample *slow = &fabric->samples.each[i];
        bool is_slow = false;
        FOR_EACH (fast, &fabric->samples) {
            const double scale =
                baseline_scale(slow->baseline, fast->usual, fast->rate, slow->rate);
            if (fast->baseline == slow->baseline && fast->rail != slow->rail &&
                fast->detour == slow->detour && scale > 0 && !is_slow &&
                baseline_shortfall(slow->baseline, slow->usual, scale * fast->usual) > 1)
                is_slow = compare_rails(fabric, slow, fast, scale, err);
        }
    }
    probes_clear(&fabric->failed);
    links_close(&fabric->links);
    fabric->rail = fabric->rails;
}
