#include "src/report/format.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/report/layout.h"
#include "src/report/plot.h"

/* JSON: the reports as they were read, with the keys that this release does not know. */

static void print_and_delete(cJSON *json, char *(*print)(const cJSON *), FILE *out)
{
    char *text = print(json);
    fprintf(out, "%s\n", text);
    free(text);
    cJSON_Delete(json);
}

/* Several reports get a line each. The first was indented before it was known that others follow.
 */
static void print_json(const struct archive *archive, FILE *out)
{
    FOR_EACH (saved, archive) {
        if (saved == archive->each && archive->count > 1)
            print_and_delete(cJSON_Parse(saved->json), cJSON_PrintUnformatted, out);
        else
            fprintf(out, "%s\n", saved->json);
    }
}

/* Text, Markdown and HTML: one layout. */

static struct document whole_document(const struct archive *archive, size_t index)
{
    return layout_report(&archive->each[index].data, archive_label(archive, index).text);
}

static void print_text(const struct archive *archive, FILE *out)
{
    for (size_t i = 0; i < archive->count; i++) {
        const struct saved_report *saved = &archive->each[i];
        struct document document =
            saved->source == NULL ? layout_report(&saved->data, NULL) : whole_document(archive, i);
        if (i > 0)
            fputc('\n', out);
        document_print_text(&document, out);
        document_close(&document);
    }
}

static void print_markdown(const struct archive *archive, FILE *out)
{
    for (size_t i = 0; i < archive->count; i++) {
        struct document document = whole_document(archive, i);
        document_print_markdown(&document, out);
        document_close(&document);
    }
}

static void print_plots(const struct saved_report *saved, FILE *out)
{
    const struct report_data *report = &saved->data;
    if (report->comparison.has.runs)
        plot_history(report, out);
    else if (archive_is_comparison(saved))
        plot_verdicts(report, out);
    if (text_is(report->command, "mesh")) {
        plot_soak(report, out);
        plot_mesh(report, out);
    } else {
        plot_timelines(report, out);
    }
}

/* A report's plots come before its first table. */
static void print_html(const struct archive *archive, FILE *out)
{
    fputs(html_head, out);
    plot_sweeps(archive, out);
    for (size_t i = 0; i < archive->count; i++) {
        struct document document = whole_document(archive, i);
        const struct block *block = document.each;
        const struct block *end = block + document.count;
        while (block < end && block->kind != BLOCK_HEADING && block->kind != BLOCK_TABLE)
            html_print_block(block++, out);
        print_plots(&archive->each[i], out);
        while (block < end)
            html_print_block(block++, out);
        document_close(&document);
    }
    fputs("</body>\n</html>\n", out);
}

/* CSV: a header, and a line for each row. The table of fields gives the columns. */

enum {
    MAX_CSV_COLUMNS = 128,
    REPORT_COLUMNS = 3, /* they take the places that no field has */
};

struct csv_column {
    char title[64]; /* "" for a column of the report */
    size_t field;
    char path[64]; /* within that field */
};

/* Reads a field's list of columns, which record.h describes. Returns their number. */
static size_t add_columns(struct csv_column *columns, size_t field, const char *list)
{
    size_t count = 0;
    for (char item[160]; text_next_item(&list, item, sizeof(item));) {
        char *rest = NULL;
        const size_t place = strtoul(item, &rest, 10);
        assert(place >= 1 && place <= MAX_CSV_COLUMNS);
        struct csv_column *column = &columns[place - 1];
        assert(column->title[0] == '\0');
        column->field = field;
        if (sscanf(rest, "%63s %63s", column->title, column->path) != 2)
            snprintf(column->title, sizeof(column->title), "%s", result_type()->each[field].key);
        count++;
    }
    return count;
}

/* Returns the number of columns. */
static size_t find_columns(struct csv_column *columns, bool of_verdicts)
{
    const struct record_type *type = result_type();
    size_t count = REPORT_COLUMNS;
    for (size_t i = 0; i < type->count; i++)
        count +=
            add_columns(columns, i, of_verdicts ? type->each[i].verdict_csv : type->each[i].csv);
    return count;
}

