/* How the rows and the changes of a report are named for people. */
#ifndef SRC_REPORT_WORDS_H
#define SRC_REPORT_WORDS_H

#include "src/report/report_fields.h"

/* Such as "tag/lat/1 MiB" for "tag/lat/host-host/1048576". An id of another form is kept. */
struct phrase row_name(const char *id);

/* The same, with "mean" or "p99" if the row was judged by that. */
struct phrase row_title(const struct result *row);

/* Such as "62.0% worse". `change` is the new value over the old one, minus 1. NAN gives "-". */
struct phrase change_phrase(double change, bool lower_is_better);
struct phrase row_change_phrase(const struct result *row, double change);

/* The interval of that change, such as "-1.2 to 5.3%". Positive is in the change's direction. */
struct phrase change_range_phrase(double change, double low, double high);

/* Returns a note to print after a row's verdict, or "". `threshold` is that of the comparison. */
struct phrase row_remark(const struct result *row, double threshold);

/* Such as "node[1-3,7], login". The names that do not fit are counted. */
struct phrase hosts_phrase(const struct texts *names);

/* The first gives "cuda:3", and the second "GPU cuda:3 at 0000:5d:00.0". */
struct phrase gpu_name(const struct report_gpu *gpu);
struct phrase gpu_phrase(const struct report_gpu *gpu);

#endif
