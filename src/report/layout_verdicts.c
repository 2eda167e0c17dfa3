/* The layout of what was judged: stalls, a mesh, a comparison and a tuning. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/report/layout.h"

enum {
    MAX_STALLS_LISTED = 20,
    MAX_GROUPS_LISTED = 16,
    MAX_HOSTS_OF_GROUP = 16,
    WIDEST_MATRIX = 12,
    LONGEST_LIST = 32,
    WORST_LISTED = 10, /* of more links than that */
};

void layout_stalls(struct document *document, const struct report_data *report)
{
    const struct stall_list list = stall_list_open(report);
    if (list.count == 0)
        return;
    const struct rank_names names = rank_names_open(report);
    const size_t shown = MIN(list.count, MAX_STALLS_LISTED);
    double longest = 0;
    FOR_EACH (listed, &list)
        longest = fmax(longest, listed->stall->seconds);
    document_begin(document, BLOCK_HEADING);
    if (shown < list.count + list.dropped)
        document_add(document, "%zu of %" PRIu64 " stalls, of which the longest lasted %s", shown,
                     list.count + list.dropped, units_duration(NS_PER_S * longest).text);
    else
        document_add(document, "stalls");
    document_begin_table(document, "lwwl", "started,after,length,what");
    for (size_t i = 0; i < shown; i++) {
        const struct result_stall *stall = list.each[i].stall;
        document_add_text(document, stall->started_at);
        document_add_text(document, figure_elapsed(stall->start_s).text);
        document_add_text(document, units_duration(NS_PER_S * stall->seconds).text);
        document_add_text(document, stall_list_describe(&list.each[i], &names).text);
    }
    rank_names_close(&names);
    stall_list_close(&list);
}

/* mesh: its suspects, and then matrices for all pairs, or lists of links for other patterns. */

static void add_suspect(struct document *document, const struct rank_names *names,
                        const struct report_suspect *suspect)
{
    const struct phrase over = phrase_after(" over ", suspect->device);
    const struct phrase host = rank_names_describe(names, suspect->rank);
    if (text_is(suspect->kind, "link")) {
        document_add(document, "suspect link: from %s to %s%s, %s",
                     rank_names_describe(names, suspect->from).text,
                     rank_names_describe(names, suspect->to).text, over.text, suspect->reason);
    } else if (text_is(suspect->cause, "dead")) {
        /* The reason may be a whole error message, which names the host again. */
        document_add(document, "suspect host: %s%s, dead", host.text, over.text);
        document_add(document, "  %s", suspect->reason);
    } else {
        document_add(document, "suspect host: %s%s, %s", host.text, over.text, suspect->reason);
    }
    if (!text_is_empty(suspect->first_bad_at))
        document_add(document, "  it first went bad at %s, %s into the run", suspect->first_bad_at,
                     figure_elapsed(suspect->first_bad_s).text);
    FOR_EACH (risen, &suspect->counters)
        document_add(document, "  on %s, %s of %s rose by %" PRIu64,
                     rank_names_describe(names, risen->rank).text, risen->counter, risen->device,
                     risen->increase);
}

static void add_group(struct document *document, const struct rank_names *names, const cJSON *ranks,
                      int number)
{
    char text[2000] = "";
    const cJSON *rank = NULL;
    int count = 0;
    cJSON_ArrayForEach (rank, ranks)
        if (count++ < MAX_HOSTS_OF_GROUP)
            text_append(text, sizeof(text), "%s%s", count == 1 ? "" : ", ",
                        rank_names_describe(names, json_as_count(rank)).text);
    if (count > MAX_HOSTS_OF_GROUP)
        text_append(text, sizeof(text), " and %d more", count - MAX_HOSTS_OF_GROUP);
    document_add(document, "  group %d: %s", number, text);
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
    cJSON_ArrayForEach (group, congestion->groups)
        if (++number <= MAX_GROUPS_LISTED)
            add_group(document, names, group, number);
}

static void add_cells(struct document *document, const struct rank_names *names,
                      struct matrix matrix, enum metric metric)
{
    document_begin_table(document, "w", "from / to");
    for (size_t to = 0; to < matrix.ranks; to++)
        document_add_column(document, 'w', phrase_of("%zu", to).text);
    for (size_t from = 0; from < matrix.ranks; from++) {
        document_add(document, "%s %zu", names->hostnames[from], from);
        for (size_t to = 0; to < matrix.ranks; to++) {
            const double figure = matrix.figures[from * matrix.ranks + to];
            document_add_text(document, from == to ? "." : figure_text(figure, metric).text);
        }
    }
}