/* A spreadsheet runs text that starts like a formula, and may split cells at a semicolon. */
static void print_csv_text(const char *text, FILE *out)
{
    const char first = text[strspn(text, " ")];
    const char *guard = first != '\0' && strchr("=+-@", first) != NULL ? "'" : "";
    if (strpbrk(text, ",;\"\r\n") == NULL) {
        fprintf(out, "%s%s", guard, text);
        return;
    }
    fprintf(out, "\"%s", guard);
    for (; *text != '\0'; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void print_csv_value(struct record_value value, FILE *out)
{
    char joined[1024];
    if (value.member == NULL)
        return;
    if (value.kind == RECORD_TEXT)
        print_csv_text(*(char *const *)value.member, out);
    else if (value.kind == RECORD_TEXTS)
        print_csv_text(texts_join(value.member, "+", joined, sizeof(joined)), out);
    else if (value.kind == RECORD_FLAG)
        fputs(*(const bool *)value.member ? "true" : "false", out);
    else if (!isnan(record_number(value)))
        fprintf(out, "%.15g", record_number(value));
}

/* Without a row, it prints the titles. `of_report` has the cells of the report's columns. */
static void print_csv_line(const struct csv_column *columns, size_t count, const struct result *row,
                           const char *const of_report[static REPORT_COLUMNS], FILE *out)
{
    for (size_t i = 0, used = 0; i < count; i++) {
        const struct csv_column *column = &columns[i];
        if (column->title[0] == '\0') {
            assert(used < REPORT_COLUMNS);
            print_csv_text(of_report[used++], out);
        } else if (row == NULL) {
            fputs(column->title, out);
        } else {
            const struct record_value field = record_value_at(result_type(), row, column->field);
            print_csv_value(record_find_within(field, column->path), out);
        }
        fputc(i + 1 < count ? ',' : '\n', out);
    }
}

static int check_csv(const struct archive *archive, struct error *err)
{
    FOR_EACH (saved, archive)
        if (archive_is_comparison(saved) != archive_is_comparison(archive->each))
            return fail(err, ERROR_USAGE,
                        "comparisons and measurements have different columns in csv; convert them "
                        "separately");
    return 0;
}

static void print_csv(const struct archive *archive, FILE *out)
{
    static const char *const titles[REPORT_COLUMNS] = {"started_at", "report", "label"};
    struct csv_column columns[MAX_CSV_COLUMNS] = {0};
    const size_t count = find_columns(columns, archive_is_comparison(archive->each));
    print_csv_line(columns, count, NULL, titles, out);
    for (size_t i = 0; i < archive->count; i++) {
        const struct report_data *report = &archive->each[i].data;
        const struct phrase origin = archive_label(archive, i);
        const char *const cells[] = {report->started_at, origin.text, or_empty(report->label)};
        FOR_EACH (row, &report->results)
            print_csv_line(columns, count, row, cells, out);
    }
}

/* JUnit XML: a suite for each report, and a case for each row and for each of its limits. */

enum {
    MAX_KINDS_OF_LIMIT = 8
};

enum outcome {
    PASSED,
    FAILED,
    SKIPPED,
    OUTCOMES,
};

static enum outcome outcome_of(const struct result *row, bool strict)
{
    if (verdict_is_bad(row->verdict))
        return FAILED;
    if (text_is(row->verdict, "inconclusive"))
        return strict ? FAILED : SKIPPED;
    return text_is(row->verdict, "new") ? SKIPPED : PASSED;
}

static struct phrase describe_case(const struct result *row)
{
    const enum metric metric = result_metric(row);
    if (!result_is_verdict(row))
        return phrase_of("%s over %s", result_figure_text(row).text, result_route(row).text);
    struct phrase phrase = phrase_of("%s", row->verdict);
    if (isfinite(row->change))
        phrase_add(&phrase, ": %s to %s, %s", figure_text(row->base.value, metric).text,
                   figure_text(row->new.value, metric).text, units_change(row->change).text);
    if (isfinite(row->change_low))
        phrase_add(&phrase, " (%s)", interval_phrase(row->change_low, row->change_high).text);
    phrase_add(&phrase, "%s", phrase_after("; ", result_remark(row).text).text);
    return phrase;
}

static void print_case(const char *suite, const char *name, double seconds, enum outcome outcome,
                       const char *message, FILE *out)
{
    markup(out, "    <testcase classname=\"%s\" name=\"%s\" time=\"%.3f\">", suite, name,
           seconds >= 0 && seconds < 1e9 ? seconds : 0);
    if (outcome != PASSED)
        markup(out, "<%s message=\"%s\"/>", outcome == FAILED ? "failure" : "skipped", message);
    markup(out, "<system-out>%s</system-out></testcase>\n", message);
}

/* A CI system tracks a case by its name, so the name has the bound only if it must differ. */
static void print_limits(const char *suite, const struct result *row, FILE *out)
{
    struct texts seen = {0};
    FOR_EACH (limit, &row->limits) {
        char name[1200] = "";
        text_append(name, sizeof(name), "%.1000s --%.20s", row->id, limit->option);
        if (texts_have(&seen, limit->option))
            text_append(name, sizeof(name), " %.40s", limit->bound);
        else if (seen.count < MAX_KINDS_OF_LIMIT)
            texts_add(&seen, limit->option);
        text_clean(name);
        print_case(suite, name, 0, limit->met ? PASSED : FAILED, limit->message, out);
    }
    texts_close(&seen);
}

static void print_suite(const struct report_data *report, const char *label, FILE *out)
{
    const bool strict = report->comparison.strict;
    const enum outcome of_run = report->ok ? PASSED : FAILED;
    const struct phrase name =
        phrase_of("ucxtool %.100s%s", report->command, phrase_after(": ", label).text);
    size_t counts[OUTCOMES] = {0};
    FOR_EACH (row, &report->results) {
        counts[outcome_of(row, strict)]++;
        FOR_EACH (limit, &row->limits)
            counts[limit->met ? PASSED : FAILED]++;
    }
    /* The run gets its own test case if there are no rows, or if it failed and no row did. */
    const bool has_run_case = report->results.count == 0 || (!report->ok && counts[FAILED] == 0);
    counts[of_run] += has_run_case;

    markup(
        out,
        "  <testsuite name=\"%s\" tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\">\n",
        name.text, counts[PASSED] + counts[FAILED] + counts[SKIPPED], counts[FAILED],
        counts[SKIPPED]);
    FOR_EACH (row, &report->results) {
        print_case(name.text, row->id, row->seconds, outcome_of(row, strict),
                   describe_case(row).text, out);
        print_limits(name.text, row, out);
    }
    if (has_run_case)
        print_case(name.text, "run", 0, of_run, report->error.message, out);
    fputs("    <system-err>", out);
    FOR_EACH (warning, &report->warnings)
        markup(out, "%s\n", *warning);
    markup(out, "%s</system-err>\n  </testsuite>\n", has_run_case ? "" : report->error.message);
}

static void print_junit(const struct archive *archive, FILE *out)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ucxtool\">\n", out);
    for (size_t i = 0; i < archive->count; i++)
        print_suite(&archive->each[i].data, archive_label(archive, i).text, out);
    fputs("</testsuites>\n", out);
}

