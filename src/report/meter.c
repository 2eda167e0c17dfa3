#include "src/report/meter.h"

#include <math.h>
#include <stdio.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"

#define REFRESH_NS (200 * NS_PER_MS)

/* The weight of the newest sample in the moving average of the rate. */
#define SMOOTHING_FACTOR 0.3

struct meter meter_start(bool wanted, uint64_t total)
{
    return (struct meter){
        .progress = progress_start(wanted), .total = total, .shown_at = clock_ns(), .rate = NAN};
}

int64_t meter_due(const struct meter *meter)
{
    return meter->progress.shown ? meter->shown_at + REFRESH_NS : NEVER;
}

void meter_show(struct meter *meter, uint64_t bytes)
{
    const int64_t now = clock_ns();
    const double latest =
        (double)(bytes - meter->bytes) * NS_PER_S / (double)(now - meter->shown_at);
    const bool known = meter->total != UINT64_MAX && meter->total > 0;
    meter->rate =
        isnan(meter->rate) ? latest : meter->rate + SMOOTHING_FACTOR * (latest - meter->rate);
    meter->bytes = bytes;
    meter->shown_at = now;

    char text[96];
    snprintf(text, sizeof(text), "%s", units_bytes((double)bytes).text);
    if (known)
        text_append(text, sizeof(text), " of %s", units_bytes((double)meter->total).text);
    text_append(text, sizeof(text), ", %s", units_rate(meter->rate).text);
    progress_show(&meter->progress,
                  known ? fmin(1, (double)bytes / (double)meter->total) : (double)NAN, text);
}

void meter_stop(struct meter *meter)
{
    progress_clear(&meter->progress);
    meter->progress.shown = false;
}
