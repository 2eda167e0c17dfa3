/*
 * Frames over a stream socket. Each is "UCXT", a 32-bit big-endian length, and that many bytes of
 * JSON. A connection over TCP begins with a handshake: the ends tell each other their versions, and
 * whether they have a key. With a key they then start TLS 1.3, whose own handshake proves it. Its
 * pre-shared key is the HMAC-SHA256 of the text "ucxtool" under the user's key, that text is also
 * its identity, and its suite is TLS_AES_128_GCM_SHA256. A wrong key gets a TLS alert.
 */
#ifndef SRC_CLUSTER_CHANNEL_H
#define SRC_CLUSTER_CHANNEL_H

#include "src/cluster/message.h"

enum {
    KEY_LIMIT = 1024,
    KEY_TOKEN_SIZE = 65, /* 32 bytes in hex */
};

struct key_options {
    const char *file;
    bool no_auth;
};

/* The secret that two ends share: any one line of text. */
struct key {
    char text[KEY_LIMIT + 1]; /* empty with --no-auth */
};

/* From the file given, $UCXTOOL_KEY, or the user's own key file, which is made on first use. */
int key_load(struct key *key, const struct key_options *options, struct error *err);

int key_random_token(char token[static KEY_TOKEN_SIZE], struct error *err);

enum {
    CHANNEL_HEADER_SIZE = 8,
    CHANNEL_PREAUTH_LIMIT = 4 << 10, /* of a frame's body, until the key is proved */
    CHANNEL_LIMIT = 4 << 20,
    CHANNEL_LOGIN_LIMIT = 256 << 20, /* through ssh, where a request may have a list of paths */
};

struct channel {
    int fd, write_fd; /* the same, unless it is two pipes and no socket */
    bool is_open;
    bool has_spoken;    /* a whole frame has come from the other end */
    struct ssl_st *tls; /* or NULL */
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

enum {
    HANDSHAKE_OTHER_VERSION = -2
};

struct msg_version handshake_own_version(void);

/*
 * Decodes the first frame of a connection. If that has another protocol version, it fails with
 * HANDSHAKE_OTHER_VERSION before it looks at the rest.
 */
int handshake_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err);

/* Does OpenSSL's slow start now, so that the first client need not wait for it. */
void handshake_prepare(void);

/* What a client waits for. */
enum handshake_step {
    HANDSHAKE_CHALLENGE,
    HANDSHAKE_PROOF,
    HANDSHAKE_WELCOME,
};

enum handshake_step handshake_step(const struct channel *channel);

/*
 * The client's part, which never waits. Call it whenever the channel is readable. It returns 1 once
 * the server has welcomed it, 0 until then, or fails as handshake_decode() does. At both ends,
 * `key` must last until the handshake is over.
 */
int handshake_join(struct channel *channel, struct key *key, struct error *err);

/*
 * The server's part, of which the first two never wait. Call handshake_advance() whenever the
 * channel is readable. It returns 1 once the client has proved the key, 0 until then, or -1.
 */
int handshake_greet(struct channel *channel, const struct key *key, struct error *err);
int handshake_advance(struct channel *channel, struct key *key, struct error *err);
int handshake_welcome(struct channel *channel, int64_t timeout, struct error *err);

#endif
