#include "src/report/progress.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/text.h"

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
