/* The layout of what was judged: stalls, a comparison and a tuning. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/report/layout.h"
#include "src/report/words.h"

enum {
    MAX_STALLS_LISTED = 20,
    MAX_ROWS_LISTED = 100, /* of more rows, the unchanged ones are only counted */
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

static void add_differences(struct document *document, const struct report_comparison *comparison)
{
    const struct report_difference_list *differences = &comparison->differences;
    if (differences->count == 0)
        return;
    document_begin_with(document, BLOCK_HEADING,
                        comparison->has.runs ? "what else changed" : "the two runs differ");
    document_begin_table(document, "llll", "in,base,new,where");
    if (comparison->has.runs)
        document_add_column(document, 'n', "when");
    FOR_EACH (difference, differences) {
        document_add_text(document, difference->what);
        document_add_text(document, text_is_empty(difference->base) ? "(none)" : difference->base);
        document_add_text(document, text_is_empty(difference->new) ? "(none)" : difference->new);
        if (difference->count == 2 && text_is(difference->where, "client"))
            document_add_text(document, "both ends");
        else if (difference->count > 1)
            document_add(document, "%s and %" PRIu64 " more", row_name(difference->where).text,
                         difference->count - 1);
        else
            document_add_text(document, row_name(difference->where).text);
        const struct report_run *run = &difference->run;
        if (comparison->has.runs && difference->has.run)
            document_add(document, "at %s",
                         run_phrase(run->index, run->label, run->started_at).text);
        else if (comparison->has.runs)
            document_add_text(document, "");
    }
}

/* Adds five cells: the row's name, its two values, its change and its interval. */
static void add_change(struct document *document, const struct result *row)
{
    document_add_text(document, row_title(row).text);
    document_add_text(document, result_value_text(row, row->base.value).text);
    document_add_text(document, result_value_text(row, row->new.value).text);
    document_add_text(document, row_change_phrase(row, row->change).text);
    document_add_text(document,
                      change_range_phrase(row->change, row->change_low, row->change_high).text);
}

/* The links of a host that changed are left out, since one line says it of them all. */
static bool is_listed(const struct report_comparison *comparison, const struct result *row)
{
    FOR_EACH (host, &comparison->host_changes)
        if (text_is(row->explanation, host->summary))
            return false;
    return true;
}

static void add_rows(struct document *document, const struct report_data *report)
{
    size_t count = 0;
    FOR_EACH (row, &report->results) {
        if (!is_listed(&report->comparison, row) ||
            (report->results.count > MAX_ROWS_LISTED && text_is(row->verdict, "unchanged")))
            continue;
        if (count++ == 0)
            document_begin_table(document, "lrrrrvn", "row,base,new,change,interval,verdict,note");
        add_change(document, row);
        document_add_text(document, row->verdict);
        document_add_text(document, row_remark(row, report->comparison.threshold).text);
    }
}

/* A row's note has room only for its last change. */
static void add_change_points(struct document *document, const struct report_data *report)
{
    size_t count = 0;
    FOR_EACH (row, &report->results) {
        if (!is_listed(&report->comparison, row))
            continue;
        FOR_EACH (point, &row->change_points) {
            if (count++ == 0) {
                document_begin_with(document, BLOCK_HEADING, "changes of level");
                document_begin_table(document, "lrn", "row,change,first seen in");
            }
            document_add_text(document, row_title(row).text);
            document_add_text(document, row_change_phrase(row, point->change).text);
            document_add_text(document,
                              run_phrase(point->index, point->label, point->started_at).text);
        }
    }
}

static void add_overall(struct document *document, const struct report_overall *test)
{
    document_add(
        document, "overall %s: %s (%s) over %s", test->test,
        change_phrase(test->change, metric_is_lower_better(metric_named(test->metric))).text,
        change_range_phrase(test->change, test->change_low, test->change_high).text,
        phrase_count(test->rows, "row").text);
}

/* A command that can be run as it is stays on one line, so that it can be copied. */
static void add_advice(struct document *document, const char *advice)
{
    const bool has_command = strstr(advice, " '") != NULL && strstr(advice, "COMMAND") == NULL;
    if (advice[0] != '\0')
        document_begin_with(document, has_command ? BLOCK_WHOLE_LINES : BLOCK_LINES, "%s", advice);
}

void layout_comparison(struct document *document, const struct report_data *report)
{
    const struct report_comparison *comparison = &report->comparison;
    if (report->results.count == 0)
        return;
    add_outcome(document, comparison);
    FOR_EACH (host, &comparison->host_changes)
        document_begin_with(document, verdict_is_bad(host->verdict) ? BLOCK_ALERTS : BLOCK_LINES,
                            "%s", host->summary);
    add_rows(document, report);
    add_change_points(document, report);
    add_differences(document, comparison);
    document_begin(document, BLOCK_LINES);
    FOR_EACH (test, &comparison->overall)
        add_overall(document, test);
    add_advice(document, or_empty(comparison->advice));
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
