/* The runner of `cat`. It forwards the input to a connection, and what arrives to the output. */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/ucx/mailbox.h"
#include "src/cluster/interface.h"
#include "src/cluster/runner.h"
#include "src/transfer/cat.h"
#include "src/transfer/cat_connection.h"
#include "src/transfer/io.h"

/*
 * Splits the input into messages: by size, by line, or one for each read. The owner opens the
 * reader, sets the next two members, and zeroes the rest.
 */
struct splitter {
    struct reader reader;
    size_t message_size; /* or 0 */
    bool by_line;
    uint8_t *buffer;
    size_t room, begin, end; /* the bytes from `begin` to `end` are not yet in a message */
    size_t searched;         /* this many bytes from `begin` have no newline */
};

static bool splitter_has_ended(const struct splitter *splitter)
{
    return splitter->reader.ended && splitter->begin == splitter->end;
}

#define USUAL_ROOM ((size_t)1 << 20)

/* Returns the length of the next message, or 0 if it is not complete yet. */
static size_t next_length(struct splitter *splitter)
{
    const size_t length = splitter->end - splitter->begin;
    if (splitter->by_line && length > 0) {
        const uint8_t *start = splitter->buffer + splitter->begin;
        const uint8_t *newline =
            memchr(start + splitter->searched, '\n', length - splitter->searched);
        if (newline != NULL)
            return (size_t)(newline - start) + 1;
        splitter->searched = length;
    } else if (length >= splitter->message_size) {
        return splitter->message_size == 0 ? length : splitter->message_size;
    }
    return splitter->reader.ended ? length : 0;
}

static int make_room(struct splitter *splitter, struct error *err)
{
    if (splitter->begin > 0)
        memmove(splitter->buffer, splitter->buffer + splitter->begin,
                splitter->end - splitter->begin);
    splitter->end -= splitter->begin;
    splitter->begin = 0;
    if (splitter->end < splitter->room)
        return 0;
    if (splitter->room >= INBOX_LARGEST_MESSAGE)
        return fail(err, ERROR_USAGE, "a line of %s is longer than the largest message, %zu MiB",
                    splitter->reader.label, INBOX_LARGEST_MESSAGE >> 20);
    const size_t room = MAX(MAX(USUAL_ROOM, splitter->message_size), 2 * splitter->room);
    uint8_t *larger = realloc(splitter->buffer, room);
    if (larger == NULL)
        return fail(err, ERROR_SYSTEM, "there is no memory for a message of %zu bytes", room);
    splitter->buffer = larger;
    splitter->room = room;
    return 0;
}

/* Gives a length of 0 if no whole message is there. The bytes last until the next call. */
static int splitter_next(struct splitter *splitter, struct waits *waits, struct blob *message,
                         struct error *err)
{
    size_t length = next_length(splitter);
    for (bool may_have_more = !splitter->reader.ended; length == 0 && may_have_more;) {
        const ssize_t count =
            make_room(splitter, err) != 0
                ? -1
                : reader_read(&splitter->reader, waits, splitter->buffer + splitter->end,
                              splitter->room - splitter->end, err);
        if (count < 0)
            return -1;
        splitter->end += (size_t)count;
        may_have_more = splitter->end == splitter->room;
        length = next_length(splitter);
    }
    *message = (struct blob){splitter->buffer + splitter->begin, length};
    splitter->begin += length;
    if (length > 0)
        splitter->searched = 0;
    return 0;
}

/* A stream that has no lines and no sizes counts as a whole reply after this much silence. */
#define QUIET_NS NS_PER_S

/* Once all else is done, cat waits this long for the end of its input, or of another cat's. */
#define INPUT_END_NS (200 * NS_PER_MS)

/* While cat writes, it tells another cat this often, so that a slow reader is not a stall. */
#define NOTE_NS (100 * NS_PER_MS)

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
    bool is_terminal, has_dropped, has_closed;
    int64_t moved_at, noted_at;
    int64_t replied_at; /* when the last of --replies came */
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

