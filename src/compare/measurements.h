/* The reports that are compared: what they must be like, and their rows, matched by id. */
#ifndef SRC_COMPARE_MEASUREMENTS_H
#define SRC_COMPARE_MEASUREMENTS_H

#include "src/compare/verdict.h"
#include "src/report/archive.h"

/* Fails for a comparison with ERROR_USAGE, and for a run that failed with ERROR_CHECK. */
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

/* What one side has of a row. */
struct match_side {
    struct {
        struct found_row *each;
        size_t count;
    } found;
    struct reals values;           /* if the reports are paired, one for each round */
    size_t runs;                   /* see struct series */
    struct machine_record machine; /* empty if the reports are paired */
};

struct match {
    const char *id, *test;
    enum metric metric;
    struct match_side sides[COMPARE_SIDES];
    struct judgement judgement; /* once matches_judge() has been called */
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

/* `threshold` and `looks` are as in struct criteria. */
void matches_judge(struct matches *matches, double threshold, size_t looks);

/* The gain of the new side in the geometric mean of `count` paired rows. See verdict_gain(). */
struct gain matches_gain(const struct match *rows, size_t count, size_t rounds, double prior);

void matches_close(struct matches *matches);

#endif
