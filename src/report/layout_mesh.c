/* The layout of a mesh: its verdict, its hosts, its faults, and then the figures of its links. */
#include <inttypes.h>
#include <math.h>

#include "src/base/name_index.h"
#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/report/layout.h"
#include "src/report/words.h"

enum {
    MAX_HOSTS_EXPLAINED = 5, /* for each cause; the table has the others */
    MAX_FAULTS_LISTED = 20,  /* of any other kind, for each cause */
    MAX_GROUPS_LISTED = 16,
    WIDEST_MATRIX = 12,
    LONGEST_LIST = 32,
    WORST_LISTED = 10, /* of more links than that */
};

static size_t count_hosts(const struct standings *standings, const char *verdict)
{
    size_t count = 0;
    FOR_EACH (host, &standings->hosts)
        count += text_is(host->verdict, verdict);
    return count;
}

static size_t count_links(const struct report_data *report)
{
    size_t count = 0;
    FOR_EACH (suspect, &report->suspects)
        count += text_is(suspect->kind, "link");
    return count;
}

static void add_verdict(struct document *document, const struct standings *standings)
{
    const struct report_data *report = standings->report;
    const size_t failed = count_hosts(standings, "fail");
    const size_t passed = count_hosts(standings, "pass");
    const size_t unmeasured = standings->hosts.count - failed - passed;
    bool has_ranks = false;
    for (size_t rank = 0; rank < standings->names.count; rank++)
        has_ranks |= standings->names.shares_host[rank] && standings->names.hostnames[rank][0];
    struct phrase line =
        phrase_of("%zu of %s%s passed", passed,
                  phrase_count(standings->hosts.count, has_ranks ? "rank" : "host").text,
                  phrase_after(" in ", standings->names.domain).text);
    if (failed > 0)
        phrase_add(&line, ", %zu failed", failed);
    if (unmeasured > 0)
        phrase_add(&line, ", %zu unmeasured", unmeasured);
    if (count_links(report) > 0)
        phrase_add(&line, "; %s", phrase_count(count_links(report), "suspect link").text);
    if (report->ok)
        document_begin_with(document, BLOCK_LINES, "PASS: %s%s", line.text,
                            report->suspects.count == 0 ? "; no suspects" : "");
    else if (text_is(report->error.kind, error_kind_name(ERROR_UNSETTLED)))
        document_begin_with(document, BLOCK_WARNINGS, "UNSETTLED: %s", line.text);
    else
        document_begin_with(document, BLOCK_ALERTS, "FAIL: %s", line.text);
}

/* The faults: each is a line with its verdict, and then the evidence. */

static void add_suspect(struct document *document, const struct rank_names *names,
                        const struct report_suspect *suspect)
{
    const struct phrase subject =
        text_is(suspect->kind, "link")
            ? phrase_of("link from %s to %s", rank_names_describe(names, suspect->from).text,
                        rank_names_describe(names, suspect->to).text)
            : phrase_of("host %s", rank_names_describe(names, suspect->rank).text);
    document_begin_with(document, BLOCK_ALERTS, "suspect %s%s%s", subject.text,
                        phrase_after(" over ", suspect->device).text,
                        phrase_after(": ", suspect->cause).text);
    document_begin_with(document, BLOCK_DETAILS, "%s", suspect->reason);
    FOR_EACH (gpu, &suspect->gpus)
        document_add(document, "%s, %s", gpu_phrase(gpu).text, gpu->uuid);
    if (!text_is_empty(suspect->first_bad_at))
        document_add(document, "it first went bad at %s, %s into the run", suspect->first_bad_at,
                     figure_elapsed(suspect->first_bad_s).text);
    FOR_EACH (risen, &suspect->counters)
        document_add(document, "on %s, %s of %s rose by %" PRIu64,
                     rank_names_describe(names, risen->rank).text, risen->counter, risen->device,
                     risen->increase);
}

static void add_fault(struct document *document, const char *kind, const char *name,
                      const char *verdict, const char *reason)
{
    document_begin_with(document, text_is(verdict, "fail") ? BLOCK_ALERTS : BLOCK_WARNINGS,
                        "%s %s: %s", kind, name, verdict);
    if (!text_is_empty(reason))
        document_begin_with(document, BLOCK_DETAILS, "%s", reason);
}

static bool is_suspect(const struct report_data *report, uint64_t rank)
{
    FOR_EACH (suspect, &report->suspects)
        if (text_is(suspect->kind, "host") && suspect->rank == rank)
            return true;
    return false;
}

/* The hosts are in the table, and a link that failed is among the suspects. */
static bool is_told_elsewhere(const struct report_data *report, const struct report_check *check)
{
    return text_is(check->kind, "host") ||
           (text_is(check->kind, "link") && text_is(check->verdict, "fail") &&
            count_links(report) > 0);
}

