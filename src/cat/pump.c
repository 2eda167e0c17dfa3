#include "src/cat/pump.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/cat/splitter.h"
#include "src/transfer/writer.h"

/* UCX cannot close one direction alone, so after the input has ended, an answer gets this long. */
#define QUIET_NS NS_PER_S

/* When the peer has closed, the end of the input gets this long to show. */
#define INPUT_END_NS (200 * NS_PER_MS)

#define LINGER_NS (100 * NS_PER_US)
#define SLEEP_NS (10 * NS_PER_MS)

struct pump {
    struct cat_connection *connection;
    struct msg_cat_moved *totals;
    struct splitter input;
    struct writer output;
    struct waits waits;
    struct ucxx_frames frames;
    bool is_writing, is_header; /* of the oldest entry of the inbox */
    size_t written;
    int64_t moved_at, read_at;
};

static bool is_peer_gone(const struct pump *pump)
{
    return pump->connection->worker.status != UCS_OK;
}

static bool has_all_replies(const struct pump *pump)
{
    const struct msg_cat_open *options = &pump->connection->options;
    return options->has_replies && pump->totals->received_messages >= options->replies;
}

/* send_some() and write_some() return 1 if they made progress, 0 if not, or -1. */
static int send_some(struct pump *pump, struct error *err)
{
    struct outbox *outbox = &pump->connection->outbox;
    struct blob message = {0};
    const bool has_collected = outbox_collect(outbox);
    if (!outbox_has_room(outbox) || splitter_has_ended(&pump->input))
        return has_collected;
    if (splitter_next(&pump->input, &pump->waits, &message, err) != 0)
        return -1;
    if (message.length == 0)
        return has_collected;
    pump->read_at = clock_ns();
    outbox->has_lost |= is_peer_gone(pump);
    if (!outbox->has_lost && outbox_send(outbox, message.bytes, message.length, err) != 0)
        return -1;
    pump->totals->sent_bytes += message.length;
    pump->totals->sent_messages++;
    return 1;
}

/* A stream has no messages of its own, so there they are counted as the input is cut. */
static void count_received(struct pump *pump, const struct incoming *entry)
{
    const struct msg_cat_open *options = &pump->connection->options;
    struct msg_cat_moved *totals = pump->totals;
    const bool is_stream = pump->connection->operation == ROUTE_STREAM;
    totals->received_bytes += pump->is_header ? 0 : entry->length;
    if (is_stream && options->message_size > 0)
        totals->received_messages = totals->received_bytes / options->message_size;
    else if (is_stream && options->by_line)
        for (size_t i = 0; i < entry->length; i++)
            totals->received_messages += entry->data[i] == '\n';
    else
        totals->received_messages += !ucxx_is_within_message(&pump->frames);
}

static int write_some(struct pump *pump, struct error *err)
{
    struct cat_connection *connection = pump->connection;
    const struct incoming *entry = inbox_peek(&connection->inbox);
    if (entry == NULL)
        return 0;
    /* What comes after the last reply is dropped, so that the peer does not wait on this end. */
    const bool is_wanted = !has_all_replies(pump) || connection->options.replies == 0;
    if (!pump->is_writing)
        pump->is_header = connection->options.speaks_ucxx && connection->operation == ROUTE_TAG &&
                          ucxx_is_header(&pump->frames, entry->data, entry->length);
    pump->is_writing = true;
    while (is_wanted && !pump->is_header && pump->written < entry->length) {
        const ssize_t count = writer_write(&pump->output, &pump->waits, entry->data + pump->written,
                                           entry->length - pump->written, err);
        if (count <= 0)
            return (int)count;
        pump->written += (size_t)count;
    }
    if (is_wanted)
        count_received(pump, entry);
    inbox_pop(&connection->inbox);
    pump->is_writing = false;
    pump->written = 0;
    return 1;
}

