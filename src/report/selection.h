/* Which rows of saved reports are shown. */
#ifndef SRC_REPORT_SELECTION_H
#define SRC_REPORT_SELECTION_H

#include "src/report/archive.h"

/* Drops the rows of other tests. Fails if an item of the list matches no row. */
int selection_keep_tests(struct archive *archive, const char *list, struct error *err);

#endif
