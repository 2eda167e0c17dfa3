/* The verdicts and the two sides of a comparison, and their names in a report. */
#ifndef SRC_REPORT_VERDICT_NAMES_H
#define SRC_REPORT_VERDICT_NAMES_H

/* The worst verdicts come first. */
enum verdict {
    VERDICT_REGRESSED,
    VERDICT_MISSING,
    VERDICT_INCONCLUSIVE,
    VERDICT_IMPROVED,
    VERDICT_UNCHANGED,
    VERDICT_NEW,
    VERDICT_COUNT,
};

enum compare_side {
    BASE,
    NEW,
    COMPARE_SIDES,
};

extern const char *const compare_side_names[COMPARE_SIDES];

const char *verdict_name(enum verdict verdict);

#endif
