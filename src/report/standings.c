#include "src/report/standings.h"

#include <math.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/report/document.h"

/* A link that has no row is taken to be on the device of its group. */
static bool covers(const struct report_suspect *suspect, const struct link_group *group,
                   struct link_ends ends, const struct result *row)
{
    const bool is_on_link = text_is(suspect->kind, "link")
                                ? (suspect->from == ends.from && suspect->to == ends.to) ||
                                      (suspect->from == ends.to && suspect->to == ends.from)
                                : suspect->rank == ends.from || suspect->rank == ends.to;
    const struct result *rail = row != NULL ? row : group->each[0];
    return is_on_link &&
           (text_is_empty(suspect->device) || text_is_empty(rail->device) ||
            text_is(rail->device, suspect->device) || text_is(rail->peer_device, suspect->device));
}

static bool is_suspected(const struct report_data *report, const struct link_group *group,
                         const struct result *row)
{
    FOR_EACH (suspect, &report->suspects)
        if (covers(suspect, group, link_ends_of(row), row))
            return true;
    return false;
}

double standings_sound_figure(const struct standings *standings, const struct link_group *group)
{
    struct reals figures = {0};
    for (size_t i = 0; i < group->count; i++)
        if (!is_suspected(standings->report, group, group->each[i]))
            *LIST_ADD(&figures) = result_figure(group->each[i], group->metric);
    const double median = figure_range_of(&figures, group->metric).median;
    free(figures.each);
    return median;
}

static bool misses_limit(const struct result *row)
{
    FOR_EACH (limit, &row->limits)
        if (!limit->met)
            return true;
    return false;
}

/* A slow host has good figures too, such as its latency. Other faults need not show in a figure. */
static bool shows_fault(const struct standings *standings, const struct report_suspect *suspect,
                        const struct result *row, double sound)
{
    if (text_is(suspect->cause, "limit"))
        return false;
    if (row == NULL || !text_is(suspect->cause, "slow"))
        return true;
    const double figure = result_figure(row, result_metric(row));
    const double speed = result_metric(row) == METRIC_LATENCY ? sound / figure : figure / sound;
    return !(speed >= 1 - standings->report->plan.tolerance);
}

bool standings_link_is_bad(const struct standings *standings, const struct link_group *group,
                           struct link_ends ends, const struct result *row, double sound)
{
    FOR_EACH (suspect, &standings->report->suspects)
        if (covers(suspect, group, ends, row) && shows_fault(standings, suspect, row, sound))
            return true;
    return row != NULL && misses_limit(row);
}

/* A report of an older release has no verdicts for its hosts, and names only the suspects. */
static void derive_hosts(struct standings *standings)
{
    const struct report_data *report = standings->report;
    for (size_t rank = 0; rank < standings->names.count; rank++) {
        struct report_host_verdict *host = LIST_ADD(&standings->hosts);
        *host = (struct report_host_verdict){.rank = rank, .value = NAN, .others = NAN};
        RECORD_SET(host, verdict, "unmeasured");
        RECORD_SET(host, hostname, standings->names.hostnames[rank]);
        RECORD_SET(host, name, rank_names_describe(&standings->names, rank).text);
    }
    FOR_EACH (row, &report->results) {
        if (!run_was_judged(report) || MAX(row->from, row->to) >= standings->hosts.count)
            continue;
        RECORD_SET(&standings->hosts.each[row->from], verdict, "pass");
        RECORD_SET(&standings->hosts.each[row->to], verdict, "pass");
    }
    FOR_EACH (suspect, &report->suspects) {
        if (!text_is(suspect->kind, "host") || suspect->rank >= standings->hosts.count)
            continue;
        struct report_host_verdict *host = &standings->hosts.each[suspect->rank];
        RECORD_SET(host, verdict, "fail");
        RECORD_SET(host, cause, suspect->cause);
        RECORD_SET(host, reason, suspect->reason);
        RECORD_SET(host, device, suspect->device);
    }
}

struct standings standings_open(const struct report_data *report)
{
    struct standings standings = {report, .names = rank_names_open(report)};
    standings.has_failed = xcalloc(standings.names.count + 1, sizeof(bool));
    if (!text_is(report->command, "mesh"))
        return standings;
    standings.groups = link_groups_open(report);
    if (report->has.host_verdicts)
        report_host_verdict_list_copy(&standings.hosts, &report->host_verdicts);
    else
        derive_hosts(&standings);
    FOR_EACH (host, &standings.hosts)
        if (host->rank < standings.names.count)
            standings.has_failed[host->rank] = text_is(host->verdict, "fail");
    return standings;
}

void standings_close(struct standings *standings)
{
    free(standings->has_failed);
    report_host_verdict_list_close(&standings->hosts);
    link_groups_close(&standings->groups);
    rank_names_close(&standings->names);
}

struct phrase standings_label(const struct standings *standings, uint64_t rank)
{
    const bool has_failed = rank < standings->names.count && standings->has_failed[rank];
    return phrase_of("%s%s", has_failed ? BAD_MARK : "",
                     rank_names_describe(&standings->names, rank).text);
}

struct phrase standings_describe(const struct report_host_verdict *host)
{
    return phrase_of("%s: %s%s", host->name,
                     text_is_empty(host->cause) ? host->verdict : host->cause,
                     phrase_after(": ", host->reason).text);
}

struct figure link_figure_text(double value, enum metric metric)
{
    return metric == METRIC_BANDWIDTH ? units_bit_rate(value) : figure_text(value, metric);
}
