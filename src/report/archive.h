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
    cJSON *report;
    const char *source; /* the file's name; NULL for the report of this run */
    size_t number;      /* from 1, if the file holds several; else 0 */
    struct report_data data;
};

/* Until all callers initialise a saved report by name. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* Reads `data` anew from `report`, which the caller has made or changed. */
void saved_report_reload(struct saved_report *saved);
void saved_report_close(struct saved_report *saved);

struct archive {
    struct saved_report *reports;
    size_t count;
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

/* Returns NULL if no report has rows. A listener's log may begin with reports that have none. */
const cJSON *archive_first_with_rows(const struct archive *archive);

/* Whether the report is of `compare` or `tune`, so that its rows are verdicts. */
bool archive_is_comparison(const struct saved_report *saved);

/* Deletes all reports after the first `count`. */
void archive_truncate(struct archive *archive, size_t count);

void archive_close(struct archive *archive);

#endif