static void add_rank_summary(struct document *document, const struct rank_names *names,
                             struct matrix matrix, enum metric metric)
{
    const size_t ranks = matrix.ranks;
    document_begin_table(document, "rlwwww", "rank,host,median out,worst out,median in,worst in");
    for (size_t rank = 0; rank < ranks; rank++) {
        const struct figure_range ways[] = {
            figure_range_of(matrix.figures + rank * ranks, ranks, 1, metric),
            figure_range_of(matrix.figures + rank, ranks, ranks, metric),
        };
        document_add(document, "%zu", rank);
        document_add_text(document, names->hostnames[rank]);
        for (size_t way = 0; way < 2; way++) {
            document_add_text(document, figure_text(ways[way].median, metric).text);
            document_add_text(document, figure_text(ways[way].worst, metric).text);
        }
    }
}

static void add_matrix(struct document *document, const struct rank_names *names,
                       const struct link_group *group)
{
    const struct matrix matrix = matrix_of(group, names);
    if (matrix.figures == NULL)
        return;
    document_begin_with(document, BLOCK_HEADING, "%s", group->title.text);
    if (matrix.ranks <= WIDEST_MATRIX)
        add_cells(document, names, matrix, group->metric);
    else
        add_rank_summary(document, names, matrix, group->metric);
    free(matrix.figures);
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
static void add_list(struct document *document, const struct rank_names *names,
                     const struct link_group *group, bool is_load)
{
    const struct result **rows = group->each;
    size_t count = group->count;
    document_begin_with(document, BLOCK_HEADING, "%s", group->title.text);
    if (count > LONGEST_LIST) {
        qsort(rows, count, sizeof(struct result *), by_speed);
        document_add(document, "the worst %d of %zu links; the median is %s and the best %s",
                     WORST_LISTED, count, result_figure_text(rows[count / 2]).text,
                     result_figure_text(rows[count - 1]).text);
        count = WORST_LISTED;
    }
    document_begin_table(document, "ll", "from,to");
    document_add_column(document, 'w',
                        group->metric == METRIC_LATENCY && !is_load ? "p50" : "bandwidth");
    if (is_load)
        document_add_column(document, 'w', "share");
    document_add_column(document, 'l', "transport");
    for (size_t i = 0; i < count; i++) {
        document_add_text(document, rank_names_describe(names, rows[i]->from).text);
        document_add_text(document, rank_names_describe(names, rows[i]->to).text);
        document_add_text(document, result_figure_text(rows[i]).text);
        if (is_load && isfinite(rows[i]->share))
            document_add(document, "%.3g%%", 100 * rows[i]->share);
        else if (is_load)
            document_add_text(document, "alone");
        document_add_text(document, result_route(rows[i]).text);
    }
}

void layout_mesh(struct document *document, const struct report_data *report)
{
    const struct rank_names names = rank_names_open(report);
    const struct link_groups groups = link_groups_open(report);
    const double total = report->load.bandwidth_bytes_per_s;
    document_begin(document, BLOCK_ALERTS);
    FOR_EACH (suspect, &report->suspects)
        add_suspect(document, &names, suspect);
    if (report->suspects.count == 0 && report->ok)
        document_begin_with(document, BLOCK_LINES, "no suspects");
    if (report->has.congestion)
        add_congestion(document, &names, &report->congestion);
    if (isfinite(total))
        document_begin_with(document, BLOCK_LINES, "%s: %s (%s) in all", report->load.pattern,
                            units_rate(total).text, units_bit_rate(total).text);
    layout_stalls(document, report);
    FOR_EACH (group, &groups) {
        if (matrix_suits(report))
            add_matrix(document, &names, group);
        else
            add_list(document, &names, group, report->has.load);
    }
    link_groups_close(&groups);
    rank_names_close(&names);
}

/* compare: its outcome, what differs, and a line for each row. */

static void add_outcome(struct document *document, const struct report_comparison *comparison)
{
    struct phrase line = {""};
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        const double count = record_number(
            record_find(report_verdicts_type(), &comparison->verdicts, verdict_name(verdict)));
        if (count > 0)
            phrase_add(&line, "%.0f %s, ", count, verdict_name(verdict));
    }
    phrase_add(&line, "at a threshold of %g%%", 100 * fmax(0, comparison->threshold));
    if (comparison->rounds > 0)
        phrase_add(&line, ", after round %" PRIu64 " %s", comparison->rounds,
                   comparison->interleaved ? "in alternating slices" : "of whole runs");
    if (comparison->has.runs)
        phrase_add(&line, ", over %s, with change points by %.20s",
                   phrase_count(comparison->runs.count, "report").text,
                   or_empty(comparison->method));
    document_begin_with(document, BLOCK_LINES, "%s", line.text);
    if (!text_is_empty(comparison->whole_because))
        document_add(document, "there were no slices, because %s", comparison->whole_because);
}

