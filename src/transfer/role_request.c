/* The client of a handler: it sends its input as one message, or as one for each line. */
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/transfer/reader.h"
#include "src/transfer/roles.h"
#include "src/transfer/writer.h"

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
    const struct source source = reader_source(&requester->reader);
    if (source.fill(source.self, loop, buffer, err) != 0)
        return -1;
    if (buffer->boundary == BOUNDARY_END && requester->requests == 0)
        buffer->boundary = BOUNDARY_MESSAGE;
    return 0;
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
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

static int on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    struct requester *requester = self;
    if (boundary == BOUNDARY_MESSAGE && requester->replies < requester->requests) {
        const int64_t since = requester->sent_at[requester->replies++ % MAX_UNANSWERED];
        histogram_add(&loop->latency_ns, (uint64_t)(clock_ns() - since));
    }
    return writer_sink(&requester->writer).on_boundary(&requester->writer, loop, boundary, err);
}

static int move(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct requester requester = {.by_line = job->by_line};
    const struct source source = {fill, &requester};
    struct sink sink = writer_sink(&requester.writer);
    sink.on_boundary = on_boundary;
    stripe->loop.times_messages = true;
    if (reader_open(&requester.reader, job->fd[JOB_INPUT], job->input_label, err) != 0 ||
        writer_open(&requester.writer, job->fd[JOB_OUTPUT], job->output_label, job->syncs, err) !=
            0 ||
        copy_loop_run(&stripe->loop, &source, &sink, err) != 0)
        return -1;
    stripe->loop.sent.messages = requester.requests;
    stripe->loop.received.messages = requester.replies;
    return 0;
}

const struct role_steps role_request = {.sends = true, .receives = true, .move = move};
