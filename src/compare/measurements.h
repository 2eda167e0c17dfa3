/* The reports that are compared: what they must be like, and their rows, matched by id. */
#ifndef SRC_COMPARE_MEASUREMENTS_H
#define SRC_COMPARE_MEASUREMENTS_H

#include "src/compare/rules.h"
#include "src/compare/verdict.h"

/*
 * Fails for a comparison with ERROR_USAGE, for a run that reached no answer with ERROR_UNSETTLED,
 * and for any other run that failed with ERROR_CHECK.
 */
int measurement_check(const struct saved_report *saved, struct error *err);

/* Returns the median of a row's repeats, or 0 if it has no figure of that metric. */
double measurement_median(const struct result *row, enum metric metric);

/* A listener's log may begin with reports that have no rows. If none has, the result is empty. */
const struct report_data *measurement_first_with_rows(const struct archive *archive);

/* Returns the UCX settings of the report's first host, or NULL. */
const cJSON *measurement_settings(const struct report_data *report);

enum pairing {
    PAIRING_NONE,
    PAIRING_RUNS,    /* report N of one side and report N of the other form a round */
    PAIRING_REPEATS, /* their repeats have also been measured together */
};

struct found_row {
    const struct result *row;
    size_t report;
};

struct found_rows {
    struct found_row *each;
    size_t count;
};

/* What one side has of a row. */
struct match_side {
    struct found_rows found;
    struct found_rows used; /* those that count; if the reports are paired, so are these */
    struct reals values;    /* if the reports are paired, one for each of `used` */
    bool are_parts;         /* see struct series */
};

/* What a verdict rests on, if not on the typical values of repeats. */
enum basis {
    BASIS_REPEATS,
    BASIS_PARTS,
    BASIS_TAIL,
    BASIS_TOTAL,
};

struct match {
    const char *id, *test;
    const char *unit; /* that of its first row, if that is from another benchmark; or NULL */
    enum metric metric;
    struct match_side sides[COMPARE_SIDES];
    const struct result_disturbance *disturbance; /* set if it has left a side without values */
    /* These are set by matches_judge(). */
    struct judgement judgement;
    enum basis basis;
    enum metric judged_metric;
    bool may_stall; /* its totals look worse, if only by noise, so more time is well spent on it */
};

/* The base's rows come first, in their order, and then the new rows. */
struct matches {
    struct match *each;
    size_t count;
    enum pairing pairing;
};

/* The reports must outlive the result. */
struct matches matches_open(const struct archive sides[static COMPARE_SIDES], enum pairing pairing);

/* Returns NULL if the side lacks the row. */
const struct result *match_first_row(const struct match *match, enum compare_side side);

/* Fails if a row that is not ignored has units that cannot be converted into each other. */
int matches_check_units(const struct matches *matches, const struct rules *rules,
                        struct error *err);

/* `looks` is as in struct criteria. */
void matches_judge(struct matches *matches, const struct rules *rules, size_t looks);

/* Returns the side's row whose figure is the median, or NULL if the side lacks the row. */
const struct result *match_typical_row(const struct match *match, enum compare_side side);

/* The gain of the new side in the geometric mean of `count` paired rows. See verdict_gain(). */
struct gain matches_gain(const struct match *rows, size_t count, size_t rounds, double prior);

void matches_close(struct matches *matches);

#endif
