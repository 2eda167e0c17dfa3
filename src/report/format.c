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
        struct standings standings = standings_open(report);
        plot_soak(&standings, out);
        plot_mesh(&standings, out);
        standings_close(&standings);
    } else {
        plot_timelines(report, out);
    }
}

static size_t count_blocks_before_plots(const struct document *document)
{
    size_t count = 0;
    while (count < document->count && document->each[count].kind != BLOCK_HEADING &&
           document->each[count].kind != BLOCK_TABLE)
        count++;
    return document->before_plots > 0 ? document->before_plots : count;
}

static void print_html(const struct archive *archive, FILE *out)
{
    fputs(html_head, out);
    plot_sweeps(archive, out);
    for (size_t i = 0; i < archive->count; i++) {
        struct document document = whole_document(archive, i);
        const size_t before = count_blocks_before_plots(&document);
        for (size_t block = 0; block < before; block++)
            html_print_block(&document.each[block], out);
        print_plots(&archive->each[i], out);
        for (size_t block = before; block < document.count; block++)
            html_print_block(&document.each[block], out);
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
    else if (value.kind == RECORD_REALS)
        FOR_EACH (number, (const struct reals *)value.member)
            fprintf(out, "%s%.15g", number == ((const struct reals *)value.member)->each ? "" : " ",
                    *number);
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

/* The custom JSON of github-action-benchmark. One file holds latencies or bandwidths, not both. */

/* For a comparison, uses the new side. The unit is fixed, as the action compares bare numbers. */
static double gha_value(const struct result *row)
{
    const enum metric metric = result_metric(row);
    const double value = result_is_verdict(row) ? row->new.value : result_figure(row, metric);
    return metric == METRIC_BANDWIDTH ? value / 1e6 : value;
}

static const char *gha_unit(const struct result *row)
{
    if (row->has.unit)
        return row->unit;
    return metric_is_latency(result_metric(row)) ? "us" : "MB/s";
}

static int check_gha(const struct archive *archive, struct error *err)
{
    bool has_smaller = false;
    bool has_bigger = false;
    FOR_EACH (saved, archive) {
        const struct report_data *report = &saved->data;
        if (!run_was_judged(report))
            return fail(err, ERROR_USAGE,
                        "%s has a run that broke off, which the gha format cannot show",
                        saved->source);
        FOR_EACH (row, &report->results) {
            const bool is_smaller_better = metric_is_lower_better(result_metric(row));
            has_smaller |= is_smaller_better && isfinite(gha_value(row));
            has_bigger |= !is_smaller_better && isfinite(gha_value(row));
        }
    }
    if (has_smaller && has_bigger)
        return fail(err, ERROR_USAGE,
                    "gha cannot hold both latencies and bandwidths; give --test lat for the tool "
                    "customSmallerIsBetter, or --test bw for customBiggerIsBetter");
    if (!has_smaller && !has_bigger)
        return fail(err, ERROR_USAGE, "there is no measured row to print as gha");
    return 0;
}

static void add_gha_entry(cJSON *entries, const struct result *row, const char *label)
{
    const double value = gha_value(row);
    cJSON *entry = json_push_object(entries);
    char name[1024] = "";
    text_append(name, sizeof(name), "%s%s%s", label, label[0] == '\0' ? "" : ": ", row->id);
    /* A row that was judged by its tail must not continue the series of its p50. */
    if (result_metric(row) == METRIC_MEAN || result_metric(row) == METRIC_P99)
        text_append(name, sizeof(name), " %s", row->metric);
    json_set_text(entry, "name", name);
    json_set_text(entry, "unit", gha_unit(row));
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
