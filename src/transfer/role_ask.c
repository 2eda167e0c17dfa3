/* The client of a handler: it sends its input as one message, or as one for each line. */
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/transfer/inlet.h"
#include "src/transfer/outlet.h"
#include "src/transfer/roles.h"

enum {
    LINE_BUFFER_SIZE = 64 << 10,
    /* More than both windows and the peer can hold. */
    MAX_UNANSWERED = 4 * CONVEYOR_MAX_WINDOW,
};

struct asker {
    struct outlet outlet; /* first, so that its sink takes the whole as `self` */
    struct inlet inlet;
    bool by_line, in_message;
    uint64_t asked, answered;
    int64_t asked_at[MAX_UNANSWERED];
    size_t used, buffered;
    uint8_t buffer[LINE_BUFFER_SIZE];
};

/* A line keeps its newline. */
static int fill_line(struct asker *asker, struct pump *pump, struct load *load, struct error *err)
{
    if (asker->used == asker->buffered) {
        const ssize_t count = inlet_read(&asker->inlet, pump, asker->buffer,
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
    else if (asker->inlet.ended)
        load->boundary = load->length > 0 || asker->in_message ? BOUNDARY_MESSAGE : BOUNDARY_END;
    return 0;
}

static int fill_whole(struct asker *asker, struct pump *pump, struct load *load, struct error *err)
{
    const struct source source = inlet_source(&asker->inlet);
    if (source.fill(source.self, pump, load, err) != 0)
        return -1;
    if (load->boundary == BOUNDARY_END && asker->asked == 0)
        load->boundary = BOUNDARY_MESSAGE;
    return 0;
}

static int fill(void *self, struct pump *pump, struct load *load, struct error *err)
{
    struct asker *asker = self;
    if (asker->asked - asker->answered == MAX_UNANSWERED)
        return 0;
    if ((asker->by_line ? fill_line : fill_whole)(asker, pump, load, err) != 0)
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

static int reach(void *self, struct pump *pump, enum boundary boundary, struct error *err)
{
    struct asker *asker = self;
    if (boundary == BOUNDARY_MESSAGE && asker->answered < asker->asked) {
        const int64_t since = asker->asked_at[asker->answered++ % MAX_UNANSWERED];
        histogram_add(&pump->latency_ns, (uint64_t)(clock_ns() - since));
    }
    return outlet_sink(&asker->outlet).reach(&asker->outlet, pump, boundary, err);
}

static int move(struct lane *lane, struct error *err)
{
    const struct job *job = lane->job;
    struct asker asker = {.by_line = job->by_line};
    const struct source source = {fill, &asker};
    struct sink sink = outlet_sink(&asker.outlet);
    sink.reach = reach;
    lane->pump.times_messages = true;
    if (inlet_open(&asker.inlet, job->fd[JOB_INPUT], job->input_label, err) != 0 ||
        outlet_open(&asker.outlet, job->fd[JOB_OUTPUT], job->output_label, job->syncs, err) != 0 ||
        pump_run(&lane->pump, &source, &sink, err) != 0)
        return -1;
    lane->pump.sent.messages = asker.asked;
    lane->pump.received.messages = asker.answered;
    return 0;
}

const struct role_steps role_ask = {.sends = true, .receives = true, .move = move};