/* A terminal has no end of its own to wait for, so it ends with the answer. */
static bool has_input_ended(const struct forward *forward)
{
    const struct cat_connection *connection = forward->connection;
    const bool is_answered = connection->options.has_replies
                                 ? connection->options.replies > 0 && has_all_replies(forward)
                                 : connection->inbox.note.sent > 0;
    return splitter_has_ended(&forward->input) || (forward->is_terminal && is_answered);
}

/* Whether the peer is a cat whose input has ended, and nothing of that is still to come. */
static bool has_all_data(const struct forward *forward)
{
    const struct note *peer = &forward->connection->inbox.note;
    return peer->has_ended &&
           (forward->totals->received_bytes >= peer->sent || forward->has_dropped);
}

static struct note make_note(const struct forward *forward)
{
    const bool has_ended = has_input_ended(forward);
    return (struct note){htole64(NOTE_MARK), htole64(has_ended),
                         htole64(has_ended ? forward->totals->sent_bytes : 0),
                         htole64(forward->totals->received_bytes)};
}

static bool has_news(const struct forward *forward)
{
    const struct note note = make_note(forward);
    return cat_connection_has_notes(forward->connection) &&
           memcmp(&note, &forward->connection->last_note, sizeof(note)) != 0;
}

/* One note is in flight at a time, because UCX reads the header until the message is sent. */
static int send_note(struct forward *forward, struct error *err)
{
    struct cat_connection *connection = forward->connection;
    const struct note note = make_note(forward);
    const bool is_due = note.has_ended != connection->last_note.has_ended ||
                        has_all_data(forward) || has_all_replies(forward) ||
                        clock_ns() - forward->noted_at >= NOTE_NS;
    outbox_collect(&connection->notes);
    if (!is_due || !has_news(forward) || !outbox_is_empty(&connection->notes) ||
        is_peer_gone(forward) || forward->has_closed)
        return 0;
    connection->last_note = note;
    forward->noted_at = clock_ns();
    return outbox_send(&connection->notes, "", 1, err);
}

/* send_some() and write_some() return 1 if they made progress, 0 if not, or -1. */
static int send_some(struct forward *forward, struct error *err)
{
    struct outbox *outbox = &forward->connection->outbox;
    struct blob message = {0};
    const bool has_collected = outbox_collect(outbox);
    if (!outbox_has_room(outbox) || has_input_ended(forward) || forward->has_closed)
        return has_collected;
    if (splitter_next(&forward->input, &forward->waits, &message, err) != 0)
        return -1;
    if (message.length == 0)
        return has_collected;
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
    if (!has_all_replies(forward))
        forward->replied_at = clock_ns();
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
    /* Another cat sends no multi-buffer message, whatever its data looks like. */
    if (!forward->is_writing)
        forward->is_header = connection->options.speaks_ucxx &&
                             !cat_connection_has_notes(connection) &&
                             connection->operation == ROUTE_TAG &&
                             ucxx_is_header(&forward->frames, entry->data, entry->length);
    forward->is_writing = true;
    while (!forward->is_header && forward->written < entry->length) {
        const ssize_t count =
            writer_write(&forward->output, &forward->waits, entry->data + forward->written,
                         entry->length - forward->written, err);
        if (count <= 0)
            return (int)count;
        forward->written += (size_t)count;
    }
    count_received(forward, entry);
    inbox_pop(&connection->inbox);
    forward->is_writing = false;
    forward->written = 0;
    return 1;
}

static int check_last_message(const struct forward *forward, struct error *err)
{
    if (forward->connection->inbox.first == NULL && !ucxx_is_within_message(&forward->frames))
        return 0;
    return fail(err, ERROR_PEER, "lost " THE_PEER " in the middle of a message");
}

