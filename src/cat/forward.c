#include "src/cat/forward.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/cat/splitter.h"
#include "src/transfer/writer.h"

/* UCX cannot close only one direction. So after the input ends, cat waits this long for a reply. */
#define QUIET_NS NS_PER_S

/* After the peer has closed, cat waits this long for the input to end. */
#define INPUT_END_NS (200 * NS_PER_MS)

#define LINGER_NS (100 * NS_PER_US)
#define SLEEP_NS (10 * NS_PER_MS)

struct forward {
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

static bool is_peer_gone(const struct forward *forward)
{
    return forward->connection->worker.status != UCS_OK;
}

static bool has_all_replies(const struct forward *forward)
{
    const struct msg_cat_open *options = &forward->connection->options;
    return options->has_replies && forward->totals->received_messages >= options->replies;
}

/* send_some() and write_some() return 1 if they made progress, 0 if not, or -1. */
static int send_some(struct forward *forward, struct error *err)
{
    struct outbox *outbox = &forward->connection->outbox;
    struct blob message = {0};
    const bool has_collected = outbox_collect(outbox);
    if (!outbox_has_room(outbox) || splitter_has_ended(&forward->input))
        return has_collected;
    if (splitter_next(&forward->input, &forward->waits, &message, err) != 0)
        return -1;
    if (message.length == 0)
        return has_collected;
    forward->read_at = clock_ns();
    outbox->has_lost |= is_peer_gone(forward);
    if (!outbox->has_lost && outbox_send(outbox, message.bytes, message.length, err) != 0)
        return -1;
    forward->totals->sent_bytes += message.length;
    forward->totals->sent_messages++;
    return 1;
}

/* A stream has no message boundaries, so it is counted by the same rule that splits the input. */
static void count_received(struct forward *forward, const struct incoming *entry)
{
    const struct msg_cat_open *options = &forward->connection->options;
    struct msg_cat_moved *totals = forward->totals;
    const bool is_stream = forward->connection->operation == ROUTE_STREAM;
    totals->received_bytes += forward->is_header ? 0 : entry->length;
    if (is_stream && options->message_size > 0)
        totals->received_messages = totals->received_bytes / options->message_size;
    else if (is_stream && options->by_line)
        for (size_t i = 0; i < entry->length; i++)
            totals->received_messages += entry->data[i] == '\n';
    else
        totals->received_messages += !ucxx_is_within_message(&forward->frames);
}

static int write_some(struct forward *forward, struct error *err)
{
    struct cat_connection *connection = forward->connection;
    const struct incoming *entry = inbox_peek(&connection->inbox);
    if (entry == NULL)
        return 0;
    /* Messages after the last reply are received and dropped, so that the peer does not block. */
    const bool is_wanted = !has_all_replies(forward) || connection->options.replies == 0;
    if (!forward->is_writing)
        forward->is_header = connection->options.speaks_ucxx &&
                             connection->operation == ROUTE_TAG &&
                             ucxx_is_header(&forward->frames, entry->data, entry->length);
    forward->is_writing = true;
    while (is_wanted && !forward->is_header && forward->written < entry->length) {
        const ssize_t count =
            writer_write(&forward->output, &forward->waits, entry->data + forward->written,
                         entry->length - forward->written, err);
        if (count <= 0)
            return (int)count;
        forward->written += (size_t)count;
    }
    if (is_wanted)
        count_received(forward, entry);
    inbox_pop(&connection->inbox);
    forward->is_writing = false;
    forward->written = 0;
    return 1;
}

/* UCX reports a close and a crash alike. So the peer's exit is an error only if work remains. */
static int check_peer_exit(const struct forward *forward, struct error *err)
{
    const struct cat_connection *connection = forward->connection;
    const char *cause = ucs_status_string(connection->worker.status);
    const bool may_be_open = isatty(forward->input.reader.fd) || has_all_replies(forward);
    if (connection->inbox.first != NULL || ucxx_is_within_message(&forward->frames))
        return fail(err, ERROR_PEER, "lost " THE_PEER " in the middle of a message: %s", cause);
    if (connection->outbox.has_lost || !outbox_is_empty(&connection->outbox) ||
        !(splitter_has_ended(&forward->input) || may_be_open))
        return fail(
            err, ERROR_PEER, THE_PEER " closed or died before it had all of the input: %s%s", cause,
            forward->totals->sent_bytes == 0 ? "; give the other end --replies to make it wait, or "
                                               "this end </dev/null if it only receives"
                                             : "");
    if (connection->options.has_replies && !has_all_replies(forward))
        return fail(err, ERROR_PEER,
                    THE_PEER " closed or died after %" PRIu64 " of %" PRIu64 " replies: %s",
                    forward->totals->received_messages, connection->options.replies, cause);
    return 0;
}

static bool is_done(const struct forward *forward)
{
    const struct cat_connection *connection = forward->connection;
    const bool has_ended = splitter_has_ended(&forward->input);
    const int64_t quiet = clock_ns() - forward->moved_at;
    if (inbox_peek(&connection->inbox) != NULL)
        return false;
    if (is_peer_gone(forward))
        return quiet >= INPUT_END_NS || (has_ended && connection->inbox.first == NULL &&
                                         outbox_is_empty(&connection->outbox));
    if (!outbox_is_empty(&connection->outbox))
        return false;
    if (connection->options.has_replies)
        return has_all_replies(forward) &&
               (has_ended ||
                (connection->options.replies > 0 &&
                 (isatty(forward->input.reader.fd) || clock_ns() - forward->read_at >= QUIET_NS)));
    return has_ended && forward->totals->sent_bytes > 0 && connection->inbox.first == NULL &&
           !ucxx_is_within_message(&forward->frames) && quiet >= QUIET_NS;
}

/* Whether this end is waiting for the peer. Only then does silence count towards the timeout. */
static bool waits_for_peer(const struct forward *forward)
{
    const struct cat_connection *connection = forward->connection;
    if (inbox_peek(&connection->inbox) != NULL)
        return false;
    return !outbox_is_empty(&connection->outbox) || connection->inbox.first != NULL ||
           ucxx_is_within_message(&forward->frames) ||
           (connection->options.has_replies && splitter_has_ended(&forward->input));
}

/* Returns 1 while there is more to do, 0 when it is done, or -1. */
static int step(struct forward *forward, struct error *err)
{
    struct cat_connection *connection = forward->connection;
    struct waits *waits = &forward->waits;
    waits->count = 0;
    const int arrived = inbox_advance(&connection->inbox, err);
    connection->shm->is_idle = true;
    const int wrote = arrived < 0 ? -1 : write_some(forward, err);
    const int sent = wrote < 0 ? -1 : send_some(forward, err);
    connection->shm->is_idle = !waits_for_peer(forward);
    if (sent < 0)
        return -1;
    if (connection->outbox.has_lost && connection->inbox.first == NULL && arrived == 0)
        return 0;
    if (wrote > 0 || sent > 0 || (arrived > 0 && connection->inbox.first != NULL)) {
        forward->moved_at = clock_ns();
        worker_note_progress(&connection->worker);
    }
    if (wrote > 0 || sent > 0 || arrived > 0)
        return 1;
    if (is_done(forward))
        return 0;
    if (inbox_is_full(&connection->inbox) || is_peer_gone(forward))
        poll(waits->fds, waits->count, SLEEP_NS / NS_PER_MS);
    else
        worker_await(&connection->worker, waits->fds, waits->count,
                     forward->moved_at + LINGER_NS - clock_ns(), SLEEP_NS);
    return 1;
}

int forward_run(struct cat_connection *connection, struct msg_cat_moved *totals, struct error *err)
{
    const struct job *job = &connection->shm->job;
    struct forward forward = {connection, totals,
                              .input = {.message_size = connection->options.message_size,
                                        .by_line = connection->options.by_line},
                              .moved_at = clock_ns(), .read_at = clock_ns()};
    if (reader_open(&forward.input.reader, job->fd[JOB_INPUT], job->input_label, err) != 0 ||
        writer_open(&forward.output, job->fd[JOB_OUTPUT], job->output_label, false, err) != 0)
        return -1;
    int result = 1;
    while (result > 0)
        result = step(&forward, err);
    if (result == 0 && is_peer_gone(&forward))
        result = check_peer_exit(&forward, err);
    connection->shm->is_idle = false;
    totals->has_left_input =
        !splitter_has_ended(&forward.input) && !isatty(forward.input.reader.fd);
    splitter_close(&forward.input);
    return result;
}
