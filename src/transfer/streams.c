/* The roles whose payload is a stream of bytes or of messages, and has no list of files. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/units.h"
#include "src/transfer/io.h"
#include "src/transfer/stripe.h"

int streams_read(struct stripe *stripe, struct error *err)
{
    struct reader reader;
    const struct source source = {.fill = reader_fill, .self = &reader};
    if (reader_open(&reader, stripe->job, err) != 0)
        return -1;
    return copy_loop_run(&stripe->loop, &source, NULL, err);
}

int streams_write(struct stripe *stripe, struct error *err)
{
    struct writer writer;
    const struct sink sink = {writer_take, writer_on_boundary, &writer};
    if (writer_open(&writer, stripe->job, err) != 0)
        return -1;
    return copy_loop_run(&stripe->loop, NULL, &sink, err);
}

struct duplex {
    struct reader reader;
    struct writer writer;
    bool from_terminal, to_terminal;
};

/*
 * A user at a terminal who only receives should not have to type Ctrl-D. Input stays open if the
 * user has typed something, or may still type to a peer that only listens.
 */
static bool is_only_receiving(const struct duplex *duplex, const struct copy_loop *loop)
{
    return duplex->from_terminal && loop->received.ended && loop->sent.bytes == 0 &&
           (loop->received.bytes > 0 || !duplex->to_terminal);
}

static int fill_duplex(void *self, struct copy_loop *loop, struct fill_buffer *buffer,
                       struct error *err)
{
    struct duplex *duplex = self;
    if (reader_fill(&duplex->reader, loop, buffer, err) != 0)
        return -1;
    if (buffer->length == 0 && is_only_receiving(duplex, loop))
        buffer->boundary = BOUNDARY_END;
    return 0;
}

/* Half-closes the stream: the reader sees end of file now, and the other direction continues. */
static int close_at_end(void *self, struct copy_loop *loop, enum boundary boundary,
                        struct error *err)
{
    struct writer *writer = self;
    struct stat input;
    struct stat output;
    const int result = writer_on_boundary(writer, loop, boundary, err);
    if (result <= 0 || boundary != BOUNDARY_END)
        return result;
    if (writer->kind == WRITER_SOCKET && fstat(STDIN_FILENO, &input) == 0 &&
        fstat(writer->fd, &output) == 0 && input.st_ino == output.st_ino)
        shutdown(writer->fd, SHUT_WR);
    return close(writer->fd) == 0 ? 1 : fail(err, ERROR_SYSTEM, "cannot write stdout: %m");
}

int streams_duplex(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct duplex duplex = {.from_terminal = isatty(job->fd[JOB_INPUT]),
                            .to_terminal = isatty(job->fd[JOB_OUTPUT])};
    const struct source source = {.fill = fill_duplex, .self = &duplex};
    const struct sink sink = {writer_take, close_at_end, &duplex.writer};
    if (reader_open(&duplex.reader, job, err) != 0 || writer_open(&duplex.writer, job, err) != 0)
        return -1;
    /* A background job that read its terminal would be stopped. */
    const pid_t foreground = tcgetpgrp(job->fd[JOB_INPUT]);
    duplex.reader.ended = foreground > 0 && foreground != getpgrp();
    return copy_loop_run(&stripe->loop, &source, &sink, err);
}

enum {
    LINE_BUFFER_SIZE = 64 << 10,
    /* This is more than the two windows and the peer can hold together. */
    MAX_UNANSWERED = 4 * CHUNK_RING_MAX_WINDOW,
};

struct requester {
    /* must be first, so that the writer's sink can use this struct as `self` */
    struct writer writer;
    struct reader reader;
    bool by_line, in_message;
    uint64_t requests, replies;
    int64_t sent_at[MAX_UNANSWERED];
    size_t used, buffered;
    uint8_t buffer[LINE_BUFFER_SIZE];
};

/* A line keeps its newline. */
static int fill_line(struct requester *requester, struct copy_loop *loop,
                     struct fill_buffer *buffer, struct error *err)
{
    if (requester->used == requester->buffered) {
        const ssize_t count = reader_read(&requester->reader, &loop->waits, requester->buffer,
                                          MIN(sizeof(requester->buffer), buffer->room), err);
        if (count < 0)
            return -1;
        requester->used = 0;
        requester->buffered = (size_t)count;
    }
    const uint8_t *next = requester->buffer + requester->used;
    const uint8_t *newline = memchr(next, '\n', requester->buffered - requester->used);
    buffer->length =
        newline == NULL ? requester->buffered - requester->used : (size_t)(newline + 1 - next);
    memcpy(buffer->data, next, buffer->length);
    requester->used += buffer->length;
    if (newline != NULL)
        buffer->boundary = BOUNDARY_MESSAGE;
    else if (requester->reader.ended)
        buffer->boundary =
            buffer->length > 0 || requester->in_message ? BOUNDARY_MESSAGE : BOUNDARY_END;
    return 0;
}

