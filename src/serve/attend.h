/* The server's side of one session: it starts runners, and passes the client's orders on. */
#ifndef SRC_SERVE_ATTEND_H
#define SRC_SERVE_ATTEND_H

#include "src/peer/channel.h"

/* Single bytes between an attending process and its listener, over the `desk` socket. */
enum desk_note {
    DESK_WANT_TURN = 'w',
    DESK_WAIT = 'q',
    DESK_GO = 'g',
    DESK_DONE = 'd',
};

struct attend_options {
    int64_t timeout;
    int desk; /* -1 in a client's own local peer, which has no queue and trusts its settings */
    /* Called with the session's report before the connection closes. May be NULL. */
    void (*publish)(const cJSON *report, const void *context);
    const void *context;
};

/* Takes `channel` over, and returns how the session ended. */
enum error_kind attend(const struct channel *channel, const struct attend_options *options);

/* The frame in which either end introduces itself, and the timeout that such a frame states. */
cJSON *attend_hello(const char *type, int control_fd, const cJSON *host, int64_t timeout);
int64_t attend_timeout_of(const cJSON *hello);

#endif
