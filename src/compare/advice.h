/* What to run next, if a comparison has left rows undecided. */
#ifndef SRC_COMPARE_ADVICE_H
#define SRC_COMPARE_ADVICE_H

#include "src/compare/compare.h"
#include "src/compare/measurements.h"

/* A sentence with the command that would decide the inconclusive rows. */
struct advice {
    char text[1000];
};

/* The first is for commands that have run, and the second for saved reports. */
struct advice advice_after_rounds(const struct comparison *comparison,
                                  const struct matches *matches, size_t rounds, double seconds);
struct advice advice_for_files(const struct comparison *comparison, const struct matches *matches,
                               const struct archive sides[static COMPARE_SIDES]);

#endif
