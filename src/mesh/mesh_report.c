#include "src/mesh/mesh_report.h"

#include <math.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/host/transport.h"
#include "src/measure/checks.h"
#include "src/mesh/link_history.h"
#include "src/report/figure.h"

enum {
    SUSPECTS_NAMED = 4
};

/* A rank, as it stands in the id of a row. */
struct end_name {
    char text[400];
};

/* Several ranks of one host are numbered. The caller frees the names with free(). */
static struct end_name *name_ends(const struct fabric *fabric)
{
    const struct member *members = fabric->coordinator->members;
    uint32_t *all = xcalloc(2 * (size_t)fabric->ranks, sizeof(uint32_t)); /* by host */
    uint32_t *before = all + fabric->ranks;
    struct end_name *names = xmalloc(fabric->ranks * sizeof(*names));
    struct name_index hosts = {0};
    for (uint32_t rank = 0; rank < fabric->ranks; rank++)
        all[name_index_get(&hosts, members[rank].hostname).number]++;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const size_t host = name_index_get(&hosts, members[rank].hostname).number;
        const char *device = probe_device(&fabric->prober, rank);
        char *text = names[rank].text;
        text[0] = '\0';
        text_append(text, sizeof(*names), all[host] > 1 ? "%s#%u" : "%s", members[rank].hostname,
                    before[host]++);
        if (device != NULL)
            text_append(text, sizeof(*names), ":%s", device);
    }
    name_index_close(&hosts);
    free(all);
    return names;
}

/* Whether an error may be caused by the options or the system, and not by the fabric. */
static bool may_be_general(enum error_kind kind)
{
    return kind == ERROR_USAGE || kind == ERROR_SYSTEM;
}

static void note_fault(const struct fabric *fabric, const struct link *link,
                       struct link_faults *faults)
{
    const cJSON *fault = link->reading.fault;
    const enum error_kind kind = error_kind_named(json_text(fault, "kind"));
    if (fault == NULL)
        return;
    faults->has_gaps = true;
    if (kind != ERROR_INTEGRITY && !(may_be_general(kind) && faults->worst.kind == ERROR_NONE))
        return;
    faults->worst = (struct error){0};
    error_set_on(&faults->worst, SIDE_PEER, kind, "from %s to %s: %s",
                 fabric_name(fabric, link->from), fabric_name(fabric, link->to),
                 json_text(fault, "message"));
}

static void add_first_figures(cJSON *row, const cJSON *first_rows)
{
    static const char *const keys[] = {"latency_us", "bandwidth_bytes_per_s", "messages_per_s"};
    const cJSON *first = NULL;
    cJSON_ArrayForEach (first, first_rows) {
        if (!json_is(first, "id", json_text(row, "id")))
            continue;
        cJSON *loaded = json_set(row, "loaded", cJSON_CreateObject());
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            json_set_copy(loaded, keys[i], json_get(first, keys[i]));
    }
}

static void describe_row(const struct fabric *fabric, const struct link *link,
                         const struct end_name *names, cJSON *row)
{
    const struct prober *prober = &fabric->prober;
    const struct member *members = fabric->coordinator->members;
    const bool is_soak = json_get(row, "intervals") != NULL;
    char id[1024] = "";
    if (!is_soak)
        add_first_figures(row, link->loaded);
    text_append(id, sizeof(id), "%s/%s/%s", names[link->from].text, names[link->to].text,
                json_text(row, "id"));
    /* These figures must not be compared with those of a link by itself. */
    if (pattern_is_load(fabric->options->pattern))
        text_append(id, sizeof(id), "/%s", pattern_name(fabric->options->pattern));
    json_set_text(row, "id", id);
    json_set_count(row, "from", link->from);
    json_set_count(row, "to", link->to);
    json_set_text(row, "from_host", members[link->from].hostname);
    json_set_text(row, "to_host", members[link->to].hostname);
    json_set_real(row, "rail", prober->devices == NULL ? (double)NAN : (double)fabric->rail);
    json_set_text(row, "device", probe_device(prober, link->from));
    json_set_text(row, "peer_device", probe_device(prober, link->to));
    json_set_flag(row, "alone", json_flag(row, "alone"));
    if (link->first_fault != NULL)
        json_set_text(row, "first_fault", json_text(link->first_fault, "message"));
    if (is_soak || link->stalls.stall_count > 0) {
        json_set(row, "stalls", timeline_describe_stalls(&link->stalls, &fabric->origin));
        json_set_count(row, "stall_count", link->stalls.stall_count);
    }
}

