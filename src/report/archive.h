/* Reads saved reports, even among other text. A file that cannot be read is an ERROR_USAGE. */
#ifndef SRC_REPORT_ARCHIVE_H
#define SRC_REPORT_ARCHIVE_H

#include "lib/error.h"
#include "src/report/report_fields.h"

/* The limits for one file. They start anew after each report that is not kept. */
enum {
    ARCHIVE_MAX_BYTES = 256 << 20,
    ARCHIVE_MAX_VALUES = 10000000,
    ARCHIVE_MAX_DEPTH = 64,
};

/* The report is validated: its rows have distinct ids and valid figures, and its text is clean. */
struct saved_report {
    struct report_data data;
    cJSON *report;      /* the whole JSON, with any unknown keys; NULL without `keeps_json` */
    const char *source; /* the file's name; NULL for the report of this run */
    size_t number;      /* from 1, if the file holds several; else 0 */
};

void saved_report_close(struct saved_report *saved);

struct archive {
    struct saved_report *reports;
    size_t count;
    bool keeps_json; /* it keeps the JSON of each report in place of its `data` */
    /* If set, it sees each report as that is read, and says whether the archive is to keep it. */
    bool (*keeps)(void *context, const struct saved_report *saved);
    void *context;
};

/* A buffer that grows as a file is read. */
struct read_buffer {
    char *text;
    size_t length, room;
};

/* Reads once from `fd`. Returns 1 if it read data, 0 if none is ready or at the end, or -1. */
int archive_read_some(struct read_buffer *buffer, int fd, const char *source, struct error *err);

/* These read at least one report, or fail. The name must outlive the archive. "-" is stdin. */
int archive_read(struct archive *archive, const char *path, struct error *err);
int archive_parse(struct archive *archive, const char *text, size_t length, const char *source,
                  struct error *err);

/* Appends a report that this process made. It needs no validation, and its JSON is not kept. */
void archive_add_own(struct archive *archive, const cJSON *report, const char *source);

/* Drops the rows of other tests. Fails if an item of the list matches no row. */
int archive_keep_tests(struct archive *archive, const char *list, struct error *err);

/* A label that distinguishes a report from the others in its archive; "" if it is the only one. */
struct phrase archive_label(const struct archive *archive, size_t index);

/* Whether the report is of `compare` or `tune`, so that its rows are verdicts. */
bool archive_is_comparison(const struct saved_report *saved);

/* Deletes all reports after the first `count`. */
void archive_truncate(struct archive *archive, size_t count);

void archive_close(struct archive *archive);

#endif
