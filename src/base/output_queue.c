#include "src/base/output_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"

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
    struct output_queue *queue = calloc(1, sizeof(*queue));
    pthread_condattr_t attributes;
    if (queue == NULL)
        return NULL;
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
    if (queue->fd >= 0)
        close(queue->fd);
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

bool output_queue_is_flowing(struct output_queue *queue)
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
