#include "src/transfer/cat_connection.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <openssl/sha.h>

#include "lib/clock.h"
#include "lib/p2p/chunk_ring.h"
#include "lib/ucx/request.h"

enum {
    FRAMES_IN_HEADER = 100
};

struct __attribute__((packed)) multi_header {
    uint8_t has_next;
    uint64_t count;
    int32_t is_on_gpu[FRAMES_IN_HEADER];
    uint64_t sizes[FRAMES_IN_HEADER];
};

/* UCXX hashes Python's text for a tuple of numbers. */
static uint64_t hash_text(const char *text)
{
    uint8_t digest[SHA_DIGEST_LENGTH];
    uint64_t word = 0;
    SHA1((const uint8_t *)text, strlen(text), digest);
    memcpy(&word, digest, sizeof(word));
    return be64toh(word);
}

static uint64_t hash_one(uint64_t value)
{
    char text[32];
    snprintf(text, sizeof(text), "(%" PRIu64 ",)", value);
    return hash_text(text);
}

static uint64_t hash_two(uint64_t first, uint64_t second)
{
    char text[48];
    snprintf(text, sizeof(text), "(%" PRIu64 ", %" PRIu64 ")", first, second);
    return hash_text(text);
}

enum ucxx_hello ucxx_read_hello(const uint8_t *bytes, size_t length, uint64_t *tag)
{
    uint64_t words[UCXX_HELLO_WORDS] = {0};
    memcpy(words, bytes, length < sizeof(words) ? length : sizeof(words));
    *tag = words[0];
    if (length >= 2 * sizeof(*words) && words[1] == hash_one(words[0]))
        return UCXX_SHORT;
    if (length < sizeof(words))
        return UCXX_INCOMPLETE;
    return words[2] == hash_two(words[0], words[1]) ? UCXX_LONG : UCXX_INVALID;
}

/* Makes a long hello. Its first two words are a short hello, and the second is the control tag. */
static void ucxx_make_hello(uint64_t tag, uint64_t words[static UCXX_HELLO_WORDS])
{
    words[0] = tag;
    words[1] = hash_one(tag);
    words[2] = hash_two(words[0], words[1]);
}

/* Converts the tag that a program gives to send() or recv() into the tag on the wire. */
static uint64_t ucxx_user_tag(uint64_t base, uint64_t user_tag)
{
    /* UCXX first takes Python's hash() of the user's tag, which is this remainder. */
    return hash_two(base, user_tag % ((UINT64_C(1) << 61) - 1));
}

/* Nothing marks a header, so every one of its members must be as UCXX writes it. */
static bool is_valid(const struct multi_header *header)
{
    bool valid = header->count >= 1 && header->count <= FRAMES_IN_HEADER &&
                 header->has_next <= (header->count == FRAMES_IN_HEADER);
    for (size_t i = 0; i < FRAMES_IN_HEADER && valid; i++)
        valid = i < header->count ? header->is_on_gpu[i] == 0 || header->is_on_gpu[i] == 1
                                  : header->is_on_gpu[i] == 0 && header->sizes[i] == 0;
    return valid;
}

bool ucxx_is_header(struct ucxx_frames *frames, const uint8_t *data, size_t length)
{
    struct multi_header header = {0};
    if (frames->left > 0 && !frames->expects_header) {
        frames->left--;
        return false;
    }
    if (length == sizeof(header))
        memcpy(&header, data, sizeof(header));
    const bool valid = is_valid(&header);
    *frames = valid ? (struct ucxx_frames){frames->left + header.count, header.has_next != 0}
                    : (struct ucxx_frames){0};
    return valid;
}

#define SLEEP_NS (10 * NS_PER_MS)

/* UCXX itself waits this long for a hello. A probe waits less, since most programs send none. */
#define HELLO_NS (5 * NS_PER_S)
#define PROBE_HELLO_NS NS_PER_S

#define LARGE_MESSAGE ((size_t)4 << 20)