/* A link that fails when it is measured again keeps the figures that it had. */
static cJSON *take_rows(const struct fabric *fabric, struct link *link)
{
    cJSON *rows = link_history_finish(link, &fabric->origin);
    cJSON **kept = link->reading.rows != NULL ? &link->reading.rows : &link->loaded;
    if (rows == NULL) {
        rows = *kept;
        *kept = NULL;
    }
    return rows;
}

/* A link that failed under load and was measured again alone has no part in the total. */
static double bytes_under_load(const cJSON *row)
{
    return json_flag(row, "alone")
               ? 0
               : figure_value(row, METRIC_BANDWIDTH) * json_number(row, "seconds");
}

static void add_load(const struct fabric *fabric, cJSON *first_row)
{
    cJSON *load = json_set(fabric->coordinator->all.report->root, "load", cJSON_CreateObject());
    double bytes = 0;
    double seconds = 0;
    /* In a soak, a link that has failed was measured for less time than the others. */
    for (const cJSON *row = first_row; row != NULL; row = row->next) {
        bytes += bytes_under_load(row);
        seconds = fmax(seconds, bytes_under_load(row) > 0 ? json_number(row, "seconds") : 0);
    }
    for (cJSON *row = first_row; row != NULL; row = row->next)
        if (bytes_under_load(row) > 0)
            json_set_real(row, "share", bytes_under_load(row) / bytes);
    json_set_text(load, "pattern", pattern_name(fabric->options->pattern));
    json_set_real(load, "bandwidth_bytes_per_s", bytes > 0 ? bytes / seconds : 0);
}

void mesh_report_links(struct fabric *fabric, struct link_faults *faults)
{
    cJSON *results = fabric->coordinator->all.report->results;
    struct end_name *names = name_ends(fabric);
    FOR_EACH_LINK (link, &fabric->links) {
        cJSON *rows = take_rows(fabric, link);
        note_fault(fabric, link, faults);
        for (cJSON *row = NULL; (row = cJSON_DetachItemFromArray(rows, 0)) != NULL;) {
            describe_row(fabric, link, names, row);
            cJSON_AddItemToArray(results, row);
        }
        cJSON_Delete(rows);
    }
    free(names);
    if (pattern_is_load(fabric->options->pattern) && results->child != NULL)
        add_load(fabric, results->child);
}

static void describe_timeline(const struct fabric *fabric, uint32_t rank, bool *has_own)
{
    const struct host *host = &fabric->hosts[rank];
    cJSON *entry = fabric->coordinator->all.nodes[rank].host;
    const bool is_own = host->is_local && !*has_own;
    const struct timeline *outages = is_own ? &fabric->own.timeline : &host->timeline;
    *has_own |= is_own;
    if (entry != NULL && host->timeline.count > 0)
        json_set(entry, "intervals", timeline_describe_intervals(&host->timeline, &fabric->origin));
    if (entry != NULL && outages->stall_count > 0)
        json_set(entry, "outages", timeline_describe_stalls(outages, &fabric->origin));
}

void mesh_report_hosts(struct fabric *fabric, struct link_faults *faults)
{
    bool has_own = false;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const struct member *member = &fabric->coordinator->members[rank];
        describe_timeline(fabric, rank, &has_own);
        if (member->state == MEMBER_LOST)
            json_set_copy(
                fabric_add_suspect(fabric,
                                   &(const struct suspect){SUSPECT_DEAD, rank, NULL,
                                                           member->lost_at, member->fault.message}),
                "device", NULL);
        if (may_be_general(member->fault.kind) && faults->worst.kind == ERROR_NONE)
            faults->worst = member->fault;
    }
}

