/*
 * Frames over a stream socket. Each is "UCXT", a 32-bit big-endian length, and that many bytes of
 * JSON. See ucxtool-protocol(7).
 */
#ifndef SRC_CLUSTER_CHANNEL_H
#define SRC_CLUSTER_CHANNEL_H

#include "lib/error.h"
#include "src/base/json.h"

enum {
    CHANNEL_HEADER_SIZE = 8,
    CHANNEL_PREAUTH_LIMIT = 4 << 10, /* of a frame's body, until the key is proved */
    CHANNEL_LIMIT = 4 << 20,
};

struct channel {
    int fd;
    int pipe_out; /* if it is two pipes and no socket: the one to write to; else 0 */
    bool is_open;
    bool has_spoken; /* a whole frame has come from the other end */
    struct tls *tls; /* or NULL */
    size_t limit;
    uint8_t header[CHANNEL_HEADER_SIZE];
    char *body;
    size_t length, received; /* of the body; of header and body together */
};

/* Takes `fd` over. */
void channel_open(struct channel *channel, int fd, size_t limit);

/* Over stdin and stdout, which it takes for itself. Stdout then leads to stderr. */
int channel_open_stdio(struct channel *channel, struct error *err);

void channel_close(struct channel *channel);

/* Never blocks. Returns 1 with a frame for the caller to delete, 0 if none is whole yet, or -1. */
int channel_read(struct channel *channel, cJSON **frame, struct error *err);

/* Whether a read could get on, although poll(2) says that there is nothing to read. */
bool channel_has_pending(const struct channel *channel);

/* Waits for a frame until `deadline`. Returns as channel_read() does. */
int channel_await(struct channel *channel, int64_t deadline, cJSON **frame, struct error *err);

/* Drops frames until the other end closes the connection, or until `deadline`. */
void channel_await_close(struct channel *channel, int64_t deadline);

/* Sends `frame` and deletes it. */
int channel_send(struct channel *channel, cJSON *frame, int64_t deadline, struct error *err);

#endif
