/*
 * Messages to and from another program's endpoint: a listener that takes one client, a queue of
 * what has arrived, and a few sends in flight.
 */
#ifndef LIB_UCX_MAILBOX_H
#define LIB_UCX_MAILBOX_H

#include "lib/ucx/route.h"

/* A ucp_listener that takes one client, and refuses the later ones. */
struct acceptor {
    ucp_listener_h handle;
    ucp_conn_request_h request; /* of the first client, once the worker's polls have found one */
    struct sockaddr_storage bound, client;
    uint64_t client_id; /* 0 if the client gave none */
};

/* Fails with CAUSE_PORT_TAKEN if the address is in use. */
int acceptor_open(struct acceptor *acceptor, struct worker *worker, ucs_sock_addr_t address,
                  struct error *err);

void acceptor_close(struct acceptor *acceptor);

/* A larger message is refused. */
#define INBOX_LARGEST_MESSAGE ((size_t)256 << 20)

enum {
    INBOX_GREETING_SIZE = 24
};

/*
 * UCX cannot close one direction, and reports a close and a crash alike. So two ends of cat tell
 * each other how far they are, in the header of an active message. No other program gets a note: a
 * client gives NOTE_MARK as its id, the listener then sends the first note, and the client answers.
 */
#define NOTE_MARK UINT64_C(0x756378746f6f6c31)

/* Its members are little-endian on the wire. */
struct note {
    uint64_t mark;      /* NOTE_MARK, or 0 while there is no note */
    uint64_t has_ended; /* its sender will send no more data */
    uint64_t sent;      /* bytes in all, once it has ended */
    uint64_t written;   /* bytes that its sender has received and passed on */
};

/* A tagged or an active message, or a piece of a stream. */
struct incoming {
    struct incoming *next;
    uint8_t *data;
    size_t length;
    void *descriptor; /* UCX's descriptor of a rendezvous that has not started yet */
    void *request;    /* set while the data is arriving */
};

/* Receives whatever the other program sends, and queues it in order of arrival. */
struct inbox {
    const struct endpoint *endpoint;
    enum route_operation operation; /* the kind that is queued */
    /* Tagged messages are queued only if they match. Until `has_tag` is set, they wait in UCX. */
    bool has_tag;
    ucp_tag_t tag, tag_mask;
    struct incoming *first, *last;
    size_t held;     /* bytes of memory in the queue */
    uint8_t *stream; /* the buffer of the stream's current receive */
    /* The start of the stream, whatever kind is queued. */
    uint8_t greeting[INBOX_GREETING_SIZE];
    size_t greeting_length;
    uint64_t stream_length; /* of all that has come by stream */
    struct note note;       /* the latest */
    uint64_t ignored;       /* tagged messages that did not match, and the tag of the last one */
    ucp_tag_t ignored_tag;
    uint64_t ignored_active; /* active messages with another id */
    struct error failure;
};

/* Call it before the worker is first polled with this endpoint. `am_id` is for ROUTE_AM. */
int inbox_open(struct inbox *inbox, const struct endpoint *endpoint, enum route_operation operation,
               unsigned am_id, struct error *err);

/*
 * Polls the worker, unless the queue is full, which makes the sender wait. Returns 1 if anything
 * happened, 0 if not, or -1.
 */
int inbox_advance(struct inbox *inbox, struct error *err);

bool inbox_is_full(const struct inbox *inbox);

/* Whether anything has come, even if it still waits in UCX. */
bool inbox_has_received(const struct inbox *inbox);

/* Returns the oldest entry if all of it has arrived, and otherwise NULL. */
const struct incoming *inbox_peek(const struct inbox *inbox);
void inbox_pop(struct inbox *inbox);

/* Call it after the endpoint is closed. */
void inbox_close(struct inbox *inbox);

enum {
    OUTBOX_SLOTS = 16
};

/* Sends messages, with a few in flight. The owner sets the first members, and zeroes the rest. */
struct outbox {
    const struct endpoint *endpoint;
    enum route_operation operation;
    ucp_tag_t tag;
    unsigned am_id;
    struct blob am_header;
    struct outgoing {
        void *data, *request;
        size_t length;
    } slots[OUTBOX_SLOTS];
    uint64_t posted, completed;
    size_t bytes_in_flight;
    bool has_lost; /* a message has failed */
};

bool outbox_has_room(const struct outbox *outbox);

/* Starts to send a copy of the data. It needs room, and a length above 0. */
int outbox_send(struct outbox *outbox, const void *data, size_t length, struct error *err);

/* Frees the messages that are done, and returns whether there were any. */
bool outbox_collect(struct outbox *outbox);

static inline bool outbox_is_empty(const struct outbox *outbox)
{
    return outbox->completed == outbox->posted;
}

#endif
