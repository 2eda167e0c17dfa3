/* What the report of each command says to people. */
#ifndef SRC_REPORT_LAYOUT_H
#define SRC_REPORT_LAYOUT_H

#include "src/report/document.h"
#include "src/report/standings.h"

/*
 * With a `label`, which may be "", the document also has a title, and the error and the warnings
 * that a live run prints on stderr. The caller closes it.
 */
struct document layout_report(const struct report_data *report, const char *label);

/* The parts of that document, which the other layout files have or use. */

/* With `is_whole`, it places the error and the warnings, below its table of hosts. */
void layout_mesh(struct document *document, const struct report_data *report, bool is_whole);
void layout_hosts(struct document *document, const struct standings *standings);
void layout_info(struct document *document, const struct report_data *report);
void layout_connection(struct document *document, const struct report_connection *connection);
void layout_comparison(struct document *document, const struct report_data *report);
void layout_tuning(struct document *document, const struct report_data *report);

void layout_error(struct document *document, const struct report_data *report);
void layout_warnings(struct document *document, const struct report_data *report);

/* The table of stalls and outages, if there are any. */
void layout_stalls(struct document *document, const struct report_data *report);

#endif
