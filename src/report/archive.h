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
    char *json;         /* with any unknown keys, on one line unless it is the first; or NULL */
    const char *source; /* the file's name; NULL for the report of this run */
    size_t number;      /* from 1, if the file holds several; else 0 */
};

void saved_report_close(struct saved_report *saved);

struct archive {
    struct saved_report *each;
    size_t count;
    bool keeps_json;         /* it keeps the JSON of each report in place of its `data` */
    const char *tests;       /* if set, the rows of tests that are not in this list are dropped */
    struct texts seen_tests; /* those of all rows, with `tests` */
    /* If set, it sees each report as that is read, and says whether the archive is to keep it. */
    bool (*keeps)(void *context, const struct saved_report *saved);
    void *context;
    /* If set, it is called first, and the numbers of other benchmarks are read as reports too. */
    int (*choose_metrics)(const void *rules, struct saved_report *saved, struct error *err);
    const void *rules;
};

/* A buffer that grows as a file is read. */
struct read_buffer {
    char *text;
    size_t length, room;
};

/* Reads once from `fd`. Returns 1 if it read data, 0 if none is ready or at the end, or -1. */
int archive_read_some(struct read_buffer *buffer, int fd, const char *source, struct error *err);

/*
 * These fail for a source with no report, and for a file that is older than its ".failed". The
 * source's name must outlive the archive. "-" is stdin.
 */
int archive_read(struct archive *archive, char *const *paths, size_t count, struct error *err);
int archive_parse(struct archive *archive, const char *text, size_t length, const char *source,
                  struct error *err);

/* Fails if an item of the archive's `tests` has matched no row. */
int archive_check_tests(const struct archive *archive, struct error *err);

/* A label that distinguishes a report from the others in its archive; "" if it is the only one. */
struct phrase archive_label(const struct archive *archive, size_t index);

/* Whether the report is of `compare` or `tune`, so that its rows are verdicts. */
bool archive_is_comparison(const struct saved_report *saved);

/* Deletes all reports after the first `count`. */
void archive_truncate(struct archive *archive, size_t count);

void archive_close(struct archive *archive);

#endif
