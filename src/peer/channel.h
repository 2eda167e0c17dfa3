/*
 * JSON frames over a stream socket. A frame is "UCXT", a 32-bit big-endian length, and that many
 * bytes of a JSON object whose "type" says what it is. See ucxtool-protocol(7).
 */
#ifndef SRC_PEER_CHANNEL_H
#define SRC_PEER_CHANNEL_H

#include "lib/error.h"
#include "src/base/json.h"

enum {
    CHANNEL_HEADER_SIZE = 8,
    CHANNEL_STRANGER_LIMIT = 4 << 10, /* of a frame's body, until the key is proved */
    CHANNEL_LIMIT = 4 << 20,
};

struct channel {
    int fd;
    int pipe_out; /* if it is two pipes and no socket: the one to write to; else 0 */
    bool is_open;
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

/* Waits for a frame until `deadline`. Returns as channel_read() does. */
int channel_await(struct channel *channel, int64_t deadline, cJSON **frame, struct error *err);

/* Sends `frame` and deletes it. */
int channel_send(struct channel *channel, cJSON *frame, int64_t deadline, struct error *err);

/* How often to show that this end is alive, to one that waits for `timeout`. */
int64_t channel_beat_interval(int64_t timeout);

cJSON *frame_new(const char *type);
bool frame_is(const cJSON *frame, const char *type);

/* An "error" frame, and the error that one stands for, seen from the other end. */
cJSON *frame_of_error(const struct error *error);
int frame_fail(const cJSON *frame, struct error *err);

/* Puts these names in the place of "this end" and "the peer". */
void frame_name_sides(char *named, size_t size, const char *message,
                      const char *const names[static SIDE_COUNT]);

/* The other end's "this end" is our "the peer", and the other way round. */
void frame_swap_sides(char *swapped, size_t size, const char *message);

/* Fails because `frame` is not what the protocol allows here. */
int frame_unexpected(const cJSON *frame, struct error *err);

#endif
