/*
 * The checklist of a mesh, and the verdict of each host. A rank passes if it is no suspect, and has
 * sent and received on a good link of every rail. A rail passes if every link that the pattern asks
 * for on it is good.
 */
#include <math.h>
#include <string.h>

#include "src/base/statistics.h"
#include "src/host/settings.h"
#include "src/measure/checks.h"
#include "src/mesh/fabric.h"
#include "src/report/checklist.h"
#include "src/report/words.h"

static struct phrase name_rail(const struct fabric *fabric, size_t rail)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        if (!text_is_empty(fabric_device_on(fabric, rank, rail)))
            return phrase_of("%s", fabric_device_on(fabric, rank, rail));
    return phrase_of("the network");
}

static struct phrase name_link(const struct fabric *fabric, uint64_t from, uint64_t to,
                               const char *device)
{
    return phrase_of("the link from %s to %s%s", fabric_name(fabric, (uint32_t)from),
                     fabric_name(fabric, (uint32_t)to), phrase_after(" on ", device).text);
}

/* The last one is that of --max-stall, whose bound is 0 without the option. */
static struct limit nth_limit(const struct plan *plan, size_t index)
{
    return index < plan->limits.count ? plan->limits.each[index] : plan_stall_limit(plan);
}

static size_t count_limits(const struct plan *plan)
{
    return plan->limits.count + (plan->max_stall != 0);
}

void verdicts_begin(struct fabric *fabric)
{
    struct report *report = fabric->report;
    fabric->first_host_item = report->data.checks.count;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        fabric->hosts[rank].standings = xcalloc(fabric->rails + 1, sizeof(struct standing));
        checklist_add(report, "host", fabric_name(fabric, rank));
    }
    fabric->first_rail_item = report->data.checks.count;
    for (size_t rail = 0; rail < fabric->rails; rail++)
        checklist_add(report, "rail", name_rail(fabric, rail).text);
    fabric->first_limit_item = report->data.checks.count;
    for (size_t i = 0; i < count_limits(&fabric->plan); i++) {
        const struct limit limit = nth_limit(&fabric->plan, i);
        checklist_add(report, "limit",
                      phrase_of("--%s %s", limit_option(limit.kind),
                                checks_in_unit_of(&limit, limit.bound).text)
                          .text);
    }
    checks_open(&fabric->expectations, report, &fabric->coordinator->all.options->expected);
}

static bool has_good_link(const struct fabric *fabric, uint32_t rank, bool sends)
{
    FOR_EACH_LINK_FROM (out, &fabric->links, rank)
        if (fabric_is_partner(fabric, rank, out->to) && link_is_good(sends ? out : out->reverse))
            return true;
    return false;
}

/* The median of the links in one direction. Those with a suspect count only if there is no other.
 */
static double median_figure(const struct fabric *fabric, const struct baseline *baseline,
                            uint32_t rank, bool sends)
{
    struct reals figures[2] = {{0}}; /* by whether the partner is trusted */
    FOR_EACH_LINK_FROM (out, &fabric->links, rank) {
        const double figure = baseline_read(baseline, soak_rows(sends ? out : out->reverse));
        if (figure > 0 && fabric_is_partner(fabric, rank, out->to))
            *LIST_ADD(&figures[fabric_is_trusted(fabric, out->to)]) = figure;
    }
    const struct reals *chosen = &figures[figures[true].count > 0];
    const double median =
        chosen->count == 0 ? (double)NAN : stats_median(chosen->each, chosen->count);
    free(figures[false].each);
    free(figures[true].each);
    return median;
}

static struct standing take_standing(const struct fabric *fabric, uint32_t rank)
{
    const bool sends = has_good_link(fabric, rank, true);
    const bool receives = has_good_link(fabric, rank, false);
    struct standing standing = {fabric->links.places[rank].rate,
                                .is_proved = pattern_is_load(fabric->options->pattern)
                                                 ? sends || receives
                                                 : sends && receives,
                                .is_suspect = fabric->hosts[rank].is_suspect};
    FOR_EACH (baseline, &fabric->baselines) {
        const double out = median_figure(fabric, baseline, rank, true);
        const double in = median_figure(fabric, baseline, rank, false);
        if (!(standing.figures[baseline->metric] > 0))
            standing.figures[baseline->metric] =
                baseline->metric == METRIC_LATENCY ? fmax(out, in) : fmin(out, in);
    }
    return standing;
}

