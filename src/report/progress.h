/* One line on stderr that says how far a command has come. */
#ifndef SRC_REPORT_PROGRESS_H
#define SRC_REPORT_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    bool shown;
    int64_t started_at;
};

/* It shows only on a terminal. */
struct progress progress_start(bool wanted);

/* `fraction` is NAN when the whole is not known. */
void progress_show(const struct progress *progress, double fraction, const char *activity);
void progress_clear(const struct progress *progress);

#endif
