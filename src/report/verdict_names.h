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

enum version {
    BASE,
    NEW,
    VERSIONS,
};

extern const char *const version_names[VERSIONS];

const char *verdict_name(enum verdict verdict);

#endif
