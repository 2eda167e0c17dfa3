/* What the reports of a comparison must be like, and what they warn of. */
#ifndef SRC_COMPARE_MEASUREMENTS_H
#define SRC_COMPARE_MEASUREMENTS_H

#include "src/report/archive.h"
#include "src/report/report.h"

/* Fails for a comparison with ERROR_USAGE, and for a run that failed with ERROR_CHECK. */
int measurement_check(const struct saved_report *saved, struct error *err);

/* The same for each report from number `from` on. */
int measurements_check(const struct archive *archive, size_t from, struct error *err);

int measurements_check_rows(const struct archive *base, struct error *err);

void measurements_warn_of_copies(struct report *report, const struct archive *archive);

/* Repeats their warnings after `name`. Of those that differ only in numbers, it takes the first. */
void measurements_pass_warnings(struct report *report, const struct archive *archive,
                                const char *name);

#endif
