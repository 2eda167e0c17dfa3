/*
 * Answers each message by running the owner's command, one message at a time. The payload and the
 * reply are streamed, so they may have any size. The command sees the end of its stdin only after
 * the payload has been verified. On any failure, the command is killed before that.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/child.h"
#include "src/base/fd.h"
#include "src/base/process.h"
#include "src/base/units.h"
#include "src/transfer/roles.h"

/* From this payload size on, the pipe buffers are enlarged. */
#define LARGE_PAYLOAD ((size_t)64 << 10)

struct handler {
    const struct job *job;
    char *strings;
    char **words; /* the command, then its environment */
    struct child child;
    bool payload_ended, awaits_payload, input_ended, widened;
    /* Time spent waiting for the client to send or read does not count toward the timeout. */
    int64_t time_used, counted_until;
};

static int load_command(struct handler *handler, struct error *err)
{
    const int fd = handler->job->fd[JOB_HANDLER];
    struct stat status = {0};
    fstat(fd, &status);
    const size_t size = (size_t)status.st_size;
    handler->strings = calloc(size + 1, 1);
    handler->words = calloc(size + 2, sizeof(*handler->words));
    if (handler->strings == NULL || handler->words == NULL ||
        pread(fd, handler->strings, size, 0) != (ssize_t)size)
        return fail(err, ERROR_SYSTEM, "cannot load the handler's command: %m");
    for (size_t at = 0, count = 0; at < size; at += strlen(handler->strings + at) + 1)
        handler->words[count++] = handler->strings + at;
    return 0;
}

/* Starts the command if needed. Returns 1 if it is running and still accepts payload. */
static int ensure_started(struct handler *handler, struct copy_loop *loop, struct error *err)
{
    if (loop->sent.ended)
        return 0;
    if (handler->child.pid > 0)
        return handler->payload_ended ? 0 : 1;
    if (child_start(&handler->child, handler->words[0], handler->words + 1, err) != 0)
        return -1;
    loop->shm->handler_group = handler->child.pid;
    handler->payload_ended = handler->widened = false;
    handler->time_used = 0;
    handler->counted_until = clock_ns();
    return 1;
}

static void count_time(struct handler *handler, bool client_was_slow)
{
    const int64_t now = clock_ns();
    if (!client_was_slow && !handler->awaits_payload)
        handler->time_used += now - handler->counted_until;
    handler->counted_until = now;
}

static void set_awaits_payload(struct handler *handler, bool awaits_payload)
{
    if (handler->awaits_payload)
        count_time(handler, true);
    handler->awaits_payload = awaits_payload;
}

static ssize_t take(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err)
{
    struct handler *handler = self;
    struct child *child = &handler->child;
    const int ready = ensure_started(handler, loop, err);
    if (ready <= 0)
        return ready;
    if (length >= LARGE_PAYLOAD && !handler->widened) {
        fd_widen_pipe(child->input);
        fd_widen_pipe(child->output);
        handler->widened = true;
    }
    ssize_t count = child->input < 0 ? (ssize_t)length : write(child->input, data, length);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        waits_add(&loop->waits, child->input, POLLOUT);
        count = 0;
    } else if (count < 0) {
        /* The command may close its stdin early. The rest of the payload is then discarded. */
        child_close_pipe(&child->input);
        count = (ssize_t)length;
    }
    set_awaits_payload(handler, (size_t)count == length);
    return count;
}

static int on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    struct handler *handler = self;
    if (boundary == BOUNDARY_END && handler->child.pid > 0 && !handler->payload_ended)
        return fail(err, ERROR_PEER, THE_PEER " ended in the middle of a message");
    if (boundary == BOUNDARY_END) {
        handler->input_ended = handler->child.pid == 0 && !loop->sent.ended;
        return handler->input_ended ? 1 : 0;
    }
    const int ready = ensure_started(handler, loop, err);
    if (ready > 0) {
        child_close_pipe(&handler->child.input);
        handler->payload_ended = true;
        set_awaits_payload(handler, false);
    }
    return ready;
}

static void end_run(struct handler *handler, struct copy_loop *loop, bool failed)
{
    loop->shm->handler_group = 0;
    child_close(&handler->child, failed);
}

/* The client first receives all earlier replies, and then the error. */
static void fail_run(struct handler *handler, struct copy_loop *loop, struct fill_buffer *buffer,
                     const char *how)
{
    const char *stderr_tail = child_stderr_tail(&handler->child);
    error_set(&loop->final_error, ERROR_REFUSED, "the handler '%s' %s%s%s",
              handler->job->input_label, how,
              stderr_tail[0] == '\0' ? "" : "; its stderr: ", stderr_tail);
    end_run(handler, loop, true);
    buffer->boundary = BOUNDARY_END;
}

static void check_run(struct handler *handler, struct copy_loop *loop, struct fill_buffer *buffer)
{
    const struct child *child = &handler->child;
    const bool over = child->exited && child->output < 0;
    char how[160];
    if (over && child->wait_status != 0) {
        fail_run(handler, loop, buffer, process_describe_end(child->wait_status, how, sizeof(how)));
    } else if (over && handler->payload_ended) {
        end_run(handler, loop, false);
        buffer->boundary = BOUNDARY_MESSAGE;
    } else if (handler->time_used > handler->job->handler_timeout) {
        snprintf(how, sizeof(how), "%s after %s, the listener's --handler-timeout",
                 child->exited ? "left a process with its stdout open, which was killed"
                               : "was killed",
                 units_duration((double)handler->job->handler_timeout).text);
        fail_run(handler, loop, buffer, how);
    } else {
        waits_add(&loop->waits, child->output, POLLIN);
        waits_add(&loop->waits, child->errors, POLLIN);
        waits_add(&loop->waits, child->exited ? -1 : child->exit_fd, POLLIN);
    }
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    (void)err;
    struct handler *handler = self;
    struct child *child = &handler->child;
    if (child->pid == 0) {
        buffer->boundary = handler->input_ended ? BOUNDARY_END : BOUNDARY_NONE;
        return 0;
    }
    count_time(handler, buffer->was_blocked);
    while (child->output >= 0 && buffer->length < buffer->room) {
        const ssize_t count =
            read(child->output, buffer->data + buffer->length, buffer->room - buffer->length);
        if (count == 0)
            child_close_pipe(&child->output);
        if (count <= 0)
            break;
        buffer->length += (size_t)count;
    }
    /* There is no descriptor to poll. A short wait for the exit avoids the loop's longer sleep. */
    if (child->output < 0 && child->exit_fd < 0 && !child->exited)
        poll(NULL, 0, 1);
    child_check(child);
    check_run(handler, loop, buffer);
    return 0;
}

static int move(struct stripe *stripe, struct error *err)
{
    struct handler handler = {.job = stripe->job};
    const struct source source = {fill, &handler};
    const struct sink sink = {take, on_boundary, &handler};
    int result = load_command(&handler, err);
    if (result == 0)
        result = copy_loop_run(&stripe->loop, &source, &sink, err);
    if (handler.child.pid > 0)
        end_run(&handler, &stripe->loop, true);
    free(handler.strings);
    free(handler.words);
    return result;
}

const struct role_steps role_handle = {.sends = true, .receives = true, .move = move};