static int listen_or_connect(struct cat_connection *connection, struct error *err)
{
    struct addrinfo *target = NULL;
    if (address_resolve(&connection->address, NEVER, &target, err) != 0)
        return -1;
    const ucs_sock_addr_t address = {target->ai_addr, target->ai_addrlen};
    const int result =
        connection->options.listens
            ? acceptor_open(&connection->acceptor, &connection->worker, address, err)
            : endpoint_connect(&connection->endpoint, &connection->worker, address, err);
    freeaddrinfo(target);
    return result;
}

int cat_connection_open(struct cat_connection *connection, struct runner_shm *shm,
                        const struct msg_cat_open *options, struct error *err)
{
    /* A peer refuses an endpoint that lacks any of the peer's features, or its error handling. */
    const struct worker_options worker_options = {
        .features = UCP_FEATURE_TAG | UCP_FEATURE_STREAM | UCP_FEATURE_AM,
        .params = {.sleeps = true, .handles_peer_errors = true},
        .progress = &shm->progress,
        .client_id = NOTE_MARK};
    *connection = (struct cat_connection){shm, *options, job_mode(&shm->job)->chunk_ops->operation,
                                          .address.port = (uint16_t)options->port};
    snprintf(connection->address.host, sizeof(connection->address.host), "%s", options->host);
    if (worker_open(&connection->worker, &worker_options, err) != 0 ||
        (options->listens && listen_or_connect(connection, err) != 0))
        return -1;
    if (options->listens)
        connection->address = address_from((const struct sockaddr *)&connection->acceptor.bound);
    return 0;
}

static void poll_or_sleep(struct cat_connection *connection)
{
    struct pollfd event;
    if (!worker_poll(&connection->worker))
        worker_await(&connection->worker, &event, 0, 0, SLEEP_NS);
}

static int accept_client(struct cat_connection *connection, struct error *err)
{
    struct acceptor *acceptor = &connection->acceptor;
    connection->shm->is_idle = true;
    while (acceptor->request == NULL)
        poll_or_sleep(connection);
    connection->shm->is_idle = false;
    connection->address = address_from((const struct sockaddr *)&acceptor->client);
    return endpoint_accept(&connection->endpoint, &connection->worker, acceptor->request, err);
}

/* The worker records a failure. */
static void send_hello(struct cat_connection *connection, uint64_t tag, size_t words)
{
    const ucp_request_param_t params = {0};
    uint64_t hello[UCXX_HELLO_WORDS];
    ucxx_make_hello(tag, hello);
    connection->control_tag = hello[1];
    request_finish(&connection->worker, endpoint_stream_send(&connection->endpoint, hello,
                                                             words * sizeof(*hello), &params));
}

/* Returns the peer's tag. */
static uint64_t await_hello(struct cat_connection *connection, int64_t timeout)
{
    const struct inbox *inbox = &connection->inbox;
    const int64_t deadline = clock_ns() + timeout;
    uint64_t tag = 0;
    connection->shm->busy_until = deadline + NS_PER_S;
    while ((connection->hello = ucxx_read_hello(inbox->greeting, inbox->greeting_length, &tag)) ==
               UCXX_INCOMPLETE &&
           connection->worker.status == UCS_OK && clock_ns() < deadline)
        poll_or_sleep(connection);
    return tag;
}

static int fail_without_hello(const struct cat_connection *connection, struct error *err)
{
    const char *problem = connection->inbox.greeting_length > 0 ? "sent data that is not a hello"
                          : connection->worker.status != UCS_OK ? "closed before it sent a hello"
                                                                : "sent no hello";
    return fail(err, ERROR_PEER,
                "UCX connected, but " THE_PEER
                " %s; if it does not use UCXX, leave out --dialect ucxx",
                problem);
}

/* The listener sends first. Its long hello also works for a client that reads only a short one. */
static int exchange_hellos(struct cat_connection *connection, struct error *err)
{
    const struct msg_cat_open *options = &connection->options;
    const int64_t timeout =
        MIN(options->probes ? PROBE_HELLO_NS : HELLO_NS, connection->shm->job.timeout);
    const uint64_t own_tag = (uint64_t)clock_read_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
    if (options->listens)
        send_hello(connection, own_tag, UCXX_HELLO_WORDS);
    const uint64_t peer_tag = await_hello(connection, timeout);
    if (!ucxx_is_hello(connection->hello))
        return options->speaks_ucxx ? fail_without_hello(connection, err) : 0;
    if (!options->listens)
        send_hello(connection, own_tag, UCXX_HELLO_WORDS - (connection->hello == UCXX_SHORT));
    connection->inbox.tag = options->has_tag ? ucxx_user_tag(own_tag, options->tag) : own_tag;
    connection->inbox.tag_mask = UINT64_MAX;
    connection->outbox.tag = options->has_tag ? ucxx_user_tag(peer_tag, options->tag) : peer_tag;
    return 0;
}

