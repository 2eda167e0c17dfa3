#include "lib/ucx/mailbox.h"

#include <endian.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void on_request(ucp_conn_request_h request, void *context)
{
    struct acceptor *acceptor = context;
    ucp_conn_request_attr_t attributes = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR |
                                                        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};
    if (acceptor->request != NULL) {
        ucp_listener_reject(acceptor->handle, request);
        return;
    }
    acceptor->request = request;
    if (ucp_conn_request_query(request, &attributes) != UCS_OK)
        return;
    acceptor->client = attributes.client_address;
    acceptor->client_id = attributes.client_id;
}

int acceptor_open(struct acceptor *acceptor, struct worker *worker, ucs_sock_addr_t address,
                  struct error *err)
{
    const ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                          .sockaddr = address,
                                          .conn_handler = {on_request, acceptor}};
    ucp_listener_attr_t attributes = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    *acceptor = (struct acceptor){0};
    ucs_status_t status = ucp_listener_create(worker->handle, &params, &acceptor->handle);
    if (status == UCS_OK)
        status = ucp_listener_query(acceptor->handle, &attributes);
    acceptor->bound = attributes.sockaddr;
    if (status == UCS_ERR_BUSY)
        return fail_because(err, ERROR_SYSTEM, CAUSE_PORT_TAKEN, "the port is in use");
    return status == UCS_OK ? 0 : fail(err, ERROR_SYSTEM, "%s", ucs_status_string(status));
}

void acceptor_close(struct acceptor *acceptor)
{
    if (acceptor->handle != NULL)
        ucp_listener_destroy(acceptor->handle);
    acceptor->handle = NULL;
}

#define STREAM_PIECE ((size_t)256 << 10)
#define FULL ((size_t)8 << 20)

/* The worker must be polled while a large message arrives, so eager messages can accumulate. */
#define MOST_HELD (2 * INBOX_LARGEST_MESSAGE)

static const ucp_request_param_t no_params;

/* Returns NULL, and records why, if the message cannot be taken. */
static struct incoming *push(struct inbox *inbox, size_t length)
{
    struct error *failure = &inbox->failure;
    if (length > INBOX_LARGEST_MESSAGE)
        error_set(failure, ERROR_REFUSED,
                  THE_PEER " sent a message of %zu bytes, and the most that is taken is %zu MiB",
                  length, INBOX_LARGEST_MESSAGE >> 20);
    else if (inbox->held > MOST_HELD)
        error_set(failure, ERROR_REFUSED,
                  THE_PEER " sends faster than the output is read, and %zu MiB are waiting",
                  MOST_HELD >> 20);
    struct incoming *entry = failure->kind == ERROR_NONE ? calloc(1, sizeof(*entry)) : NULL;
    if (entry == NULL) {
        error_set(failure, ERROR_SYSTEM, "out of memory");
        return NULL;
    }
    entry->length = length;
    inbox->held += sizeof(*entry);
    *(inbox->first == NULL ? &inbox->first : &inbox->last->next) = entry;
    return inbox->last = entry;
}

static bool allocate(struct inbox *inbox, struct incoming *entry)
{
    entry->data = malloc(MAX(entry->length, 1));
    if (entry->data == NULL)
        error_set(&inbox->failure, ERROR_SYSTEM, "there is no memory for a message");
    inbox->held += entry->data == NULL ? 0 : entry->length;
    return entry->data != NULL;
}

static void push_copy(struct inbox *inbox, const void *data, size_t length)
{
    struct incoming *entry = push(inbox, length);
    if (entry != NULL && allocate(inbox, entry) && length > 0)
        memcpy(entry->data, data, length);
}

static void take_stream(struct inbox *inbox, size_t length)
{
    const size_t greeted = MIN(length, INBOX_GREETING_SIZE - inbox->greeting_length);
    memcpy(inbox->greeting + inbox->greeting_length, inbox->stream, greeted);
    inbox->greeting_length += greeted;
    inbox->stream_length += length;
    if (inbox->operation == ROUTE_STREAM)
        push_copy(inbox, inbox->stream, length);
}

static void receive_stream(struct inbox *inbox);

static void on_stream(void *request, ucs_status_t status, size_t length, void *context)
{
    ucp_request_free(request);
    if (status != UCS_OK)
        return;
    take_stream(context, length);
    receive_stream(context);
}

