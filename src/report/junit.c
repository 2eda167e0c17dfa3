/* JUnit XML: a suite for each report, and a case for each row and for each of its limits. */
#include <math.h>

#include "src/base/text.h"
#include "src/report/figure.h"
#include "src/report/format.h"

enum {
    MAX_KINDS_OF_LIMIT = 8
};

enum outcome {
    PASSED,
    FAILED,
    SKIPPED,
    OUTCOMES,
};

static enum outcome outcome_of(const cJSON *row, bool strict)
{
    if (figure_is_bad(json_text(row, "verdict")))
        return FAILED;
    if (json_is(row, "verdict", "inconclusive"))
        return strict ? FAILED : SKIPPED;
    return json_is(row, "verdict", "new") ? SKIPPED : PASSED;
}

static struct phrase describe(const cJSON *row)
{
    const enum metric metric = figure_metric(row);
    struct phrase phrase = {""};
    char *text = phrase.text;
    if (!figure_is_verdict(row)) {
        text_append(text, sizeof(phrase), "%s over %s",
                    figure_text(figure_value(row, metric), metric).text, figure_route(row).text);
    } else {
        text_append(text, sizeof(phrase), "%s", json_text(row, "verdict"));
        if (isfinite(json_number(row, "change")))
            text_append(text, sizeof(phrase), ": %s to %s, %s",
                        figure_text(json_number(json_get(row, "base"), "value"), metric).text,
                        figure_text(json_number(json_get(row, "new"), "value"), metric).text,
                        units_change(json_number(row, "change")).text);
        if (isfinite(json_number(row, "change_low")))
            text_append(text, sizeof(phrase), " (%s to %s)",
                        units_change(json_number(row, "change_low")).text,
                        units_change(json_number(row, "change_high")).text);
        const struct phrase remark = figure_remark(row);
        if (remark.text[0] != '\0')
            text_append(text, sizeof(phrase), "; %s", remark.text);
    }
    text_clean(text);
    return phrase;
}

static void print_case(const char *suite, const char *name, double seconds, enum outcome outcome,
                       const char *message, FILE *out)
{
    fputs("    <testcase classname=\"", out);
    format_markup(suite, out);
    fputs("\" name=\"", out);
    format_markup(name, out);
    fprintf(out, "\" time=\"%.3f\">", seconds >= 0 && seconds < 1e9 ? seconds : 0);
    if (outcome != PASSED) {
        fputs(outcome == FAILED ? "<failure message=\"" : "<skipped message=\"", out);
        format_markup(message, out);
        fputs("\"/>", out);
    }
    fputs("<system-out>", out);
    format_markup(message, out);
    fputs("</system-out></testcase>\n", out);
}

static enum outcome outcome_of_limit(const cJSON *limit)
{
    return json_flag(limit, "met") ? PASSED : FAILED;
}

/* A CI system tracks a case by its name, so the name has the bound only if it must differ. */
static void print_limits(const char *suite, const cJSON *row, FILE *out)
{
    const cJSON *limits = json_get(row, "limits");
    const cJSON *limit = NULL;
    cJSON *seen = cJSON_CreateArray();
    cJSON_ArrayForEach (limit, limits) {
        char name[1200] = "";
        text_append(name, sizeof(name), "%.1000s --%.20s", json_text(row, "id"),
                    json_text(limit, "option"));
        if (json_has_text(seen, json_text(limit, "option")))
            text_append(name, sizeof(name), " %.40s", json_text(limit, "bound"));
        else if (cJSON_GetArraySize(seen) < MAX_KINDS_OF_LIMIT)
            json_push_unique(seen, json_text(limit, "option"));
        text_clean(name);
        print_case(suite, name, 0, outcome_of_limit(limit), json_text(limit, "message"), out);
    }
    cJSON_Delete(seen);
}

static void print_suite(const cJSON *report, const char *label, FILE *out)
{
    const bool strict = json_flag(json_get(report, "comparison"), "strict");
    const bool ok = json_flag(report, "ok");
    const cJSON *rows = json_get(report, "results");
    const cJSON *row = NULL;
    size_t counts[OUTCOMES] = {0};
    cJSON_ArrayForEach (row, rows) {
        const cJSON *limit = NULL;
        counts[outcome_of(row, strict)]++;
        cJSON_ArrayForEach (limit, json_get(row, "limits"))
            counts[outcome_of_limit(limit)]++;
    }
    /* The run gets its own test case if there are no rows, or if it failed and no row did. */
    const bool has_run_case = rows->child == NULL || (!ok && counts[FAILED] == 0);
    counts[ok ? PASSED : FAILED] += has_run_case;

    char name[512] = "";
    text_append(name, sizeof(name), "ucxtool %.100s%s%s", json_text(report, "command"),
                label[0] == '\0' ? "" : ": ", label);
    text_clean(name);
    fputs("  <testsuite name=\"", out);
    format_markup(name, out);
    fprintf(out, "\" tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\">\n",
            counts[PASSED] + counts[FAILED] + counts[SKIPPED], counts[FAILED], counts[SKIPPED]);
    cJSON_ArrayForEach (row, rows) {
        print_case(name, json_text(row, "id"), json_number(row, "seconds"), outcome_of(row, strict),
                   describe(row).text, out);
        print_limits(name, row, out);
    }
    if (has_run_case)
        print_case(name, "run", 0, ok ? PASSED : FAILED,
                   json_text(json_get(report, "error"), "message"), out);
    fputs("    <system-err>", out);
    const cJSON *warning = NULL;
    cJSON_ArrayForEach (warning, json_get(report, "warnings")) {
        format_markup(json_as_text(warning), out);
        fputc('\n', out);
    }
    if (!has_run_case)
        format_markup(json_text(json_get(report, "error"), "message"), out);
    fputs("</system-err>\n  </testsuite>\n", out);
}

static void print(const struct archive *archive, FILE *out)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ucxtool\">\n", out);
    for (size_t i = 0; i < archive->count; i++)
        print_suite(archive->reports[i].report, format_label(archive, i).text, out);
    fputs("</testsuites>\n", out);
}

const struct format format_junit = {.name = "junit", .print = print};
