/* The report that every command gives. ucxtool-report(5) describes it. */
#ifndef SRC_REPORT_REPORT_H
#define SRC_REPORT_REPORT_H

#include "lib/error.h"
#include "src/report/report_fields.h"

/* The start of each warning that repeats a line of UCX's log. */
#define REPORT_UCX_LOG "UCX on "

enum {
    REPORT_SCHEMA = 1,
    REPORT_MAX_RANKS = 4096,
};

struct report {
    struct report_data data;
    cJSON *root; /* the JSON, from the last report_conclude(); NULL before that */
    size_t warnings_shown;
};

void report_open(struct report *report, const char *command);

/* Opens a listener's report about the client at `address`, or about itself if that is NULL. */
void report_open_served(struct report *report, const char *address);
void report_name_client(struct report *report, const char *address);

/* An empty label, as from a variable that is not set, is none. */
void report_label(struct report *report, const char *label);

void report_close(struct report *report);

/* A repeated warning is stored only once. */
void report_warn(struct report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints on stderr the warnings that have not been printed yet. */
void report_flush_warnings(struct report *report);

/*
 * Sets "ok" and "error", and makes the JSON. It may be called again with a later error. The first
 * call moves the rows out of `data`, since those of a large mesh take much memory.
 */
void report_conclude(struct report *report, const struct error *outcome);

/* Writes the JSON atomically. If the run failed and PATH exists, writes PATH.failed instead. */
int report_save(const struct report *report, const char *path, struct error *err);

#endif
