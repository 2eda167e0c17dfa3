#include "src/report/progress.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"

#define REFRESH_NS (200 * NS_PER_MS)

/* The weight of the newest sample in the moving average of the rate. */
#define SMOOTHING_FACTOR 0.3

struct progress progress_start(bool wanted)
{
    return (struct progress){.shown = wanted && isatty(STDERR_FILENO), .started_at = clock_ns()};
}

void progress_show(const struct progress *progress, double fraction, const char *activity)
{
    if (!progress->shown)
        return;
    const double seconds = (double)(clock_ns() - progress->started_at) / NS_PER_S;
    char line[160] = "";
    if (!isnan(fraction))
        text_append(line, sizeof(line), "%3.0f%%  ", 100 * fraction);
    text_append(line, sizeof(line), "%s", activity);
    if (fraction > 0 && seconds >= 1)
        text_append(line, sizeof(line), ", %.0f s left", ceil(seconds * (1 - fraction) / fraction));
    else if (progress->expected_ns >= NS_PER_S)
        text_append(line, sizeof(line), ", %.0f s left", (double)progress->expected_ns / NS_PER_S);
    /* A line that wraps cannot be overwritten. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", window.ws_col > 0 ? window.ws_col - 1 : 79, line);
}

void progress_print(const struct progress *progress, const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    text_clean(line);
    if (progress->shown)
        fprintf(stderr, "\r\033[K%s\n", line);
}

void progress_clear(const struct progress *progress)
{
    if (progress->shown)
        fputs("\r\033[K", stderr);
}

struct meter meter_start(bool wanted, uint64_t total)
{
    return (struct meter){
        .progress = progress_start(wanted), .total = total, .shown_at = clock_ns(), .rate = NAN};
}

int64_t meter_due(const struct meter *meter)
{
    return meter->progress.shown ? meter->shown_at + REFRESH_NS : NEVER;
}

void meter_show(struct meter *meter, uint64_t sent, uint64_t left_out)
{
    const uint64_t bytes = sent + left_out;
    const int64_t now = clock_ns();
    const double latest = (double)(sent - meter->sent) * NS_PER_S / (double)(now - meter->shown_at);
    const bool known = meter->total != UINT64_MAX && meter->total > 0;
    meter->rate =
        isnan(meter->rate) ? latest : meter->rate + SMOOTHING_FACTOR * (latest - meter->rate);
    meter->sent = sent;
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
