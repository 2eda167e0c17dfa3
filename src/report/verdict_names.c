#include "src/report/verdict_names.h"

const char *const compare_side_names[COMPARE_SIDES] = {"base", "new"};

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICT_COUNT] = {
        "regressed", "missing", "inconclusive", "improved", "unchanged", "new",
    };
    return names[verdict];
}