/* The faults are counted by kind and cause, so that many of one sort hide no other. */
struct fault_counts {
    size_t *each;
    size_t count;
    struct name_index sorts;
    size_t left_out;
};

static bool has_room(struct fault_counts *counts, const char *kind, const char *cause)
{
    const struct phrase sort = phrase_of("%s %s", kind, or_empty(cause));
    const size_t number = name_index_get(&counts->sorts, sort.text).number;
    if (number == counts->count)
        LIST_ADD(counts);
    const size_t most = text_is(kind, "host") ? MAX_HOSTS_EXPLAINED : MAX_FAULTS_LISTED;
    const bool fits = counts->each[number]++ < most;
    counts->left_out += !fits;
    return fits;
}

/* Returns whether there are any. Those of the whole fabric come first, as they explain others. */
static bool add_faults(struct document *document, const struct standings *standings)
{
    const struct report_data *report = standings->report;
    struct fault_counts counts = {0};
    FOR_EACH (check, &report->checks)
        if (!text_is(check->verdict, "pass") && !is_told_elsewhere(report, check) &&
            has_room(&counts, check->kind, check->verdict))
            add_fault(document, check->kind, check->name, check->verdict, check->reason);
    FOR_EACH (suspect, &report->suspects)
        if (has_room(&counts, suspect->kind, suspect->cause))
            add_suspect(document, &standings->names, suspect);
    FOR_EACH (host, &standings->hosts)
        if (!text_is(host->verdict, "pass") && host->has.reason &&
            !is_suspect(report, host->rank) && has_room(&counts, "host", host->verdict))
            add_fault(document, "host", rank_names_describe(&standings->names, host->rank).text,
                      host->verdict, host->reason);
    if (counts.left_out > 0)
        document_begin_with(document, BLOCK_LINES, "The JSON report has %zu more like these.",
                            counts.left_out);
    free(counts.each);
    name_index_close(&counts.sorts);
    return counts.count > 0;
}

static void add_group(struct document *document, const struct rank_names *names, const cJSON *ranks,
                      int number)
{
    struct texts members = {0};
    const cJSON *rank = NULL;
    cJSON_ArrayForEach (rank, ranks)
        texts_add(&members, rank_names_describe(names, json_as_count(rank)).text);
    document_add(document, "group %d: %s", number, hosts_phrase(&members).text);
    texts_close(&members);
}

static void add_congestion(struct document *document, const struct rank_names *names,
                           const struct report_congestion *congestion)
{
    const cJSON *group = NULL;
    int number = 0;
    document_begin_with(document, BLOCK_LINES,
                        "congestion%s: under load, a link between two of these %d groups has "
                        "%.0f%% of the bandwidth that it has alone",
                        phrase_after(" over ", congestion->device).text,
                        cJSON_GetArraySize(congestion->groups),
                        100 * congestion->loaded_over_alone);
    document_begin(document, BLOCK_DETAILS);
    cJSON_ArrayForEach (group, congestion->groups)
        if (++number <= MAX_GROUPS_LISTED)
            add_group(document, names, group, number);
}

/* The links: matrices for all pairs of a few hosts, and otherwise lists. */

/* A table of a group's links, which explains the mark if it uses it. */
struct link_table {
    struct document *document;
    const struct standings *standings;
    const struct link_group *group;
    double sound;
    bool has_marks;
};

static void add_label(struct link_table *table, uint64_t rank)
{
    const struct phrase label = standings_label(table->standings, rank);
    table->has_marks |= text_starts(label.text, BAD_MARK);
    document_add_text(table->document, label.text);
}

/* `row` may be NULL. */
static void add_figure(struct link_table *table, struct link_ends ends, const struct result *row)
{
    const enum metric metric = table->group->metric;
    const bool is_bad =
        standings_link_is_bad(table->standings, table->group, ends, row, table->sound);
    table->has_marks |= is_bad;
    document_add(table->document, "%s%s", is_bad ? BAD_MARK : "",
                 row == NULL ? "none" : link_figure_text(result_figure(row, metric), metric).text);
}

static void add_matrix(struct link_table *table)
{
    const struct matrix matrix = matrix_of(table->group, &table->standings->names);
    if (matrix.rows == NULL)
        return;
    document_begin_with(table->document, BLOCK_HEADING, "%s", table->group->title.text);
    document_begin_table(table->document, "l", "from / to");
    for (size_t to = 0; to < matrix.ranks; to++)
        document_add_column(table->document, 'm', standings_label(table->standings, to).text);
    for (size_t from = 0; from < matrix.ranks; from++) {
        add_label(table, from);
        for (size_t to = 0; to < matrix.ranks; to++) {
            if (from == to)
                document_add_text(table->document, ".");
            else
                add_figure(table, (struct link_ends){from, to},
                           matrix.rows[from * matrix.ranks + to]);
        }
    }
    free(matrix.rows);
}