static int fill_whole(struct requester *requester, struct copy_loop *loop,
                      struct fill_buffer *buffer, struct error *err)
{
    if (reader_fill(&requester->reader, loop, buffer, err) != 0)
        return -1;
    if (buffer->boundary == BOUNDARY_END && requester->requests == 0)
        buffer->boundary = BOUNDARY_MESSAGE;
    return 0;
}

static int fill_request(void *self, struct copy_loop *loop, struct fill_buffer *buffer,
                        struct error *err)
{
    struct requester *requester = self;
    if (requester->requests - requester->replies == MAX_UNANSWERED)
        return 0;
    if ((requester->by_line ? fill_line : fill_whole)(requester, loop, buffer, err) != 0)
        return -1;
    if (!requester->in_message)
        requester->sent_at[requester->requests % MAX_UNANSWERED] = clock_ns();
    if (buffer->length > 0)
        requester->in_message = true;
    if (buffer->boundary == BOUNDARY_MESSAGE) {
        requester->in_message = false;
        requester->requests++;
    }
    return 0;
}

static int count_reply(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    struct requester *requester = self;
    if (boundary == BOUNDARY_MESSAGE && requester->replies < requester->requests) {
        const int64_t since = requester->sent_at[requester->replies++ % MAX_UNANSWERED];
        histogram_add(&loop->latency_ns, (uint64_t)(clock_ns() - since));
    }
    return writer_on_boundary(&requester->writer, loop, boundary, err);
}

/* The client of a handler sends its input as one message, or as one for each line. */
int streams_request(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct requester requester = {.by_line = job->policy.by_line};
    const struct source source = {.fill = fill_request, .self = &requester};
    const struct sink sink = {writer_take, count_reply, &requester};
    stripe->loop.times_messages = true;
    if (reader_open(&requester.reader, job, err) != 0 ||
        writer_open(&requester.writer, job, err) != 0 ||
        copy_loop_run(&stripe->loop, &source, &sink, err) != 0)
        return -1;
    stripe->loop.sent.messages = requester.requests;
    return 0;
}

/* The built-in handler. Its sink holds each chunk until the source has copied it. */
struct echo {
    const uint8_t *data;
    size_t length;
    enum boundary boundary;
    bool offered, copied;
};

static int fill_echo(void *self, struct copy_loop *loop, struct fill_buffer *buffer,
                     struct error *err)
{
    (void)loop, (void)err;
    struct echo *echo = self;
    if (!echo->offered || echo->copied)
        return 0;
    buffer->length = echo->length;
    buffer->boundary = echo->boundary;
    if (echo->length > 0)
        memcpy(buffer->data, echo->data, echo->length);
    echo->copied = true;
    return 0;
}

/* Offers the data to the source. Returns true once the source has copied it. */
static bool offer(struct echo *echo, const uint8_t *data, size_t length, enum boundary boundary)
{
    const bool copied = echo->copied;
    *echo = (struct echo){data, length, boundary, .offered = !copied};
    return copied;
}

static ssize_t take_echo(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                         struct error *err)
{
    (void)err;
    return offer(self, data, length, loop->boundary_ahead) ? (ssize_t)length : 0;
}

static int end_echo(void *self, struct copy_loop *loop, enum boundary boundary, struct error *err)
{
    (void)err;
    const bool went_with_data = loop->delivery.length > 0;
    return went_with_data || offer(self, NULL, 0, boundary) ? 1 : 0;
}

int streams_echo(struct stripe *stripe, struct error *err)
{
    struct echo echo = {0};
    const struct source source = {.fill = fill_echo, .self = &echo};
    const struct sink sink = {take_echo, end_echo, &echo};
    return copy_loop_run(&stripe->loop, &source, &sink, err);
}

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
    handler->strings = xcalloc(size + 1, 1);
    handler->words = xcalloc(size + 2, sizeof(*handler->words));
    if (pread(fd, handler->strings, size, 0) != (ssize_t)size)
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

static ssize_t take_payload(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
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

static int end_payload(void *self, struct copy_loop *loop, enum boundary boundary,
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

static int fill_reply(void *self, struct copy_loop *loop, struct fill_buffer *buffer,
                      struct error *err)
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

/*
 * Answers each message by running the owner's command, one message at a time. The payload and the
 * reply are streamed, so they may have any size. The command sees the end of its stdin only after
 * the payload has been verified. On any failure, the command is killed before that.
 */
int streams_handle(struct stripe *stripe, struct error *err)
{
    struct handler handler = {.job = stripe->job};
    const struct source source = {.fill = fill_reply, .self = &handler};
    const struct sink sink = {take_payload, end_payload, &handler};
    int result = load_command(&handler, err);
    if (result == 0)
        result = copy_loop_run(&stripe->loop, &source, &sink, err);
    if (handler.child.pid > 0)
        end_run(&handler, &stripe->loop, true);
    free(handler.strings);
    free(handler.words);
    return result;
}
