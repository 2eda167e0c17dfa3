/* Sends messages to another program's endpoint, with a few in flight. */
#ifndef LIB_UCX_OUTBOX_H
#define LIB_UCX_OUTBOX_H

#include "lib/ucx/route.h"

enum {
    OUTBOX_SLOTS = 16
};

/* The owner sets the first members, and zeroes the rest. */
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
