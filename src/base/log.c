#include "src/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/text.h"

#define PROMPT_NS (250 * NS_PER_MS)
#define STACK_SIZE ((size_t)256 << 10)

struct line {
    struct line *next;
    size_t length;
    char text[];
};

/* The thread never allocates or frees, so a fork cannot catch it holding the allocator's lock. */
struct output_queue {
    int fd;
    size_t limit, waiting_bytes;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct line *first, *last;
    struct line *current; /* the lines before it are written or dropped */
    uint64_t written_bytes;
    struct output_loss loss;
    bool is_failing, is_finished;
};

/* A long line goes in pieces, so that a slow reader shows as progress. */
static ssize_t write_some(int fd, const char *text, size_t length)
{
    for (;;) {
        const ssize_t count = write(fd, text, MIN(length, (size_t)16 * PIPE_BUF));
        if (count >= 0 || (errno != EAGAIN && errno != EINTR))
            return count;
        poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
    }
}

/* Returns how much was written. The caller holds the mutex, which is released during each write. */
static size_t write_all(struct output_queue *queue, const char *text, size_t length)
{
    size_t done = 0;
    while (done < length) {
        pthread_mutex_unlock(&queue->mutex);
        const ssize_t count = write_some(queue->fd, text + done, length - done);
        const int cause = errno;
        pthread_mutex_lock(&queue->mutex);
        if (count <= 0) {
            queue->loss.cause = count < 0 ? cause : ENOSPC;
            break;
        }
        done += (size_t)count;
        queue->written_bytes += (size_t)count;
    }
    return done;
}

static void *write_lines(void *context)
{
    struct output_queue *queue = context;
    bool is_torn = false; /* the last line was written in part, as when a disk filled up */
    pthread_mutex_lock(&queue->mutex);
    while (!queue->is_finished) {
        const struct line *line = queue->current;
        if (line == NULL) {
            pthread_cond_wait(&queue->changed, &queue->mutex);
            continue;
        }
        is_torn = is_torn && write_all(queue, "\n", 1) == 0;
        const size_t done = is_torn ? 0 : write_all(queue, line->text, line->length);
        queue->is_failing = done < line->length;
        is_torn = is_torn || (queue->is_failing && done > 0);
        queue->loss.count += queue->is_failing && !queue->is_finished;
        queue->waiting_bytes -= line->length;
        queue->current = line->next;
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->mutex);
    return NULL;
}

/* With every signal blocked, SIGTTOU does not stop a background job that writes to its terminal. */
static int start_thread(struct output_queue *queue)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    const int result = pthread_create(&thread, &attributes, write_lines, queue);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    pthread_attr_destroy(&attributes);
    return result;
}

struct output_queue *output_queue_open(int fd, size_t limit_bytes)
{
    struct output_queue *queue = xcalloc(1, sizeof(*queue));
    pthread_condattr_t attributes;
    queue->limit = limit_bytes;
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    queue->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int cause = queue->fd < 0 ? errno : start_thread(queue);
    if (cause == 0)
        return queue;
    fd_close(queue->fd);
    free(queue);
    errno = cause;
    return NULL;
}

/* The caller of these two holds the mutex. */
static void await_empty(struct output_queue *queue, int64_t longest)
{
    const int64_t deadline = clock_ns() + longest;
    const struct timespec until = {.tv_sec = deadline / NS_PER_S, .tv_nsec = deadline % NS_PER_S};
    while (queue->current != NULL &&
           pthread_cond_timedwait(&queue->changed, &queue->mutex, &until) == 0)
        continue;
}

static void free_written(struct output_queue *queue)
{
    while (queue->first != queue->current) {
        struct line *line = queue->first;
        queue->first = line->next;
        free(line);
    }
}

void output_queue_add(struct output_queue *queue, const char *text, size_t length)
{
    pthread_mutex_lock(&queue->mutex);
    const bool was_empty = queue->current == NULL;
    const bool fits =
        !queue->is_finished && (was_empty || queue->waiting_bytes + length <= queue->limit);
    struct line *line = fits ? malloc(sizeof(*line) + length) : NULL;
    free_written(queue);
    if (line == NULL) {
        queue->loss = (struct output_loss){queue->loss.count + 1, fits ? ENOMEM : 0};
    } else {
        *line = (struct line){.length = length};
        memcpy(line->text, text, length);
        if (was_empty)
            queue->first = queue->current = line;
        else
            queue->last->next = line;
        queue->last = line;
        queue->waiting_bytes += length;
        pthread_cond_broadcast(&queue->changed);
        await_empty(queue, was_empty ? PROMPT_NS : 0);
    }
    pthread_mutex_unlock(&queue->mutex);
}

struct output_loss output_queue_loss(struct output_queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    const struct output_loss loss = queue->loss;
    pthread_mutex_unlock(&queue->mutex);
    return loss;
}

/* Whether all that was added has been dealt with, and the last write succeeded. */
static bool output_queue_is_flowing(struct output_queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    const bool is_flowing = queue->current == NULL && !queue->is_failing;
    pthread_mutex_unlock(&queue->mutex);
    return is_flowing;
}

void output_queue_finish(struct output_queue *queue, int64_t patience)
{
    pthread_mutex_lock(&queue->mutex);
    for (uint64_t before = UINT64_MAX; queue->current != NULL && queue->written_bytes != before;) {
        before = queue->written_bytes;
        await_empty(queue, patience);
    }
    for (const struct line *line = queue->current; line != NULL; line = line->next)
        queue->loss = (struct output_loss){queue->loss.count + 1, 0};
    queue->is_finished = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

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
    char *copy = or_abort(strndup(text, length));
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
    FILE *cleaning =
        or_abort(fopencookie(stderr, "w", (cookie_io_functions_t){.write = write_cleaned}));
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