static double speed_of(const struct result *row)
{
    const double figure = result_figure(row, result_metric(row));
    if (!(figure > 0))
        return 0;
    return result_metric(row) == METRIC_LATENCY ? 1 / figure : figure;
}

static int by_speed(const void *left, const void *right)
{
    return stats_order(speed_of(*(const struct result *const *)left),
                       speed_of(*(const struct result *const *)right));
}

/* It may sort the group. */
static void add_list(struct link_table *table)
{
    struct document *document = table->document;
    const enum metric metric = table->group->metric;
    const bool is_load = table->standings->report->has.load;
    const struct result **rows = table->group->each;
    size_t count = table->group->count;
    document_begin_with(document, BLOCK_HEADING, "%s", table->group->title.text);
    if (count > LONGEST_LIST) {
        qsort(rows, count, sizeof(struct result *), by_speed);
        document_add(document, "the worst %d of %zu links; the median is %s and the best %s",
                     WORST_LISTED, count,
                     link_figure_text(result_figure(rows[count / 2], metric), metric).text,
                     link_figure_text(result_figure(rows[count - 1], metric), metric).text);
        count = WORST_LISTED;
    }
    document_begin_table(document, "ll", "from,to");
    document_add_column(document, 'w', metric == METRIC_LATENCY ? "p50" : "bandwidth");
    if (is_load)
        document_add_column(document, 'w', "share");
    document_add_column(document, 'n', "transport");
    for (size_t i = 0; i < count; i++) {
        add_label(table, rows[i]->from);
        add_label(table, rows[i]->to);
        add_figure(table, link_ends_of(rows[i]), rows[i]);
        if (is_load && isfinite(rows[i]->share))
            document_add(document, "%.3g%%", 100 * rows[i]->share);
        else if (is_load)
            document_add_text(document, "alone");
        document_add_text(document, result_route(rows[i]).text);
    }
}

static void add_links(struct document *document, const struct standings *standings)
{
    FOR_EACH (group, &standings->groups) {
        struct link_table table = {document, standings, group,
                                   .sound = standings_sound_figure(standings, group)};
        if (matrix_suits(standings->report) && standings->names.count <= WIDEST_MATRIX)
            add_matrix(&table);
        else
            add_list(&table);
        if (table.has_marks)
            document_begin_with(document, BLOCK_DETAILS,
                                BAD_MARK " marks a host that failed, or a link that shows a fault");
    }
}

static void add_rail(struct document *document, const struct rank_names *names,
                     const struct report_together *rail)
{
    document_add_text(document, rank_names_describe(names, rail->from).text);
    document_add_text(document, rank_names_describe(names, rail->to).text);
    document_add_text(document, rail->device);
    document_add_text(document, units_bit_rate(rail->alone_bytes_per_s).text);
    document_add(document, "%s%s", rail->shared ? BAD_MARK : "",
                 units_bit_rate(rail->together_bytes_per_s).text);
    document_add_text(document, rail->shared ? "shares a bottleneck" : "");
}

/* The rails that share a bottleneck come first. */
static void add_together(struct document *document, const struct standings *standings)
{
    const struct report_together_list *rails = &standings->report->together;
    size_t count = 0;
    if (rails->count == 0)
        return;
    document_begin_with(document, BLOCK_HEADING, "each rail alone, and together with the others");
    if (rails->count > LONGEST_LIST)
        document_add(document, "%d of %zu measurements", LONGEST_LIST, rails->count);
    document_begin_table(document, "lllwwn", "from,to,rail,alone,together,note");
    for (int pass = 0; pass < 2; pass++)
        FOR_EACH (rail, rails)
            if (rail->shared == (pass == 0) && count++ < LONGEST_LIST)
                add_rail(document, &standings->names, rail);
}

void layout_mesh(struct document *document, const struct report_data *report, bool is_whole)
{
    struct standings standings = standings_open(report);
    const double total = report->load.bandwidth_bytes_per_s;
    if (standings.hosts.count > 0)
        add_verdict(document, &standings);
    layout_hosts(document, &standings);
    if (!report->has.host_verdicts && count_hosts(&standings, "pass") > 0)
        document_begin_with(document, BLOCK_DETAILS,
                            "In this older report, a pass means only that a host is no suspect.");
    /* The error of a checklist only repeats its first faults. */
    const bool has_faults = add_faults(document, &standings) && report->has.checks;
    if (is_whole && !(has_faults && run_was_judged(report)))
        layout_error(document, report);
    if (is_whole)
        layout_warnings(document, report);
    if (report->has.congestion)
        add_congestion(document, &standings.names, &report->congestion);
    if (isfinite(total))
        document_begin_with(document, BLOCK_LINES, "%s: %s (%s) in all", report->load.pattern,
                            units_rate(total).text, units_bit_rate(total).text);
    add_together(document, &standings);
    document->before_plots = document->count;
    layout_stalls(document, report);
    add_links(document, &standings);
    standings_close(&standings);
}