static void add_differences(struct document *document,
                            const struct report_difference_list *differences)
{
    if (differences->count == 0)
        return;
    document_begin_with(document, BLOCK_HEADING, "the two runs differ");
    document_begin_table(document, "llll", "in,base,new,where");
    FOR_EACH (difference, differences) {
        document_add_text(document, difference->what);
        document_add_text(document, text_is_empty(difference->base) ? "(none)" : difference->base);
        document_add_text(document, text_is_empty(difference->new) ? "(none)" : difference->new);
        if (difference->count == 2 && text_is(difference->where, "client"))
            document_add_text(document, "both ends");
        else if (difference->count > 1)
            document_add(document, "%s and %" PRIu64 " more", difference->where,
                         difference->count - 1);
        else
            document_add_text(document, difference->where);
    }
}

/* Adds five cells: the row's id, its two values, its change and its interval. */
static void add_change(struct document *document, const struct result *row)
{
    document_add_text(document, row->id);
    document_add_text(document, figure_text(row->base.value, result_metric(row)).text);
    document_add_text(document, figure_text(row->new.value, result_metric(row)).text);
    document_add_text(document, units_change(row->change).text);
    if (isfinite(row->change_low))
        document_add_text(document, interval_phrase(row->change_low, row->change_high).text);
    else
        document_add_text(document, "-");
}

/* A row's note has room only for its last change. */
static void add_change_points(struct document *document, const struct result_list *rows)
{
    size_t count = 0;
    FOR_EACH (row, rows) {
        FOR_EACH (point, &row->change_points) {
            if (count++ == 0) {
                document_begin_with(document, BLOCK_HEADING, "changes of level");
                document_begin_table(document, "lrl", "row,change,first seen in");
            }
            document_add_text(document, row->id);
            document_add_text(document, units_change(point->change).text);
            document_add_text(document,
                              run_phrase(point->index, point->label, point->started_at).text);
        }
    }
}

static void add_overall(struct document *document, const struct report_overall *test)
{
    const bool is_latency = text_is(test->metric, figure_metric_name(METRIC_LATENCY));
    document_add(document, "overall %s: %s %s (%s) over %s", test->test,
                 is_latency ? "latency" : "bandwidth", units_change(test->change).text,
                 interval_phrase(test->change_low, test->change_high).text,
                 phrase_count(test->rows, "row").text);
}

void layout_comparison(struct document *document, const struct report_data *report)
{
    const struct report_comparison *comparison = &report->comparison;
    if (report->results.count == 0)
        return;
    add_outcome(document, comparison);
    add_differences(document, &comparison->differences);
    document_begin_table(document, "lrrrrvl", "row,base,new,change,interval,verdict,note");
    FOR_EACH (row, &report->results) {
        add_change(document, row);
        document_add_text(document, row->verdict);
        document_add_text(document, result_remark(row).text);
    }
    add_change_points(document, &report->results);
    document_begin(document, BLOCK_LINES);
    FOR_EACH (test, &comparison->overall)
        add_overall(document, test);
    if (!text_is_empty(comparison->advice))
        document_begin_with(document, BLOCK_LINES, "%s", comparison->advice);
}

/* tune: what was set aside, the gain of each row, and the settings to export. */

static void add_set_aside(struct document *document, const struct report_set_aside *candidate)
{
    struct phrase settings = {""};
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, candidate->settings)
        phrase_add(&settings, " %s=%s", or_empty(setting->string), json_as_text(setting));
    document_add(document, "set aside%s: %s", settings.text, candidate->reason);
}

static void add_exports(struct document *document, const cJSON *settings)
{
    const cJSON *setting = NULL;
    document_begin(document, BLOCK_VERBATIM);
    cJSON_ArrayForEach (setting, settings) {
        char assignment[480];
        char quoted[4 * sizeof(assignment)] = "";
        snprintf(assignment, sizeof(assignment), "%s=%s", or_empty(setting->string),
                 json_as_text(setting));
        text_append_shell_word(quoted, sizeof(quoted), assignment);
        document_add(document, "export %s", quoted);
    }
}

void layout_tuning(struct document *document, const struct report_data *report)
{
    const struct report_tuning *tuning = &report->tuning;
    const struct phrase tried = phrase_count(tuning->candidates, "candidate");
    document_begin(document, BLOCK_LINES);
    FOR_EACH (candidate, &tuning->set_aside)
        add_set_aside(document, candidate);
    if (cJSON_GetArraySize(tuning->settings) == 0) {
        if (report->ok)
            document_begin_with(document, BLOCK_LINES,
                                "The defaults are best: %s gave no confirmed gain.", tried.text);
        return;
    }
    document_begin_table(document, "lrrrr", "row,before,tuned,change,interval");
    FOR_EACH (row, &report->results)
        add_change(document, row);
    document_begin_with(document, BLOCK_LINES,
                        "The best of %s changes the speed by %s (%s):", tried.text,
                        units_change(tuning->change).text,
                        interval_phrase(tuning->change_low, tuning->change_high).text);
    add_exports(document, tuning->settings);
    document_begin_with(document, BLOCK_LINES,
                        "Give these to both ends. Ends with different segment sizes can crash.");
}
