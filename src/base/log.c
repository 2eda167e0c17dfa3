#include "src/base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/output_queue.h"
#include "src/base/text.h"

#define QUEUE_BYTES ((size_t)256 << 10)
#define LAST_MOMENT_NS (500 * NS_PER_MS)

static struct {
    struct output_queue *queue;
    pid_t owner; /* a child has no copy of the queue's thread */
    bool is_terminal;
    uint64_t told_lost;
} queued;

/* The real stderr, while a stream that cleans has its place. */
static FILE *real_stderr;

static ssize_t write_cleaned(void *real, const char *text, size_t length)
{
    char *copy = strndup(text, length);
    if (copy == NULL)
        return 0;
    for (char *rest = copy; rest != NULL;) {
        char *line = strsep(&rest, "\n");
        text_clean(line);
        fprintf(real, rest == NULL ? "%s" : "%s\n", line);
    }
    free(copy);
    return (ssize_t)length;
}

void log_begin_cleaning(void)
{
    FILE *cleaning = fopencookie(stderr, "w", (cookie_io_functions_t){.write = write_cleaned});
    if (cleaning == NULL)
        abort();
    setlinebuf(cleaning);
    real_stderr = stderr;
    stderr = cleaning;
}

void log_end_cleaning(void)
{
    FILE *cleaning = stderr;
    stderr = real_stderr;
    real_stderr = NULL;
    fclose(cleaning);
}

static bool is_queued(void)
{
    return queued.queue != NULL && queued.owner == getpid();
}

static void tell_of_loss(void)
{
    char line[128] = "";
    const uint64_t lost = output_queue_loss(queued.queue).count;
    if (lost == queued.told_lost || !output_queue_is_flowing(queued.queue))
        return;
    text_append(line, sizeof(line),
                "ucxtool: %" PRIu64 " messages were dropped, because stderr did not take them\n",
                lost - queued.told_lost);
    queued.told_lost = lost;
    output_queue_add(queued.queue, line, strlen(line));
}

void log_forward(const char *text, size_t length)
{
    if (!is_queued()) {
        fwrite(text, 1, length, real_stderr != NULL ? real_stderr : stderr);
        return;
    }
    output_queue_add(queued.queue, text, length);
    tell_of_loss();
}

void say(const char *format, ...)
{
    char message[2048];
    char line[sizeof(message) + 32] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    text_clean(message);
    /* On a terminal, a progress line may be in the way. */
    const bool is_terminal = is_queued() ? queued.is_terminal : isatty(STDERR_FILENO);
    text_append(line, sizeof(line), "%sucxtool: %s\n", is_terminal ? "\r\033[K" : "", message);
    log_forward(line, strlen(line));
}

int log_never_block(struct error *err)
{
    if (is_queued())
        return 0;
    queued.owner = getpid();
    queued.is_terminal = isatty(STDERR_FILENO);
    if ((queued.queue = output_queue_open(STDERR_FILENO, QUEUE_BYTES)) == NULL)
        return fail(err, ERROR_SYSTEM, "cannot start a thread for stderr: %m");
    atexit(log_finish);
    return 0;
}

void log_finish(void)
{
    if (!is_queued())
        return;
    tell_of_loss();
    output_queue_finish(queued.queue, LAST_MOMENT_NS);
}
