/* Says in a few words what is wrong with a link. */
#include <inttypes.h>
#include <math.h>

#include "src/measure/checks.h"
#include "src/mesh/links.h"

struct phrase flaw_figure(double figure, enum metric metric)
{
    if (metric == METRIC_LATENCY)
        return phrase_of("a latency of %s", figure_text(figure, metric).text);
    return phrase_of("%s", units_bit_rate(figure).text);
}

struct flaw flaw_of_slowness(const struct plan *plan, const struct contest *contest)
{
    const struct baseline *baseline = contest->baseline;
    struct phrase symptom = flaw_figure(fabs(contest->best), baseline->metric);
    const struct figure others = baseline->metric == METRIC_LATENCY
                                     ? figure_text(contest->beside, METRIC_LATENCY)
                                     : units_bit_rate(contest->beside);
    if (plan->mode_count > 1)
        phrase_add(&symptom, " with %s", baseline->mode->name);
    return (struct flaw){SUSPECT_SLOW, xstrdup(symptom.text),
                         xasprintf("; %s %s",
                                   contest->scale == 1 ? "the others get" : "its rate should give",
                                   others.text)};
}

bool fault_spares_small_messages(const struct fault *fault)
{
    return fault->cause == CAUSE_MTU || fault->cause == CAUSE_LARGE_LOST;
}

struct flaw flaw_of_failure(const struct fault *fault)
{
    const bool is_mtu = fault->cause == CAUSE_MTU;
    return (struct flaw){
        is_mtu ? SUSPECT_MTU : SUSPECT_DEAD,
        xstrdup(fault_spares_small_messages(fault) ? "no large messages" : "no traffic"),
        xasprintf(": %s", fault->message)};
}

struct flaw flaw_of_loss(const struct link *link)
{
    const struct losses losses = link_losses(link);
    return (struct flaw){SUSPECT_LOSS, xstrdup("loses packets"),
                         xasprintf(": %" PRIu64 " retransmits in %" PRIu64
                                   " round trips of one link",
                                   losses.retransmits, losses.round_trips)};
}

struct flaw flaw_of_limit(const struct plan *plan, const struct result_list *rows)
{
    FOR_EACH (limit, &plan->limits) {
        FOR_EACH (row, rows) {
            if (!checks_misses_limit(row, plan, limit))
                continue;
            const bool is_rate = limit->kind == LIMIT_BANDWIDTH;
            const double us = limit->kind == LIMIT_P99 ? row->latency_us.p99 : row->latency_us.p50;
            const double figure = is_rate ? row->bandwidth_bytes_per_s : 1e3 * us;
            return (struct flaw){SUSPECT_LIMIT, xstrdup(checks_in_unit_of(limit, figure).text),
                                 xasprintf("; --%s is %s", limit_option(limit->kind),
                                           checks_in_unit_of(limit, limit->bound).text)};
        }
    }
    return (struct flaw){0};
}
