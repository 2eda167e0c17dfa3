/*
 * Accepts connections, and holds them until they have proved the key. Until then each costs a slot
 * and no process. The oldest gives way when the slots run out, so strangers cannot lock a client
 * out.
 */
#ifndef SRC_CLUSTER_PREAUTH_H
#define SRC_CLUSTER_PREAUTH_H

#include <poll.h>

#include "src/cluster/address.h"
#include "src/cluster/channel.h"

enum {
    PREAUTH_SLOTS = 512,
    PREAUTH_MAX_WATCHED = 1 + PREAUTH_SLOTS,
};

struct pending {
    struct channel channel; /* closed in a free slot */
    int64_t deadline;
    uint64_t host; /* a hash of its address */
};

/* One that is zeroed watches nothing. */
struct preauth {
    struct key key;
    bool is_listening;
    int socket_fd;
    struct address address; /* that it listens on */
    int64_t timeout;
    size_t slots;        /* fewer than PREAUTH_SLOTS under a low limit on open files */
    int64_t quiet_until; /* how far the logged refusals have used up their allowance */
    uint64_t unlogged;
    struct error refusal;       /* the last one for a wrong key, release or option */
    bool has_had_silent_caller; /* one has left without a frame */
    struct pending connections[PREAUTH_SLOTS];
};

/* Takes the slots that the limit on open files allows, beside `reserved` other descriptors. */
int preauth_open(struct preauth *preauth, int64_t timeout, size_t reserved, struct error *err);

/* Load `key` first. An empty host means every address. */
int preauth_listen(struct preauth *preauth, const struct address *address, struct error *err);

/* Closes the socket and every connection, and wipes the key. It may be called again. */
void preauth_close(struct preauth *preauth);

/*
 * These two are for the event loop. The first drops the connections whose time is up, and lowers
 * `*deadline` to when it must be called again. Fills `fds` for poll(2), and returns how many it has
 * filled.
 */
size_t preauth_watch(struct preauth *preauth, struct pollfd *fds, int64_t *deadline);

/* After the poll, call this until it returns false. Each true hands a connection over. */
bool preauth_next(struct preauth *preauth, struct pollfd *fds, struct channel *proven);

/* Tells a connection why it is refused, and closes it. Past a rate, refusals are only counted. */
void preauth_refuse(struct preauth *preauth, struct channel *channel, const struct error *why);

#endif
