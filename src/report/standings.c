#include "src/report/standings.h"

#include <math.h>

#include "src/base/statistics.h"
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

static void add_figure(struct reals *figures, const struct result *row, enum metric metric)
{
    const double figure = figure_or_nan(result_figure(row, metric));
    if (!isnan(figure))
        *LIST_ADD(figures) = figure;
}

/* It frees the figures. */
static double take_median(struct reals *figures)
{
    const double median =
        figures->count == 0 ? (double)NAN : stats_median(figures->each, figures->count);
    free(figures->each);
    return median;
}

double standings_sound_figure(const struct standings *standings, const struct link_group *group)
{
    struct reals figures = {0};
    for (size_t i = 0; i < group->count; i++)
        if (!is_suspected(standings->report, group, group->each[i]))
            add_figure(&figures, group->each[i], group->metric);
    return take_median(&figures);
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

/* The hosts of a report that has no verdicts for them. */

/* A host's figure is the median of its sound links, or of all its links if none is sound. */
static void derive_figures(struct standings *standings, const struct link_group *group)
{
    const size_t ranks = standings->hosts.count;
    const double others = standings_sound_figure(standings, group);
    struct reals(*figures)[2] = xcalloc(ranks + 1, sizeof(*figures));
    for (size_t i = 0; i < group->count; i++) {
        const struct result *row = group->each[i];
        if (row->from >= ranks || row->to >= ranks)
            continue;
        const bool is_sound = !is_suspected(standings->report, group, row);
        add_figure(&figures[row->from][is_sound], row, group->metric);
        add_figure(&figures[row->to][is_sound], row, group->metric);
    }
    FOR_EACH_MUTABLE (host, &standings->hosts) {
        const double suspected = take_median(&figures[host->rank][false]);
        const double sound = take_median(&figures[host->rank][true]);
        const bool is_on_other_rail = host->has.device && group->each[0]->has.device &&
                                      !text_is(group->each[0]->device, host->device);
        if (is_on_other_rail || (isnan(suspected) && isnan(sound)))
            continue;
        RECORD_SET(host, metric, figure_metric_name(group->metric));
        RECORD_SET(host, value, isnan(sound) ? suspected : sound);
        RECORD_SET(host, others, others);
    }
    free(figures);
}

static void derive_hosts(struct standings *standings)
{
    const struct report_data *report = standings->report;
    const bool has_ended = run_was_judged(report);
    for (size_t rank = 0; rank < standings->names.count; rank++) {
        struct report_host_verdict *host = LIST_ADD(&standings->hosts);
        *host = (struct report_host_verdict){.rank = rank, .value = NAN, .others = NAN};
        RECORD_SET(host, hostname, standings->names.hostnames[rank]);
        RECORD_SET(host, name, rank_names_describe(&standings->names, rank).text);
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
    /* The last group is that of the largest messages. */
    FOR_EACH (group, &standings->groups)
        derive_figures(standings, group);
    FOR_EACH_MUTABLE (host, &standings->hosts)
        if (!host->has.verdict)
            RECORD_SET(host, verdict, has_ended && host->has.value ? "pass" : "unmeasured");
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
