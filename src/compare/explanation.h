/* What a comparison of two sides tells the user beside its verdicts. */
#ifndef SRC_COMPARE_EXPLANATION_H
#define SRC_COMPARE_EXPLANATION_H

#include "src/compare/compare.h"
#include "src/compare/measurements.h"

/* Warns of copies of one report, which would look like separate runs that agree perfectly. */
void explain_copies(struct report *report, const struct archive *archive);

/* Repeats their warnings after `name`. Of those that differ only in numbers, it takes the first. */
void explain_warnings(struct report *report, const struct archive *archive, const char *name);

/* Lists what differs between the two sides, other than their figures. */
void explain_differences(struct report_difference_list *list,
                         const struct archive sides[static COMPARE_SIDES],
                         const struct matches *matches);

/* A sentence with the command that would decide the inconclusive rows. */
struct advice {
    char text[1000];
};

/* The first is for commands that have run, and the second for saved reports. */
struct advice explain_more_rounds(const struct comparison *comparison,
                                  const struct matches *matches, size_t rounds, double seconds);
struct advice explain_how_to_run(const struct comparison *comparison, const struct matches *matches,
                                 const struct archive sides[static COMPARE_SIDES]);

#endif