/* UCX reports a close and a crash alike. So the peer's exit is an error only if work remains. */
static int check_end(const struct forward *forward, struct error *err)
{
    const struct cat_connection *connection = forward->connection;
    const struct msg_cat_open *options = &connection->options;
    const struct note *peer = &connection->inbox.note;
    const bool is_unconfirmed = cat_connection_has_notes(connection) && !options->has_replies &&
                                peer->written < forward->totals->sent_bytes;
    if (check_last_message(forward, err) != 0)
        return -1;
    if (connection->outbox.has_lost || !outbox_is_empty(&connection->outbox) || is_unconfirmed ||
        !(splitter_has_ended(&forward->input) || forward->is_terminal))
        return fail(err, ERROR_PEER, THE_PEER " closed or died before it had all of the input%s",
                    forward->totals->sent_bytes == 0
                        ? "; give this end </dev/null if it only receives"
                        : "");
    if (options->has_replies && !has_all_replies(forward))
        return fail(err, ERROR_PEER,
                    THE_PEER " did not reply in full: it closed or died after %" PRIu64
                             " of %" PRIu64 " replies",
                    forward->totals->received_messages, options->replies);
    if (!options->has_replies && peer->mark != 0 && !has_all_data(forward))
        return fail(err, ERROR_PEER,
                    THE_PEER " failed or died before it had sent all of its input");
    return 0;
}

/* With all replies in, this decides whether more may be on its way. */
static bool expects_more(const struct forward *forward)
{
    const struct cat_connection *connection = forward->connection;
    const struct msg_cat_open *options = &connection->options;
    if (connection->inbox.note.has_ended)
        return !has_all_data(forward);
    if (connection->operation == ROUTE_STREAM && options->replies > 0 && !options->by_line &&
        options->message_size == 0)
        return clock_ns() - forward->moved_at < QUIET_NS;
    return cat_connection_has_notes(connection) && clock_ns() - forward->replied_at < INPUT_END_NS;
}

/* Silence proves nothing. Only a count of replies, the peer's note or its close ends the wait. */
static bool is_done(const struct forward *forward)
{
    const struct cat_connection *connection = forward->connection;
    const bool is_drained = has_input_ended(forward) && outbox_is_empty(&connection->outbox) &&
                            connection->inbox.first == NULL;
    if (inbox_peek(&connection->inbox) != NULL)
        return false;
    if (forward->has_closed)
        return true;
    if (is_peer_gone(forward))
        return is_drained || clock_ns() - forward->moved_at >= INPUT_END_NS;
    if (!is_drained || ucxx_is_within_message(&forward->frames) || has_news(forward))
        return false;
    if (has_all_replies(forward))
        return !expects_more(forward);
    return has_all_data(forward) && (connection->options.has_replies || forward->has_dropped ||
                                     connection->inbox.note.written >= forward->totals->sent_bytes);
}

/* Whether silence counts towards the timeout. It does not for an end that only receives. */
static bool has_deadline(const struct forward *forward)
{
    const struct cat_connection *connection = forward->connection;
    if (inbox_peek(&connection->inbox) != NULL)
        return false;
    if (!outbox_is_empty(&connection->outbox) || connection->inbox.first != NULL ||
        ucxx_is_within_message(&forward->frames))
        return true;
    if (has_input_ended(forward))
        return connection->options.has_replies || forward->totals->sent_bytes > 0;
    return connection->options.replies > 0 && has_all_replies(forward);
}

