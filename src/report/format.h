/* The output formats of reports. The report of this run is printed as a saved one is. */
#ifndef SRC_REPORT_FORMAT_H
#define SRC_REPORT_FORMAT_H

#include <stdio.h>

#include "src/report/archive.h"

#define FORMAT_NAMES "text, json, csv, markdown, html, junit, prometheus or gha"

struct format {
    const char *name;
    void (*print)(const struct archive *archive, FILE *out);
    /* Optional. Fails if the format cannot represent these reports. */
    int (*check)(const struct archive *archive, struct error *err);
};

extern const struct format format_text, format_json, format_csv, format_markdown, format_html,
    format_junit, format_prometheus, format_gha;

/* Ignores letter case. */
int format_parse(const char *name, const struct format **format, struct error *err);

/* Prints the report of this run. */
void format_print_own(const struct format *format, const cJSON *report, FILE *out);

/* Replaces the file with it, as file_replace() does. */
int format_save_own(const struct format *format, const cJSON *report, const char *path,
                    struct error *err);

#endif