static void fail_for_suspects(const struct fabric *fabric, struct error *err)
{
    const int count = cJSON_GetArraySize(fabric->suspects);
    const cJSON *suspect = fabric->suspects->child;
    if (count > 0)
        error_add_miss(err, "%d suspect%s", count, count == 1 ? "" : "s");
    for (int i = 0; i < count && i < SUSPECTS_NAMED; i++, suspect = suspect->next) {
        error_append(err, i == 0 ? ": " : ", ");
        if (json_is(suspect, "kind", "host"))
            error_append(err, "%s", fabric_name(fabric, (uint32_t)json_count(suspect, "rank")));
        else
            error_append(err, "the link from %s to %s",
                         fabric_name(fabric, (uint32_t)json_count(suspect, "from")),
                         fabric_name(fabric, (uint32_t)json_count(suspect, "to")));
    }
    if (count > SUSPECTS_NAMED)
        error_append(err, " and more");
}

/* A host may be cut off while none of its links is being timed. */
static void check_outages(const struct fabric *fabric, struct error *err)
{
    const double limit = (double)fabric->options->plan.max_stall;
    FOR_EACH_NODE (node, &fabric->coordinator->all) {
        const cJSON *longest = figure_longest(json_get(node->host, "outages"));
        const double ns = 1e9 * json_number(longest, "seconds");
        if (limit > 0 && ns > limit)
            error_add_miss(err, "%s was cut off for %s at %s, above the limit of %s", node->name,
                           units_duration(ns).text, json_text(longest, "started_at"),
                           units_duration(limit).text);
    }
}

/* A dead rail would pass, if the kernel has sent its data by another device. */
static void check_rails(const cJSON *rows, struct error *err)
{
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, rows) {
        const cJSON *transport = NULL;
        const char *other = NULL;
        bool is_used = json_is(row, "device", "");
        cJSON_ArrayForEach (transport, json_get(row, "transports")) {
            other = transport_tcp_device(json_as_text(transport));
            is_used |= other == NULL || json_is(row, "device", other);
        }
        if (is_used || other == NULL)
            continue;
        error_add_miss(err, "the rail %s was not measured, because the routes send its data by %s",
                       json_text(row, "device"), other);
        return;
    }
}

void mesh_report_conclude(const struct fabric *fabric, const struct link_faults *faults,
                          struct error *err)
{
    const struct plan *plan = &fabric->options->plan;
    const struct expectations *expected = &fabric->coordinator->all.options->expected;
    struct report *report = fabric->coordinator->all.report;
    if (fabric->ranks == 1)
        report_warn(report, "there is a single rank, so no link was measured");
    if (faults->worst.kind == ERROR_INTEGRITY ||
        (may_be_general(faults->worst.kind) && report->results->child == NULL))
        error_copy(err, &faults->worst);
    if (err->kind != ERROR_NONE)
        return;
    fail_for_suspects(fabric, err);
    if (fabric->general_failure_at != 0 && err->kind == ERROR_NONE)
        error_add_miss(
            err,
            "all or nearly all links failed at once, %s into the run, which points to no one host",
            figure_elapsed(time_origin_seconds(&fabric->origin, fabric->general_failure_at)).text);
    if (faults->has_gaps && err->kind == ERROR_NONE)
        error_add_miss(err, "some links could not be measured");
    if (report->results->child == NULL && (plan->limit_count > 0 || plan->max_stall != 0 ||
                                           expected->transport != NULL || expected->direct))
        error_add_miss(err, "no link was measured, so no limit or expectation is met");
    check_rails(report->results, err);
    checks_expected(report->results, expected, err);
    check_outages(fabric, err);
    checks_limits(report, plan, err);
}
