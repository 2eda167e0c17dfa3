/* Saved reports, read back as people store them. What cannot be read is an ERROR_USAGE. */
#ifndef SRC_REPORT_ARCHIVE_H
#define SRC_REPORT_ARCHIVE_H

#include "lib/error.h"
#include "src/base/json.h"

/* Of one file. */
enum {
    ARCHIVE_MAX_BYTES = 256 << 20,
    ARCHIVE_MAX_VALUES = 10000000,
    ARCHIVE_MAX_DEPTH = 64,
};

/* Its rows are objects with distinct ids and sound figures, and all its text is clean. */
struct saved_report {
    cJSON *report;
    const char *source; /* the file's name; NULL for the report of this run */
    size_t number;      /* from 1, if the file holds several; else 0 */
};

struct archive {
    struct saved_report *reports;
    size_t count;
};

/* The text of a file, as it comes in. */
struct intake {
    char *text;
    size_t length, room;
};

/* Reads once from `fd`. Returns 1 if it read something, 0 if not for now or for good, or -1. */
int archive_take(struct intake *intake, int fd, const char *source, struct error *err);

/* These add at least one report, or fail. The name must outlive the archive. "-" is stdin. */
int archive_read(struct archive *archive, const char *path, struct error *err);
int archive_parse(struct archive *archive, const char *text, size_t length, const char *source,
                  struct error *err);

/* Or NULL. A listener's log may begin with clients that measured nothing. */
const cJSON *archive_first_with_rows(const struct archive *archive);

void archive_close(struct archive *archive);

#endif
