/* A comparison's report: the verdicts, their sums, what differs, and the outcome. */
#ifndef SRC_COMPARE_CONCLUSION_H
#define SRC_COMPARE_CONCLUSION_H

#include "src/compare/compare.h"
#include "src/compare/measurements.h"

enum {
    TALLY_MAX_TESTS = 16
};

struct judged_row {
    const char *id, *test;
    enum metric metric;
    struct judgement judgement;
    const char *routes[COMPARE_SIDES]; /* NULL for a side that lacks the row */
    size_t repeats[COMPARE_SIDES];
    const char *unit; /* NULL unless the row is from another benchmark */
    /* Why the row has no figures that count, or NULL. */
    const struct result_disturbance *disturbance;
};

/* The overall change of each test so far. It starts zeroed, and the rows' texts must outlive it. */
struct tally {
    struct test_tally {
        const char *name;
        enum metric metric;
        size_t rows;
        double log_change, margin; /* sums over the rows */
    } tests[TALLY_MAX_TESTS];
    size_t test_count;
};

/* Adds a row to the report and to the tally, and returns it. */
struct result *conclusion_add_row(struct report *report, struct tally *tally,
                                  const struct judged_row *judged);

/* Adds a row for each of the matches, which have been judged. */
void conclusion_add_matches(struct report *report, struct tally *tally,
                            const struct matches *matches);

/* Adds "comparison" to the report, with no verdicts yet, and returns it. */
struct report_comparison *conclusion_begin(struct report *report,
                                           const struct comparison *comparison);

/* Sets the counts of the verdicts, and the overall change of each test. */
void conclusion_sum_up(struct report *report, const struct tally *tally);

/* Warns of copies of one report, which would look like separate runs that agree perfectly. */
void conclusion_warn_of_copies(struct report *report, const struct archive *archive);

/* Repeats their warnings after `name`. Of those that differ only in numbers, it takes the first. */
void conclusion_pass_warnings(struct report *report, const struct archive *archive,
                              const char *name);

/* Lists what differs between the hosts and the plans of two reports. */
void conclusion_compare_setups(struct report_difference_list *list, const struct report_data *base,
                               const struct report_data *new);

/* Lists what differs between the two sides, other than their figures. */
void conclusion_list_differences(struct report_difference_list *list,
                                 const struct archive sides[static COMPARE_SIDES],
                                 const struct matches *matches);

/* For a row of a history, says where its level changed most after that of its base. Else "". */
struct phrase conclusion_date_change(const struct result *row);

/*
 * Sorts the rows, puts them on the checklist, and fails unless all of that passes. It warns of
 * inconclusive rows, with `advice`. Sum up first.
 */
int conclusion_draw(struct report *report, const struct comparison *comparison, const char *advice,
                    struct error *err);

#endif