/* Returns the device that a row's data took in place of the rail's, or NULL. */
static const char *find_detour(const struct result *row, const char *device)
{
    const char *other = NULL;
    FOR_EACH (transport, &row->transports) {
        other = transport_tcp_device(*transport);
        if (other == NULL || text_is(device, other))
            return NULL;
    }
    return other;
}

/* A dead rail would pass, if the kernel has sent its data by another device. */
static void check_route(struct fabric *fabric, const struct link *link, size_t item)
{
    const char *device = fabric_device(fabric, link->from);
    FOR_EACH (row, soak_rows(link)) {
        const char *detour = text_is_empty(device) ? NULL : find_detour(row, device);
        if (detour == NULL || (fabric->has_several_hosts && link->reading.is_internal))
            continue;
        checklist_fail(fabric->report, item,
                       "the rail %s was not measured, because the routes send its data by %s",
                       device, detour);
        fabric->hosts[link->from].standings[fabric->rail].is_proved = false;
    }
}

/* A suspect fails by itself, so its links are not judged. */
static void check_link(const struct fabric *fabric, const struct link *link, size_t item)
{
    if (!fabric_trusts_link(fabric, link) || link_is_good(link))
        return;
    const struct phrase name =
        name_link(fabric, link->from, link->to, fabric_device(fabric, link->from));
    if (reading_has_failed(&link->reading))
        checklist_fail(fabric->report, item, "%s failed: %s", name.text,
                       link->reading.fault.message);
    else if (link->severity > 0)
        checklist_doubt(fabric->report, item, "%s looks faulty, and was not measured again",
                        name.text);
    else if (link->lacks_reference)
        checklist_doubt(fabric->report, item,
                        "%s is slow, but may be so by design: the only hosts that could share its "
                        "rack or rate are faulty",
                        name.text);
    else if (link->is_asked)
        checklist_doubt(fabric->report, item, "%s was not measured", name.text);
}

void verdicts_end_rail(struct fabric *fabric)
{
    const size_t item = fabric->first_rail_item + fabric->rail;
    bool has_good_link = false;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        fabric->hosts[rank].standings[fabric->rail] = take_standing(fabric, rank);
    FOR_EACH_LINK (link, &fabric->links) {
        check_route(fabric, link, item);
        check_link(fabric, link, item);
        has_good_link |= link_is_good(link);
    }
    if (has_good_link)
        checklist_pass(fabric->report, item);
}

/* A host may be cut off while none of its links is being timed. */
static void add_long_outages(struct fabric *fabric)
{
    const double limit = (double)fabric->whole->max_stall;
    FOR_EACH_NODE (node, &fabric->coordinator->all) {
        if (limit == 0 || node->host == NULL)
            continue;
        const struct result_stall *longest = result_longest_stall(&node->host->outages);
        bool is_named = false;
        FOR_EACH (suspect, &fabric->report->data.suspects)
            is_named |= suspect->has.rank && suspect->rank == node->member;
        if (longest == NULL || 1e9 * longest->seconds <= limit || is_named)
            continue;
        const struct phrase reason = phrase_of("it was cut off for %s at %s, above the limit of %s",
                                               units_duration(1e9 * longest->seconds).text,
                                               longest->started_at, units_duration(limit).text);
        suspects_add_host(fabric, node->member, SUSPECT_LIMIT, 0, reason.text);
    }
}

/* Returns the rail of that device of the rank, or the first one. */
static size_t find_rail(const struct fabric *fabric, uint32_t rank, const char *device)
{
    for (size_t rail = 0; rail < fabric->rails && device != NULL; rail++)
        if (text_is(fabric_device_on(fabric, rank, rail), device))
            return rail;
    return 0;
}

/* Errors and outages are those of a whole host, and name only one of its ranks. */
static bool concerns(const struct fabric *fabric, const struct report_suspect *suspect,
                     uint32_t rank)
{
    const bool is_shared = text_is(suspect->cause, "errors") || text_is(suspect->cause, "unsteady");
    return suspect->has.rank &&
           (suspect->rank == rank ||
            (is_shared && fabric->hosts[suspect->rank].site == fabric->hosts[rank].site));
}

