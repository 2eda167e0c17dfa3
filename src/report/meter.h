/* The progress line of a transfer: how much is done, the rate, and the time left. */
#ifndef SRC_REPORT_METER_H
#define SRC_REPORT_METER_H

#include "src/report/progress.h"

/* A zeroed meter shows nothing. */
struct meter {
    struct progress progress;
    uint64_t total; /* UINT64_MAX if unknown */
    uint64_t bytes;
    int64_t shown_at;
    double rate;
};

struct meter meter_start(bool wanted, uint64_t total);

/* When meter_show() should next be called; NEVER if nothing is shown. */
int64_t meter_due(const struct meter *meter);
void meter_show(struct meter *meter, uint64_t bytes);
void meter_stop(struct meter *meter);

#endif