/* Returns 1 while there is more to do, 0 when it is done, or -1. */
static int step(struct forward *forward, struct error *err)
{
    struct cat_connection *connection = forward->connection;
    struct waits *waits = &forward->waits;
    waits->count = 0;
    const int arrived = inbox_advance(&connection->inbox, err);
    forward->has_dropped = cat_connection_count_dropped(connection, forward->totals);
    connection->shm->is_idle = true;
    const int wrote = arrived < 0 ? -1 : write_some(forward, err);
    const int noted = wrote < 0 ? -1 : send_note(forward, err);
    const int sent = noted < 0 ? -1 : send_some(forward, err);
    connection->shm->is_idle = !has_deadline(forward);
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

static int run_steps(struct forward *forward, struct error *err)
{
    int result = 1;
    while (result > 0)
        result = step(forward, err);
    forward->connection->shm->is_idle = false;
    return result;
}

/* Dropped messages explain whatever else is amiss, so the caller reports those instead. */
static int run_and_close(struct forward *forward, struct error *err)
{
    struct error outcome = {0};
    if (run_steps(forward, err) != 0)
        return -1;
    if (check_end(forward, &outcome) != 0 && is_peer_gone(forward) && !forward->has_dropped)
        return error_copy(err, &outcome);
    /* Closing delivers the last note, and may bring in more data. */
    endpoint_close(&forward->connection->endpoint);
    forward->has_closed = true;
    if (run_steps(forward, err) != 0)
        return -1;
    check_last_message(forward, &outcome);
    return outcome.kind == ERROR_NONE || forward->has_dropped ? 0 : error_copy(err, &outcome);
}

/*
 * Sets the counts in `totals`, and closes the endpoint. "WHEN IT ENDS" in ucxtool-cat(1) says when
 * it returns. If the counts show dropped messages, the caller must fail.
 */
static int forward_run(struct cat_connection *connection, struct msg_cat_moved *totals,
                       struct error *err)
{
    const struct job *job = &connection->shm->job;
    struct forward forward = {connection,
                              totals,
                              .input = {.message_size = connection->options.message_size,
                                        .by_line = connection->options.by_line},
                              .is_terminal = isatty(job->fd[JOB_INPUT]),
                              .moved_at = clock_ns(),
                              .replied_at = clock_ns()};
    if (reader_open(&forward.input.reader, job, err) != 0 ||
        writer_open(&forward.output, job, err) != 0)
        return -1;
    const int result = run_and_close(&forward, err);
    free(forward.input.buffer);
    return result;
}

static struct cat_connection own_connection;

static int handle_open(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    runner->state = RUNNER_PREPARED;
    runner_allow_time(runner, 0);
    if (cat_connection_open(&own_connection, runner->shm, &order->cat_open, err) != 0)
        return -1;
    runner->reply = MSG_ENCODE(MSG_CAT_OPENED, .cat_opened = {own_connection.address.port});
    return 0;
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    const struct cat_connection *cat = &own_connection;
    char address[ADDRESS_TEXT_SIZE];
    cJSON *transports = NULL;
    runner->state = RUNNER_CONNECTED;
    if (cat_connection_establish(&own_connection, err) != 0 ||
        tcp_sockets_close_ports(&runner->shm->job, err) != 0)
        return -1;
    runner->reply =
        MSG_ENCODE(MSG_CAT_CONNECTED,
                   .cat_connected = {runner_describe_route(runner, &cat->route, &transports),
                                     address_format(&cat->address, address),
                                     (uint64_t)cat->connect_ns, cat->hello});
    cJSON_Delete(transports);
    return 0;
}

static int handle_move(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct cat_connection *cat = &own_connection;
    const struct inbox *inbox = &cat->inbox;
    struct msg_cat_moved totals = {0};
    uint64_t tag = 0;
    runner->state = RUNNER_MOVED;
    if (!cat->options.probes && forward_run(cat, &totals, err) != 0)
        return -1;
    endpoint_close(&cat->endpoint);
    totals.hello = ucxx_read_hello(inbox->greeting, inbox->greeting_length, &tag);
    runner->reply = MSG_ENCODE(MSG_CAT_MOVED, .cat_moved = totals);
    return 0;
}

static const struct msg_handler cat_orders[] = {
    {MSG_CAT_OPEN, RUNNER_NEW, handle_open},
    {MSG_CAT_CONNECT, RUNNER_PREPARED, handle_connect},
    {MSG_CAT_MOVE, RUNNER_CONNECTED, handle_move},
    {0},
};

static void close_runner(const struct runner *runner)
{
    (void)runner;
    cat_connection_close(&own_connection);
}

void cat_runner_start(struct runner *runner)
{
    runner->orders = cat_orders;
    runner->close = close_runner;
}
