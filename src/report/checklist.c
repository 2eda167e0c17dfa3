#include "src/report/checklist.h"

#include <stdarg.h>
#include <stdio.h>

#include "src/report/words.h"

enum {
    MOST_REASONS = 5 /* in the error; the report has them all */
};

size_t checklist_add(struct report *report, const char *kind, const char *name)
{
    struct report_check *check = RECORD_ADD(&report->data, checks);
    RECORD_SET(check, kind, kind);
    RECORD_SET(check, name, name);
    RECORD_SET(check, verdict, "unmeasured");
    return report->data.checks.count - 1;
}

void checklist_pass(struct report *report, size_t item)
{
    struct report_check *check = &report->data.checks.each[item];
    if (check->reason == NULL)
        RECORD_SET(check, verdict, "pass");
}

__attribute__((format(printf, 3, 0))) static void
settle(struct report_check *check, const char *verdict, const char *format, va_list args)
{
    char reason[1200];
    if (text_is(check->verdict, "fail") ||
        (text_is(check->verdict, verdict) && check->reason != NULL))
        return;
    vsnprintf(reason, sizeof(reason), format, args);
    RECORD_SET(check, verdict, verdict);
    RECORD_SET(check, reason, reason);
}

void checklist_fail(struct report *report, size_t item, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    settle(&report->data.checks.each[item], "fail", format, args);
    va_end(args);
}

void checklist_doubt(struct report *report, size_t item, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    settle(&report->data.checks.each[item], "unmeasured", format, args);
    va_end(args);
}

/* Several items may have one reason, as when they share a cause. */
static void fail_for(const struct report *report, const char *verdict, enum error_kind kind,
                     struct error *outcome)
{
    struct texts reasons = {0};
    size_t others = 0;
    FOR_EACH (check, &report->data.checks) {
        if (!text_is(check->verdict, verdict))
            continue;
        const struct phrase silent = phrase_of("%s was not measured", row_name(check->name).text);
        const char *reason = check->reason != NULL ? check->reason : silent.text;
        if (reasons.count < MOST_REASONS)
            texts_add_unique(&reasons, reason);
        else
            others += !texts_have(&reasons, reason);
    }
    char joined[sizeof(outcome->message)];
    if (reasons.count > 0)
        error_set(outcome, kind, "%s", texts_join(&reasons, "; ", joined, sizeof(joined)));
    if (others > 0)
        error_append(outcome, "; and %zu more", others);
    texts_close(&reasons);
}

void checklist_conclude(const struct report *report, struct error *outcome)
{
    if (outcome->kind == ERROR_NONE)
        fail_for(report, "fail", ERROR_CHECK, outcome);
    if (outcome->kind == ERROR_NONE)
        fail_for(report, "unmeasured", ERROR_UNSETTLED, outcome);
}