static void find_route(struct cat_connection *connection)
{
    const struct route_query small = {.operation = ROUTE_AM};
    const struct route_query large = {.operation = ROUTE_TAG, .length = LARGE_MESSAGE};
    struct route more;
    if (connection->worker.status != UCS_OK)
        return;
    route_describe(&connection->route, &connection->endpoint, NULL, &small);
    route_describe(&more, &connection->endpoint, NULL, &large);
    route_merge(&connection->route, &more);
}

/* The listener's first note goes before its flush, so the client has it whatever fails later. */
static int open_notes(struct cat_connection *connection, struct error *err)
{
    connection->notes =
        (struct outbox){&connection->endpoint, ROUTE_AM,
                        .am_header = {&connection->last_note, sizeof(connection->last_note)}};
    if (!cat_connection_has_notes(connection))
        return 0;
    connection->last_note.mark = htole64(NOTE_MARK);
    return outbox_send(&connection->notes, "", 1, err);
}

int cat_connection_establish(struct cat_connection *connection, struct error *err)
{
    static uint8_t ucxx_header[UCXX_AM_HEADER_SIZE];
    const struct msg_cat_open *options = &connection->options;
    if (options->listens && accept_client(connection, err) != 0)
        return -1;
    const int64_t began = clock_ns();
    if ((!options->listens && listen_or_connect(connection, err) != 0) ||
        inbox_open(&connection->inbox, &connection->endpoint, connection->operation,
                   (unsigned)options->am_id, err) != 0)
        return -1;
    connection->inbox.tag = options->tag;
    connection->inbox.tag_mask = options->tag_mask;
    connection->outbox = (struct outbox){
        &connection->endpoint, connection->operation, options->tag, (unsigned)options->am_id,
        .am_header = {ucxx_header, options->speaks_ucxx ? sizeof(ucxx_header) : 0}};
    if (open_notes(connection, err) != 0)
        return -1;
    /* The peer may send all its data and close before the flush returns. That is not an error. */
    if (endpoint_flush(&connection->endpoint) != 0 && !options->listens &&
        !inbox_has_received(&connection->inbox))
        return worker_check(&connection->worker, "connecting", err);
    connection->connect_ns = clock_ns() - began;
    acceptor_close(&connection->acceptor);
    find_route(connection);
    if ((options->speaks_ucxx || options->probes) && exchange_hellos(connection, err) != 0)
        return -1;
    connection->inbox.has_tag = true;
    return 0;
}

bool cat_connection_has_notes(const struct cat_connection *connection)
{
    return connection->acceptor.client_id == NOTE_MARK || connection->inbox.note.mark != 0;
}

bool cat_connection_count_dropped(const struct cat_connection *connection,
                                  struct msg_cat_moved *totals)
{
    const struct inbox *inbox = &connection->inbox;
    const bool is_close = inbox->ignored > 0 && connection->hello == UCXX_LONG &&
                          inbox->ignored_tag == connection->control_tag;
    const size_t hello_length = connection->options.speaks_ucxx ? INBOX_GREETING_SIZE : 0;
    totals->ignored = inbox->ignored - is_close;
    totals->ignored_tag = inbox->ignored_tag;
    totals->ignored_active = inbox->ignored_active;
    totals->has_stream_data =
        connection->operation != ROUTE_STREAM && inbox->stream_length > hello_length;
    return totals->ignored > 0 || totals->ignored_active > 0 || totals->has_stream_data;
}

void cat_connection_close(struct cat_connection *connection)
{
    outbox_collect(&connection->outbox);
    outbox_collect(&connection->notes);
    inbox_close(&connection->inbox);
    acceptor_close(&connection->acceptor);
    worker_close(&connection->worker);
}
