/*
 * Connections that have yet to prove the key. They cost a slot and no process, and the oldest
 * gives way when the slots run out, so strangers cannot lock a client out.
 */
#ifndef SRC_SERVE_LOBBY_H
#define SRC_SERVE_LOBBY_H

#include <poll.h>

#include "src/peer/channel.h"
#include "src/peer/key.h"

enum {
    LOBBY_SLOTS = 512
};

struct guest {
    struct channel channel; /* closed in a free slot */
    int64_t deadline;
    uint64_t host; /* a hash of its address */
    char nonce[KEY_TOKEN_SIZE];
};

struct lobby {
    struct key key;
    int64_t timeout;
    size_t slots;        /* in use or usable: fewer than LOBBY_SLOTS under a low descriptor limit */
    int64_t quiet_until; /* how far the logged refusals have used up their allowance */
    uint64_t unlogged;
    struct guest guests[LOBBY_SLOTS];
};

/* Takes the slots that the limit on open files allows, beside `reserved` other descriptors. */
int lobby_open(struct lobby *lobby, int64_t timeout, size_t reserved, struct error *err);

/* Accepts one connection and challenges it. */
void lobby_admit(struct lobby *lobby, int listening_fd);

/* Fills one entry for each slot. */
void lobby_watch(const struct lobby *lobby, struct pollfd *fds);

/* Reads from a guest. Returns true, and hands its connection over, once it has proved the key. */
bool lobby_hear(struct lobby *lobby, struct guest *guest, struct channel *proven);

/* Drops guests whose time is up. Returns the next deadline. */
int64_t lobby_expire(struct lobby *lobby);

/* Tells a connection why it is refused, and closes it. Past a rate, refusals are only counted. */
void lobby_turn_away(struct lobby *lobby, struct channel *channel, const struct error *why);

/* Closes every connection, and wipes the key. It may be called again. */
void lobby_close(struct lobby *lobby);

#endif