/* Returns the suspect that is the rank, or else a suspect link that leaves it unproved, or NULL. */
static const struct report_suspect *find_suspect(const struct fabric *fabric, uint32_t rank,
                                                 size_t *rail)
{
    const struct report_suspect *found = NULL;
    FOR_EACH (suspect, &fabric->report->data.suspects) {
        if (concerns(fabric, suspect, rank)) {
            *rail = find_rail(fabric, rank, suspect->device);
            return suspect;
        }
        if (suspect->has.rank || found != NULL || (suspect->from != rank && suspect->to != rank))
            continue;
        const size_t its_rail = find_rail(fabric, (uint32_t)suspect->from, suspect->device);
        if (!fabric->hosts[rank].standings[its_rail].is_proved) {
            found = suspect;
            *rail = its_rail;
        }
    }
    return found;
}

/* The median of the ranks that have passed, on any rail of that nominal rate. */
static double figure_of_others(const struct fabric *fabric, double rate, enum metric metric)
{
    struct reals figures = {0};
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        for (size_t rail = 0; rail < fabric->rails; rail++) {
            const struct standing *standing = &fabric->hosts[rank].standings[rail];
            if (standing->is_proved && !standing->is_suspect && standing->rate == rate &&
                standing->figures[metric] > 0)
                *LIST_ADD(&figures) = standing->figures[metric];
        }
    }
    const double median =
        figures.count == 0 ? (double)NAN : stats_median(figures.each, figures.count);
    free(figures.each);
    return median;
}

/* What the last rank was compared with, which nearly always holds for the next one too. */
struct others {
    double rate;
    double figures[2]; /* by metric */
};

/* It takes the bandwidth, unless only the latency was measured or is too high. */
static void describe_figures(const struct fabric *fabric, const struct standing *standing,
                             struct others *others, struct report_host_verdict *verdict)
{
    const double *own = standing->figures;
    if (others->rate != standing->rate)
        *others = (struct others){
            standing->rate,
            {[METRIC_LATENCY] = figure_of_others(fabric, standing->rate, METRIC_LATENCY),
             [METRIC_BANDWIDTH] = figure_of_others(fabric, standing->rate, METRIC_BANDWIDTH)}};
    const bool is_late =
        baseline_shortfall(&(const struct baseline){.metric = METRIC_LATENCY}, own[METRIC_LATENCY],
                           others->figures[METRIC_LATENCY]) > 1;
    const enum metric metric = own[METRIC_BANDWIDTH] > 0 && !(is_late && verdict->cause != NULL)
                                   ? METRIC_BANDWIDTH
                                   : METRIC_LATENCY;
    if (!(own[metric] > 0))
        return;
    RECORD_SET(verdict, metric, figure_metric_name(metric));
    RECORD_SET(verdict, value, own[metric]);
    RECORD_SET(verdict, others, others->figures[metric]);
}

static struct phrase why_unmeasured(const struct fabric *fabric, uint32_t rank, size_t rail)
{
    if (fabric->hosts[rank].doubt != NULL)
        return phrase_of("%s", fabric->hosts[rank].doubt);
    if (fabric->ranks == 1)
        return phrase_of("there is a single rank, so no link was measured");
    return phrase_of("it has not both sent and received on a good link%s",
                     phrase_after(" of ", fabric_device_on(fabric, rank, rail)).text);
}

/* The reason of a lost rank begins with its name. */
static void fail_for(const struct fabric *fabric, size_t item, const struct report_suspect *suspect)
{
    const char *name = fabric_name(fabric, (uint32_t)suspect->rank);
    struct phrase subject =
        suspect->has.rank ? phrase_of("%s%s", name, phrase_after(" on ", suspect->device).text)
                          : name_link(fabric, suspect->from, suspect->to, suspect->device);
    FOR_EACH (gpu, &suspect->gpus)
        phrase_add(&subject, " %s %s", gpu == suspect->gpus.each ? "with" : "and",
                   gpu_phrase(gpu).text);
    if (suspect->has.rank && !fabric_is_present(fabric, (uint32_t)suspect->rank) &&
        strncmp(suspect->reason, name, strlen(name)) == 0)
        checklist_fail(fabric->report, item, "%s", suspect->reason);
    else
        checklist_fail(fabric->report, item, "%s (%s): %s", subject.text, suspect->cause,
                       suspect->reason);
}

