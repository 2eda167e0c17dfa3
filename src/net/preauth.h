/*
 * Connections that have yet to prove the key. They cost a slot and no process, and the oldest
 * gives way when the slots run out, so strangers cannot lock a client out.
 */
#ifndef SRC_NET_PREAUTH_H
#define SRC_NET_PREAUTH_H

#include <poll.h>

#include "src/net/channel.h"
#include "src/net/key.h"

enum {
    PREAUTH_SLOTS = 512
};

struct pending {
    struct channel channel; /* closed in a free slot */
    int64_t deadline;
    uint64_t host; /* a hash of its address */
    char nonce[KEY_TOKEN_SIZE];
};

struct preauth {
    struct key key;
    int64_t timeout;
    size_t slots; /* in use or usable: fewer than PREAUTH_SLOTS under a low descriptor limit */
    int64_t quiet_until; /* how far the logged refusals have used up their allowance */
    uint64_t unlogged;
    struct pending connections[PREAUTH_SLOTS];
};

/* Takes the slots that the limit on open files allows, beside `reserved` other descriptors. */
int preauth_open(struct preauth *preauth, int64_t timeout, size_t reserved, struct error *err);

/* Accepts one connection and challenges it. */
void preauth_admit(struct preauth *preauth, int listening_fd);

/* Fills one entry for each slot. */
void preauth_watch(const struct preauth *preauth, struct pollfd *fds);

/* Reads from a pending connection. Returns true, and hands its connection over, once it has proved
 * the key. */
bool preauth_hear(struct preauth *preauth, struct pending *pending, struct channel *proven);

/* Drops pending connections whose time is up. Returns the next deadline. */
int64_t preauth_expire(struct preauth *preauth);

/* Tells a connection why it is refused, and closes it. Past a rate, refusals are only counted. */
void preauth_turn_away(struct preauth *preauth, struct channel *channel, const struct error *why);

/* Closes every connection, and wipes the key. It may be called again. */
void preauth_close(struct preauth *preauth);

#endif
