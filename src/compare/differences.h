/* What differs between two runs, other than their figures. */
#ifndef SRC_COMPARE_DIFFERENCES_H
#define SRC_COMPARE_DIFFERENCES_H

#include "src/compare/matched_rows.h"

/* Returns an array of {what, where, base, new, count}. */
cJSON *differences_find(const struct archive sides[static COMPARE_SIDES],
                        const struct matched_rows *matched);

#endif
