/* The forms in which a report is printed. Each is made from the JSON alone. */
#ifndef SRC_REPORT_FORMAT_H
#define SRC_REPORT_FORMAT_H

#include <stdio.h>

#include "src/base/json.h"

struct format {
    const char *name;
    void (*print)(const cJSON *report, FILE *out);
};

extern const struct format format_text, format_json, format_csv;

/* Ignores letter case. Returns NULL for an unknown name. */
const struct format *format_named(const char *name);

/* What follows a row's transports, if it has GPU memory. */
const char *format_gpu_note(const cJSON *row);

/* What the text format prints for a report of `info`. */
void format_info_text(const cJSON *report, FILE *out);

#endif