/* UCX does not tell a peer that has closed from one that has died. What was left undone does. */
static int judge_end_of_peer(const struct pump *pump, struct error *err)
{
    const struct cat_connection *connection = pump->connection;
    const char *cause = ucs_status_string(connection->worker.status);
    const bool may_be_open = isatty(pump->input.reader.fd) || has_all_replies(pump);
    if (connection->inbox.first != NULL || ucxx_is_within_message(&pump->frames))
        return fail(err, ERROR_PEER, "lost " THE_PEER " in the middle of a message: %s", cause);
    if (connection->outbox.has_lost || !outbox_is_empty(&connection->outbox) ||
        !(splitter_has_ended(&pump->input) || may_be_open))
        return fail(
            err, ERROR_PEER, THE_PEER " closed or died before it had all of the input: %s%s", cause,
            pump->totals->sent_bytes == 0 ? "; give the other end --replies to make it wait, or "
                                            "this end </dev/null if it only receives"
                                          : "");
    if (connection->options.has_replies && !has_all_replies(pump))
        return fail(err, ERROR_PEER,
                    THE_PEER " closed or died after %" PRIu64 " of %" PRIu64 " replies: %s",
                    pump->totals->received_messages, connection->options.replies, cause);
    return 0;
}

static bool is_done(const struct pump *pump)
{
    const struct cat_connection *connection = pump->connection;
    const bool has_ended = splitter_has_ended(&pump->input);
    const int64_t quiet = clock_ns() - pump->moved_at;
    if (inbox_peek(&connection->inbox) != NULL)
        return false;
    if (is_peer_gone(pump))
        return quiet >= INPUT_END_NS || (has_ended && connection->inbox.first == NULL &&
                                         outbox_is_empty(&connection->outbox));
    if (!outbox_is_empty(&connection->outbox))
        return false;
    if (connection->options.has_replies)
        return has_all_replies(pump) && (has_ended || (connection->options.replies > 0 &&
                                                       (isatty(pump->input.reader.fd) ||
                                                        clock_ns() - pump->read_at >= QUIET_NS)));
    return has_ended && pump->totals->sent_bytes > 0 && connection->inbox.first == NULL &&
           !ucxx_is_within_message(&pump->frames) && quiet >= QUIET_NS;
}

/* Whether the peer owes this end something, so that its silence counts towards the timeout. */
static bool waits_for_peer(const struct pump *pump)
{
    const struct cat_connection *connection = pump->connection;
    if (inbox_peek(&connection->inbox) != NULL)
        return false;
    return !outbox_is_empty(&connection->outbox) || connection->inbox.first != NULL ||
           ucxx_is_within_message(&pump->frames) ||
           (connection->options.has_replies && splitter_has_ended(&pump->input));
}

/* Returns 1 while there is more to do. */
static int turn(struct pump *pump, struct error *err)
{
    struct cat_connection *connection = pump->connection;
    struct waits *waits = &pump->waits;
    waits->count = 0;
    const int arrived = inbox_advance(&connection->inbox, err);
    connection->shm->is_idle = true;
    const int wrote = arrived < 0 ? -1 : write_some(pump, err);
    const int sent = wrote < 0 ? -1 : send_some(pump, err);
    connection->shm->is_idle = !waits_for_peer(pump);
    if (sent < 0 ||
        (connection->outbox.has_lost && connection->inbox.first == NULL && arrived == 0))
        return sent < 0 ? -1 : 0;
    if (wrote > 0 || sent > 0 || (arrived > 0 && connection->inbox.first != NULL)) {
        pump->moved_at = clock_ns();
        worker_note_progress(&connection->worker);
    }
    if (wrote > 0 || sent > 0 || arrived > 0)
        return 1;
    if (is_done(pump))
        return 0;
    if (inbox_is_full(&connection->inbox) || is_peer_gone(pump))
        poll(waits->fds, waits->count, SLEEP_NS / NS_PER_MS);
    else
        worker_await(&connection->worker, waits->fds, waits->count,
                     pump->moved_at + LINGER_NS - clock_ns(), SLEEP_NS);
    return 1;
}

int pump_run(struct cat_connection *connection, struct msg_cat_moved *totals, struct error *err)
{
    const struct job *job = &connection->shm->job;
    struct pump pump = {connection, totals,
                        .input = {.message_size = connection->options.message_size,
                                  .by_line = connection->options.by_line},
                        .moved_at = clock_ns(), .read_at = clock_ns()};
    if (reader_open(&pump.input.reader, job->fd[JOB_INPUT], job->input_label, err) != 0 ||
        writer_open(&pump.output, job->fd[JOB_OUTPUT], job->output_label, false, err) != 0)
        return -1;
    int result = 1;
    while (result > 0)
        result = turn(&pump, err);
    if (result == 0 && is_peer_gone(&pump))
        result = judge_end_of_peer(&pump, err);
    connection->shm->is_idle = false;
    totals->has_left_input = !splitter_has_ended(&pump.input) && !isatty(pump.input.reader.fd);
    splitter_close(&pump.input);
    return result;
}
