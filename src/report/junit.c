/*
 * JUnit XML. A report is a suite, with a case for each host of a mesh, each row and each limit, and
 * for whatever else on its checklist did not pass. A run that failed always has a case that failed.
 */
#include <math.h>

#include "src/base/name_index.h"
#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/format.h"
#include "src/report/standings.h"
#include "src/report/words.h"

enum {
    MAX_KINDS_OF_LIMIT = 8
};

enum outcome {
    PASSED,
    FAILED,
    SKIPPED,
    OUTCOMES,
};

struct test_case {
    const char *name; /* it belongs to the suite's index */
    char *message;
    double seconds;
    enum outcome outcome;
};

struct suite {
    struct test_case *each;
    size_t count;
    struct name_index names;    /* numbered as the cases are */
    struct name_index failures; /* the messages of the cases that failed */
};

/* A CI system tracks a case by its name, so a name has one case. Its first failure counts. */
static void add_case(struct suite *suite, const char *name, double seconds, enum outcome outcome,
                     const char *message)
{
    const struct indexed_name known = name_index_get(&suite->names, name);
    if (known.number == suite->count)
        *LIST_ADD(suite) = (struct test_case){known.name, xstrdup(message), seconds, outcome};
    if (outcome != FAILED)
        return;
    struct test_case *test = &suite->each[known.number];
    if (test->outcome != FAILED) {
        char *figures = test->message;
        test->message = xasprintf("%s; %s", figures, message);
        free(figures);
        test->outcome = FAILED;
    }
    name_index_get(&suite->failures, message);
}

static void close_suite(struct suite *suite)
{
    FOR_EACH (test, suite)
        free(test->message);
    free(suite->each);
    name_index_close(&suite->names);
    name_index_close(&suite->failures);
}

static void add_hosts(struct suite *suite, const struct report_data *report)
{
    struct standings standings = standings_open(report);
    FOR_EACH (host, &standings.hosts) {
        const enum outcome if_not = report->ok ? SKIPPED : FAILED;
        add_case(suite, phrase_of("host %s", host->name).text, 0,
                 text_is(host->verdict, "pass") ? PASSED : if_not, standings_describe(host).text);
    }
    standings_close(&standings);
}

static enum outcome outcome_of(const struct result *row, bool strict)
{
    if (verdict_is_bad(row->verdict))
        return FAILED;
    if (text_is(row->verdict, "inconclusive"))
        return strict ? FAILED : SKIPPED;
    return text_is(row->verdict, "new") || text_is(row->verdict, "ignored") ? SKIPPED : PASSED;
}

static struct phrase describe_case(const struct result *row,
                                   const struct report_comparison *comparison)
{
    if (!result_is_verdict(row))
        return phrase_of("%s over %s", result_figure_text(row).text, result_route(row).text);
    struct phrase phrase = phrase_of("%s", row->verdict);
    if (isfinite(row->change))
        phrase_add(&phrase, ": %s to %s, %s", result_value_text(row, row->base.value).text,
                   result_value_text(row, row->new.value).text,
                   row_change_phrase(row, row->change).text);
    if (isfinite(row->change_low))
        phrase_add(&phrase, " (%s)",
                   change_range_phrase(row->change, row->change_low, row->change_high).text);
    phrase_add(&phrase, "%s", phrase_after("; ", row_remark(row, comparison->threshold).text).text);
    return phrase;
}

/* The name of a limit's case has the bound only if it must differ. */
static void add_limits(struct suite *suite, const struct result *row)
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
        add_case(suite, name, 0, limit->met ? PASSED : FAILED, limit->message);
    }
    texts_close(&seen);
}

/* A check of a host or a row goes to the case that those have. A missed limit has a case too. */
static void add_check(struct suite *suite, const struct report_check *check)
{
    const size_t known = suite->failures.count;
    const char *reason = text_is_empty(check->reason) ? "it was not measured" : check->reason;
    if (text_is(check->kind, "limit") && check->has.reason &&
        name_index_get(&suite->failures, reason).number < known)
        return;
    const struct phrase name = phrase_of("%s %s", check->kind, check->name);
    add_case(suite, text_is(check->kind, "row") ? check->name : name.text, 0, FAILED, reason);
}

static void print_case(const char *suite, const struct test_case *test, FILE *out)
{
    markup(out, "    <testcase classname=\"%s\" name=\"%s\" time=\"%.3f\">", suite, test->name,
           test->seconds >= 0 && test->seconds < 1e9 ? test->seconds : 0);
    if (test->outcome != PASSED)
        markup(out, "<%s message=\"%s\"/>", test->outcome == FAILED ? "failure" : "skipped",
               test->message);
    markup(out, "<system-out>%s</system-out></testcase>\n", test->message);
}

static void print_suite(const struct report_data *report, const char *label, FILE *out)
{
    const struct phrase name =
        phrase_of("ucxtool %.100s%s", report->command, phrase_after(": ", label).text);
    struct suite suite = {0};
    /* What broke the run off explains the other cases, so it comes first. */
    if (!run_was_judged(report))
        add_case(&suite, "run", 0, FAILED, report->error.message);
    add_hosts(&suite, report);
    FOR_EACH (row, &report->results) {
        add_case(&suite, row->id, row->seconds, outcome_of(row, report->comparison.strict),
                 describe_case(row, &report->comparison).text);
        add_limits(&suite, row);
    }
    FOR_EACH (check, &report->checks)
        if (!text_is(check->verdict, "pass"))
            add_check(&suite, check);
    if (suite.count == 0 || (!report->ok && suite.failures.count == 0))
        add_case(&suite, "run", 0, report->ok ? PASSED : FAILED, report->error.message);

    size_t counts[OUTCOMES] = {0};
    FOR_EACH (test, &suite)
        counts[test->outcome]++;
    markup(
        out,
        "  <testsuite name=\"%s\" tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\">\n",
        name.text, suite.count, counts[FAILED], counts[SKIPPED]);
    FOR_EACH (test, &suite)
        print_case(name.text, test, out);
    fputs("    <system-err>", out);
    FOR_EACH (warning, &report->warnings)
        markup(out, "%s\n", *warning);
    markup(out, "%s</system-err>\n  </testsuite>\n", report->error.message);
    close_suite(&suite);
}

static void print_junit(const struct archive *archive, FILE *out)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ucxtool\">\n", out);
    for (size_t i = 0; i < archive->count; i++)
        print_suite(&archive->each[i].data, archive_label(archive, i).text, out);
    fputs("</testsuites>\n", out);
}

const struct format format_junit = {.name = "junit", .print = print_junit};