/* The custom JSON of github-action-benchmark. One file holds latencies or bandwidths, not both. */

/* For a comparison, uses the new side. The unit is fixed, as the action compares bare numbers. */
static double gha_value(const struct result *row)
{
    const enum metric metric = result_metric(row);
    const double value = result_is_verdict(row) ? row->new.value : result_figure(row, metric);
    return metric == METRIC_LATENCY ? value : value / 1e6;
}

static int check_gha(const struct archive *archive, struct error *err)
{
    bool has[METRIC_COUNT] = {false};
    FOR_EACH (saved, archive) {
        const struct report_data *report = &saved->data;
        if (!report->ok && !text_is(report->error.kind, error_kind_name(ERROR_CHECK)))
            return fail(err, ERROR_USAGE,
                        "%s has a run that broke off, which the gha format cannot show",
                        saved->source);
        FOR_EACH (row, &report->results)
            has[result_metric(row)] |= isfinite(gha_value(row));
    }
    if (has[METRIC_LATENCY] && has[METRIC_BANDWIDTH])
        return fail(err, ERROR_USAGE,
                    "gha cannot hold both latencies and bandwidths; give --test lat for the tool "
                    "customSmallerIsBetter, or --test bw for customBiggerIsBetter");
    if (!has[METRIC_LATENCY] && !has[METRIC_BANDWIDTH])
        return fail(err, ERROR_USAGE, "there is no measured row to print as gha");
    return 0;
}

