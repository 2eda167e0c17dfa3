/* Names the line of each report in a plot of several. */
#ifndef SRC_REPORT_LINE_NAME_H
#define SRC_REPORT_LINE_NAME_H

#include "src/report/format.h"

/*
 * Returns the report's label. Without one, it returns the settings in which the reports differ, or
 * else where the report came from. For a single report it returns "".
 */
struct label line_name(const struct archive *archive, size_t index);

#endif
