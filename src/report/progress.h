/* One line on stderr that shows the progress of a command. */
#ifndef SRC_REPORT_PROGRESS_H
#define SRC_REPORT_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool shown;
    int64_t started_at;
    int64_t expected_ns; /* for all of it, until the pace is known; or 0 */
};

/* The line is shown only if stderr is a terminal. */
struct progress progress_start(bool wanted);

/* `fraction` is NAN when the total is not known. */
void progress_show(const struct progress *progress, double fraction, const char *activity);

/* Prints a line that stays, in place of the one that shows the progress. */
void progress_print(const struct progress *progress, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void progress_clear(const struct progress *progress);

/* The line of a transfer: how much is done, and the rate. A zeroed meter shows nothing. */
struct meter {
    struct progress progress;
    uint64_t total; /* UINT64_MAX if unknown */
    uint64_t sent;
    int64_t shown_at;
    double rate;
};

struct meter meter_start(bool wanted, uint64_t total);

/* When meter_show() should next be called; NEVER if nothing is shown. */
int64_t meter_due(const struct meter *meter);
void meter_show(struct meter *meter, uint64_t sent, uint64_t left_out);
void meter_stop(struct meter *meter);

#endif
