#include "src/compare/compare.h"

#include "src/compare/advice.h"
#include "src/compare/conclusion.h"
#include "src/compare/measurements.h"
#include "src/compare/rounds.h"
#include "src/compare/verdict_rows.h"

/* The rows of a failed run are still compared, to help the user find the cause. */
static int compare_files(const struct comparison *comparison,
                         struct archive sides[static COMPARE_SIDES], struct report *report,
                         struct error *err)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        if (archive_read(&sides[side], comparison->sources[side], err) != 0)
            return -1;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        measurements_warn_of_copies(report, &sides[side]);
    if (measurements_check(&sides[BASE], 0, err) == 0 &&
        measurements_check(&sides[NEW], 0, err) == 0)
        measurements_check_rows(&sides[BASE], err);
    if (err->kind != ERROR_USAGE)
        verdict_rows_set(report, sides, PAIRING_NONE, comparison->threshold, 1);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int compare_run(const struct comparison *comparison, struct report *report, struct error *err)
{
    static const char *const names[][COMPARE_SIDES] = {{"the base", "the new run"},
                                                       {"command A", "command B"}};
    struct archive sides[COMPARE_SIDES] = {0};
    conclusion_begin(report, comparison);
    const int result = comparison->runs ? rounds_run(comparison, sides, report, err)
                                        : compare_files(comparison, sides, report, err);
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        measurements_pass_warnings(report, &sides[side], names[comparison->runs][side]);
    if (result == 0) {
        advice_set(report, comparison, sides);
        conclusion_draw(report, err);
    }
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        archive_close(&sides[side]);
    return err->kind == ERROR_NONE ? 0 : -1;
}