static void judge_host(const struct fabric *fabric, uint32_t rank, struct others *others)
{
    struct report *report = fabric->report;
    const struct standing *standings = fabric->hosts[rank].standings;
    const char *hostname = fabric->coordinator->members[rank].hostname;
    const size_t item = fabric->first_host_item + rank;
    struct report_host_verdict *verdict = RECORD_ADD(&report->data, host_verdicts);
    size_t rail = 0;
    while (rail + 1 < fabric->rails && standings[rail].is_proved)
        rail++;
    const struct report_suspect *suspect = find_suspect(fabric, rank, &rail);
    if (suspect != NULL &&
        (suspect->has.rank || fabric->hosts[rank].doubt == NULL || fabric->ranks == 2)) {
        fail_for(fabric, item, suspect);
        RECORD_SET(verdict, cause, suspect->cause);
        RECORD_SET(verdict, reason, suspect->reason);
    } else if (!standings[rail].is_proved || fabric->hosts[rank].doubt != NULL) {
        RECORD_SET(verdict, reason, why_unmeasured(fabric, rank, rail).text);
        checklist_doubt(report, item, "%s is unmeasured: %s", fabric_name(fabric, rank),
                        verdict->reason);
    } else {
        checklist_pass(report, item);
        rail = 0;
    }
    RECORD_SET(verdict, hostname, hostname[0] == '\0' ? NULL : hostname);
    RECORD_SET(verdict, rank, rank);
    RECORD_SET(verdict, name, fabric_name(fabric, rank));
    RECORD_SET(verdict, verdict, report->data.checks.each[item].verdict);
    RECORD_SET(verdict, device,
               suspect != NULL && suspect->has.rank ? suspect->device
                                                    : fabric_device_on(fabric, rank, rail));
    describe_figures(fabric, &standings[rail], others, verdict);
}

/* Every suspect fails an item of its own, and the rail that it is on. */
static void check_suspects(const struct fabric *fabric)
{
    FOR_EACH (suspect, &fabric->report->data.suspects) {
        const uint32_t rank = (uint32_t)(suspect->has.rank ? suspect->rank : suspect->from);
        const size_t rail = find_rail(fabric, rank, suspect->device);
        if (!suspect->has.rank) {
            const struct phrase name = name_link(fabric, rank, suspect->to, suspect->device);
            fail_for(fabric, checklist_add(fabric->report, "link", name.text), suspect);
        }
        if (suspect->device != NULL &&
            text_is(fabric_device_on(fabric, rank, rail), suspect->device))
            fail_for(fabric, fabric->first_rail_item + rail, suspect);
    }
}

static void check_general_failure(const struct fabric *fabric)
{
    if (fabric->general_failure_at == 0)
        return;
    checklist_fail(
        fabric->report, checklist_add(fabric->report, "link", "all links"),
        "all or nearly all links %s at once, %s into the run, which points to no one host",
        fabric->general_failure,
        figure_elapsed(time_origin_seconds(&fabric->origin, fabric->general_failure_at)).text);
}

/* A limit is one item for all rows, since a large mesh has many. */
static void check_limit(const struct fabric *fabric, size_t index)
{
    const struct limit limit = nth_limit(&fabric->plan, index);
    const size_t item = fabric->first_limit_item + index;
    struct report *report = fabric->report;
    FOR_EACH_MUTABLE (row, &report->data.results) {
        if (index < fabric->plan.limits.count && !checks_limit_applies(row, &fabric->plan, &limit))
            continue;
        const struct result_limit *outcome = checks_judge_limit(row, &limit);
        if (outcome == NULL)
            checklist_doubt(report, item, "%s", row->disturbed.each->message);
        else if (outcome->met)
            checklist_pass(report, item);
        else
            checklist_fail(report, item, "%s", outcome->message);
    }
}

void verdicts_end(struct fabric *fabric, struct error *err)
{
    struct others others = {.rate = (double)NAN};
    add_long_outages(fabric);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        judge_host(fabric, rank, &others);
    check_suspects(fabric);
    check_general_failure(fabric);
    for (size_t i = 0; i < count_limits(&fabric->plan); i++)
        check_limit(fabric, i);
    checks_close(&fabric->expectations, &fabric->report->data.results, err);
}
