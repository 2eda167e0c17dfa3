/* The status of a run follows from its checklist. */
#include "src/report/checklist.h"

#include <string.h>

#include "tests/unit/check.h"

static bool concludes(const struct report *report, enum error_kind kind, const char *message)
{
    struct error outcome = {0};
    checklist_conclude(report, &outcome);
    return outcome.kind == kind && strcmp(outcome.message, message) == 0;
}

int main(void)
{
    struct report report;
    report_open(&report, "mesh");
    const size_t first = checklist_add(&report, "host", "n1");
    const size_t second = checklist_add(&report, "host", "n2");
    checklist_pass(&report, first);
    CHECK(concludes(&report, ERROR_UNSETTLED, "n2 was not measured"));
    checklist_pass(&report, second);
    CHECK(concludes(&report, ERROR_NONE, ""));

    checklist_doubt(&report, first, "n1 was throttled");
    checklist_pass(&report, first);
    CHECK(concludes(&report, ERROR_UNSETTLED, "n1 was throttled"));

    checklist_fail(&report, second, "n2 is slow");
    checklist_pass(&report, second);
    checklist_doubt(&report, second, "n2 was throttled");
    CHECK(concludes(&report, ERROR_CHECK, "n2 is slow"));

    checklist_fail(&report, first, "n1 is dead");
    for (int i = 3; i <= 7; i++)
        checklist_fail(&report, checklist_add(&report, "host", "other"), "n%d", i);
    CHECK(concludes(&report, ERROR_CHECK, "n1 is dead; n2 is slow; n3; n4; n5; and 2 more"));

    struct error lost = {0};
    error_set(&lost, ERROR_PEER, "lost");
    checklist_conclude(&report, &lost);
    CHECK(lost.kind == ERROR_PEER && strcmp(lost.message, "lost") == 0);
    report_close(&report);
    return 0;
}
