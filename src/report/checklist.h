/*
 * The list of all that the user asked about, from which the exit status of a measurement follows.
 * An item is added before anything is measured, and starts as unmeasured. Only evidence moves it to
 * pass, so a step that is skipped or forgotten cannot give status 0.
 */
#ifndef SRC_REPORT_CHECKLIST_H
#define SRC_REPORT_CHECKLIST_H

#include "src/report/report.h"

/* `kind` is one of the words of that field in report_fields.h. Returns the item's number. */
size_t checklist_add(struct report *report, const char *kind, const char *name);

/* It has no effect on an item that has failed, or that is in doubt. */
void checklist_pass(struct report *report, size_t item);

/* The reason names the item, since it becomes part of the error. The first one is kept. */
void checklist_fail(struct report *report, size_t item, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Says why the evidence decides nothing. The item is then unmeasured, unless it fails. */
void checklist_doubt(struct report *report, size_t item, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/*
 * Unless the run has an error already: sets ERROR_CHECK if an item has failed, and otherwise
 * ERROR_UNSETTLED if one is unmeasured.
 */
void checklist_conclude(const struct report *report, struct error *outcome);

#endif