/* When the peer closes, UCX drops the stream's unclaimed data. So a receive is always posted. */
static void receive_stream(struct inbox *inbox)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                        UCP_OP_ATTR_FIELD_USER_DATA,
                                        .cb.recv_stream = on_stream,
                                        .user_data = inbox};
    size_t length = 0;
    while (inbox->endpoint->handle != NULL &&
           ucp_stream_recv_nbx(inbox->endpoint->handle, inbox->stream, STREAM_PIECE, &length,
                               &params) == NULL)
        take_stream(inbox, length);
}

static bool take_note(struct inbox *inbox, const void *header, size_t length)
{
    struct note note;
    if (length != sizeof(note))
        return false;
    memcpy(&note, header, sizeof(note));
    if (le64toh(note.mark) != NOTE_MARK)
        return false;
    inbox->note = (struct note){NOTE_MARK, le64toh(note.has_ended), le64toh(note.sent),
                                le64toh(note.written)};
    return true;
}

static ucs_status_t on_am(void *context, const void *header, size_t header_length, void *data,
                          size_t length, const ucp_am_recv_param_t *params)
{
    if (take_note(context, header, header_length))
        return UCS_OK;
    if ((params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
        push_copy(context, data, length);
        return UCS_OK;
    }
    struct incoming *entry = push(context, length);
    if (entry == NULL)
        return UCS_ERR_REJECTED;
    entry->descriptor = data;
    return UCS_INPROGRESS;
}

static ucs_status_t on_other_am(void *context, const void *header, size_t header_length, void *data,
                                size_t length, const ucp_am_recv_param_t *params)
{
    (void)data, (void)length, (void)params;
    struct inbox *inbox = context;
    if (!take_note(inbox, header, header_length))
        inbox->ignored_active++;
    return UCS_OK;
}

int inbox_open(struct inbox *inbox, const struct endpoint *endpoint, enum route_operation operation,
               unsigned am_id, struct error *err)
{
    *inbox = (struct inbox){endpoint, operation, .stream = malloc(STREAM_PIECE)};
    if (inbox->stream == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    receive_stream(inbox);
    /* UCX drops a message whose id has no handler, and 1.13 may crash on it. */
    for (unsigned id = UINT16_MAX; id != UINT_MAX; id--)
        if (worker_on_am(endpoint->worker, id,
                         operation == ROUTE_AM && id == am_id ? on_am : on_other_am, inbox,
                         err) != 0)
            return -1;
    return 0;
}

static void note_status(struct inbox *inbox, const struct incoming *entry, ucs_status_t status)
{
    if (status != UCS_OK)
        error_set(&inbox->failure, ERROR_PEER,
                  "lost " THE_PEER " in the middle of a message of %zu bytes: %s", entry->length,
                  ucs_status_string(status));
}

static void note_posted(struct inbox *inbox, struct incoming *entry, ucs_status_ptr_t posted)
{
    entry->descriptor = NULL;
    entry->request = UCS_PTR_IS_PTR(posted) ? posted : NULL;
    if (entry->request == NULL)
        note_status(inbox, entry, UCS_PTR_STATUS(posted));
}

/* A message that does not match is received with length 0. Otherwise UCX would keep it. */
static bool take_tagged(struct inbox *inbox)
{
    ucp_worker_h worker = inbox->endpoint->worker->handle;
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message = ucp_tag_probe_nb(worker, 0, 0, 1, &info);
    if (message == NULL)
        return false;
    const bool matches =
        inbox->operation == ROUTE_TAG && ((info.sender_tag ^ inbox->tag) & inbox->tag_mask) == 0;
    struct incoming *entry = matches ? push(inbox, info.length) : NULL;
    if (entry != NULL && allocate(inbox, entry)) {
        note_posted(inbox, entry,
                    ucp_tag_msg_recv_nbx(worker, entry->data, entry->length, message, &no_params));
        return true;
    }
    ucs_status_ptr_t dropped = ucp_tag_msg_recv_nbx(worker, NULL, 0, message, &no_params);
    if (UCS_PTR_IS_PTR(dropped))
        ucp_request_free(dropped);
    inbox->ignored++;
    inbox->ignored_tag = info.sender_tag;
    return true;
}

static bool advance_first(struct inbox *inbox)
{
    struct incoming *entry = inbox->first;
    if (entry != NULL && entry->descriptor != NULL && allocate(inbox, entry)) {
        note_posted(inbox, entry,
                    endpoint_am_recv(inbox->endpoint, entry->descriptor, entry->data, entry->length,
                                     &no_params));
        return true;
    }
    if (entry == NULL || entry->request == NULL ||
        ucp_request_check_status(entry->request) == UCS_INPROGRESS)
        return false;
    note_status(inbox, entry, ucp_request_check_status(entry->request));
    ucp_request_free(entry->request);
    entry->request = NULL;
    return true;
}

bool inbox_is_full(const struct inbox *inbox)
{
    return inbox->held >= FULL && inbox_peek(inbox) != NULL;
}

bool inbox_has_received(const struct inbox *inbox)
{
    ucp_tag_recv_info_t info;
    return inbox->first != NULL || inbox->greeting_length > 0 ||
           ucp_tag_probe_nb(inbox->endpoint->worker->handle, 0, 0, 0, &info) != NULL;
}

static bool take_tagged_until_full(struct inbox *inbox)
{
    bool has_taken = false;
    while (inbox->has_tag && inbox->held < FULL && inbox->failure.kind == ERROR_NONE &&
           take_tagged(inbox))
        has_taken = true;
    return has_taken;
}

/* One poll may bring many tagged messages, which UCX keeps without limit. So those go first. */
int inbox_advance(struct inbox *inbox, struct error *err)
{
    bool has_moved = take_tagged_until_full(inbox);
    has_moved |= !inbox_is_full(inbox) && worker_poll(inbox->endpoint->worker);
    has_moved |= take_tagged_until_full(inbox);
    has_moved |= advance_first(inbox);
    return inbox->failure.kind != ERROR_NONE ? error_copy(err, &inbox->failure) : has_moved;
}

const struct incoming *inbox_peek(const struct inbox *inbox)
{
    const struct incoming *entry = inbox->first;
    return entry != NULL && entry->data != NULL && entry->request == NULL ? entry : NULL;
}

void inbox_pop(struct inbox *inbox)
{
    struct incoming *entry = inbox->first;
    inbox->first = entry->next;
    inbox->held -= sizeof(*entry) + (entry->data == NULL ? 0 : entry->length);
    free(entry->data);
    free(entry);
}

void inbox_close(struct inbox *inbox)
{
    while (inbox->first != NULL) {
        if (inbox->first->request != NULL)
            ucp_request_free(inbox->first->request);
        if (inbox->first->descriptor != NULL)
            ucp_am_data_release(inbox->endpoint->worker->handle, inbox->first->descriptor);
        inbox_pop(inbox);
    }
    free(inbox->stream);
    inbox->stream = NULL;
}

#define MOST_IN_FLIGHT ((size_t)4 << 20)

bool outbox_has_room(const struct outbox *outbox)
{
    return outbox->posted - outbox->completed < OUTBOX_SLOTS &&
           outbox->bytes_in_flight < MOST_IN_FLIGHT;
}

static ucs_status_ptr_t post(const struct outbox *outbox, const void *data, size_t length)
{
    /* With this flag, the peer's handler learns which endpoint to answer. */
    static const ucp_request_param_t with_reply = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                   .flags = UCP_AM_SEND_FLAG_REPLY};
    if (outbox->operation == ROUTE_TAG)
        return endpoint_tag_send(outbox->endpoint, data, length, outbox->tag, &no_params);
    if (outbox->operation == ROUTE_STREAM)
        return endpoint_stream_send(outbox->endpoint, data, length, &no_params);
    return endpoint_am_send(outbox->endpoint, outbox->am_id, outbox->am_header.bytes,
                            outbox->am_header.length, data, length, &with_reply);
}

int outbox_send(struct outbox *outbox, const void *data, size_t length, struct error *err)
{
    void *copy = malloc(length);
    if (copy == NULL)
        return fail(err, ERROR_SYSTEM, "there is no memory for a message of %zu bytes", length);
    memcpy(copy, data, length);
    outbox->slots[outbox->posted++ % OUTBOX_SLOTS] =
        (struct outgoing){copy, post(outbox, copy, length), length};
    outbox->bytes_in_flight += length;
    return 0;
}

bool outbox_collect(struct outbox *outbox)
{
    const uint64_t before = outbox->completed;
    for (; !outbox_is_empty(outbox); outbox->completed++) {
        const struct outgoing *oldest = &outbox->slots[outbox->completed % OUTBOX_SLOTS];
        const bool has_request = UCS_PTR_IS_PTR(oldest->request);
        const ucs_status_t status = has_request ? ucp_request_check_status(oldest->request)
                                                : UCS_PTR_STATUS(oldest->request);
        if (status == UCS_INPROGRESS)
            break;
        if (has_request)
            ucp_request_free(oldest->request);
        if (status != UCS_OK) {
            outbox->has_lost = true;
            worker_fail(outbox->endpoint->worker, status);
        }
        outbox->bytes_in_flight -= oldest->length;
        free(oldest->data);
    }
    return outbox->completed != before;
}
