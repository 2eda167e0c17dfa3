/* The client of a handler: it sends its input as one message, or as one for each line. */
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/transfer/reader.h"
#include "src/transfer/roles.h"
#include "src/transfer/writer.h"

enum {
    LINE_BUFFER_SIZE = 64 << 10,
    /* More than both windows and the peer can hold. */
    MAX_UNANSWERED = 4 * CHUNK_RING_MAX_WINDOW,
};

struct asker {
    struct writer writer; /* first, so that its sink takes the whole as `self` */
    struct reader reader;
    bool by_line, in_message;
    uint64_t asked, answered;
    int64_t asked_at[MAX_UNANSWERED];
    size_t used, buffered;
    uint8_t buffer[LINE_BUFFER_SIZE];
};

/* A line keeps its newline. */
static int fill_line(struct asker *asker, struct copy_loop *loop, struct load *load,
                     struct error *err)
{
    if (asker->used == asker->buffered) {
        const ssize_t count = reader_read(&asker->reader, loop, asker->buffer,
                                          MIN(sizeof(asker->buffer), load->room), err);
        if (count < 0)
            return -1;
        asker->used = 0;
        asker->buffered = (size_t)count;
    }
    const uint8_t *next = asker->buffer + asker->used;
    const uint8_t *newline = memchr(next, '\n', asker->buffered - asker->used);
    load->length = newline == NULL ? asker->buffered - asker->used : (size_t)(newline + 1 - next);
    memcpy(load->data, next, load->length);
    asker->used += load->length;
    if (newline != NULL)
        load->boundary = BOUNDARY_MESSAGE;
    else if (asker->reader.ended)
        load->boundary = load->length > 0 || asker->in_message ? BOUNDARY_MESSAGE : BOUNDARY_END;
    return 0;
}

static int fill_whole(struct asker *asker, struct copy_loop *loop, struct load *load,
                      struct error *err)
{
    const struct source source = reader_source(&asker->reader);
    if (source.fill(source.self, loop, load, err) != 0)
        return -1;
    if (load->boundary == BOUNDARY_END && asker->asked == 0)
        load->boundary = BOUNDARY_MESSAGE;
    return 0;
}

static int fill(void *self, struct copy_loop *loop, struct load *load, struct error *err)
{
    struct asker *asker = self;
    if (asker->asked - asker->answered == MAX_UNANSWERED)
        return 0;
    if ((asker->by_line ? fill_line : fill_whole)(asker, loop, load, err) != 0)
        return -1;
    if (!asker->in_message)
        asker->asked_at[asker->asked % MAX_UNANSWERED] = clock_ns();
    if (load->length > 0)
        asker->in_message = true;
    if (load->boundary == BOUNDARY_MESSAGE) {
        asker->in_message = false;
        asker->asked++;
    }
    return 0;
}

static int reach(void *self, struct copy_loop *loop, enum boundary boundary, struct error *err)
{
    struct asker *asker = self;
    if (boundary == BOUNDARY_MESSAGE && asker->answered < asker->asked) {
        const int64_t since = asker->asked_at[asker->answered++ % MAX_UNANSWERED];
        histogram_add(&loop->latency_ns, (uint64_t)(clock_ns() - since));
    }
    return writer_sink(&asker->writer).reach(&asker->writer, loop, boundary, err);
}

static int move(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct asker asker = {.by_line = job->by_line};
    const struct source source = {fill, &asker};
    struct sink sink = writer_sink(&asker.writer);
    sink.reach = reach;
    stripe->loop.times_messages = true;
    if (reader_open(&asker.reader, job->fd[JOB_INPUT], job->input_label, err) != 0 ||
        writer_open(&asker.writer, job->fd[JOB_OUTPUT], job->output_label, job->syncs, err) != 0 ||
        copy_loop_run(&stripe->loop, &source, &sink, err) != 0)
        return -1;
    stripe->loop.sent.messages = asker.asked;
    stripe->loop.received.messages = asker.answered;
    return 0;
}

const struct role_steps role_ask = {.sends = true, .receives = true, .move = move};
