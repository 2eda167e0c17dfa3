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
    cJSON *root;
    cJSON *warnings, *hosts, *results; /* arrays in `root` */
    int warnings_shown;
};

void report_open(struct report *report, const char *command);

/* Opens a listener's report about the client at `address`, or about itself if that is NULL. */
void report_open_served(struct report *report, const char *address);
void report_name_client(struct report *report, const char *address);

/* An empty label, as from a variable that is not set, is none. */
void report_label(struct report *report, const char *label);
void report_set_label(cJSON *root, const char *label);

/* Writes the members of `data` that have a value over those of `root`. report_conclude() does. */
void report_sync(struct report *report);

void report_close(struct report *report);

/* Takes ownership of `host`, and returns it. */
cJSON *report_add_host(struct report *report, cJSON *host);

/* A repeated warning is stored only once. */
void report_warn(struct report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints on stderr the warnings that have not been printed yet. */
void report_flush_warnings(struct report *report);

/* Sets "ok" and "error". */
void report_conclude(struct report *report, const struct error *outcome);

/* Writes the JSON atomically. If the run failed and PATH exists, writes PATH.failed instead. */
int report_save(const struct report *report, const char *path, struct error *err);

#endif