static void add_gha_entry(cJSON *entries, const struct result *row, const char *label)
{
    const double value = gha_value(row);
    cJSON *entry = json_push_object(entries);
    char name[1024] = "";
    text_append(name, sizeof(name), "%s%s%s", label, label[0] == '\0' ? "" : ": ", row->id);
    json_set_text(entry, "name", name);
    json_set_text(entry, "unit", result_metric(row) == METRIC_LATENCY ? "us" : "MB/s");
    json_set_real(entry, "value", value);
    if (isfinite(row->spread))
        json_set_text(entry, "range", phrase_of("\u00b1 %.4g", value * row->spread / 2).text);
    json_set_text(entry, "extra", result_is_verdict(row) ? row->verdict : result_route(row).text);
}

static void print_gha(const struct archive *archive, FILE *out)
{
    cJSON *entries = cJSON_CreateArray();
    for (size_t i = 0; i < archive->count; i++)
        FOR_EACH (row, &archive->each[i].data.results)
            if (isfinite(gha_value(row)))
                add_gha_entry(entries, row, archive_label(archive, i).text);
    print_and_delete(entries, cJSON_Print, out);
}

const struct format format_text = {.name = "text", .print = print_text};
const struct format format_json = {.name = "json", .print = print_json};
const struct format format_csv = {.name = "csv", .print = print_csv, .check = check_csv};
const struct format format_markdown = {.name = "markdown", .print = print_markdown};
const struct format format_html = {.name = "html", .print = print_html};
const struct format format_junit = {.name = "junit", .print = print_junit};
const struct format format_gha = {.name = "gha", .print = print_gha, .check = check_gha};

int format_parse(const char *name, const struct format **format, struct error *err)
{
    static const struct format *const formats[] = {
        &format_text, &format_json,  &format_csv,        &format_markdown,
        &format_html, &format_junit, &format_prometheus, &format_gha,
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(formats[i]->name, name) == 0) {
            *format = formats[i];
            return 0;
        }
    }
    return fail(err, ERROR_USAGE, "'%s' is not " FORMAT_NAMES, name);
}

void format_print_own(const struct format *format, const cJSON *report, FILE *out)
{
    struct saved_report saved = {0};
    if (format == &format_json)
        saved.json = cJSON_Print(report);
    else
        report_data_from_json(&saved.data, report);
    format->print(&(const struct archive){.each = &saved, .count = 1}, out);
    saved_report_close(&saved);
}

int format_save_own(const struct format *format, const cJSON *report, const char *path,
                    struct error *err)
{
    char *text = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&text, &length);
    if (memory != NULL)
        format_print_own(format, report, memory);
    if (memory == NULL || fclose(memory) != 0) {
        free(text);
        return fail(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    }
    /* file_replace() adds the last newline. */
    text[length - 1] = '\0';
    const int result = file_replace(path, text, err);
    free(text);
    return result;
}
