/*
 * The ends tell each other their versions, and whether they have a key. With a key they then start
 * TLS, whose handshake proves it.
 */
#ifndef SRC_CLUSTER_HANDSHAKE_H
#define SRC_CLUSTER_HANDSHAKE_H

#include "src/cluster/channel.h"
#include "src/cluster/key.h"
#include "src/cluster/message.h"

enum {
    HANDSHAKE_OTHER_VERSION = -2
};

struct msg_version handshake_own_version(void);

/*
 * Decodes the first frame of a connection. If that has another protocol version, it fails with
 * HANDSHAKE_OTHER_VERSION before it looks at the rest.
 */
int handshake_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err);

/* The client's part. It fails as handshake_decode() does. */
int handshake_join(struct channel *channel, struct key *key, int64_t timeout, struct error *err);

/*
 * The server's part, of which the first two never wait. Call handshake_advance() whenever the
 * channel is readable. It returns 1 once the client has proved the key, 0 until then, or -1.
 */
int handshake_greet(struct channel *channel, const struct key *key, struct error *err);
int handshake_advance(struct channel *channel, struct key *key, struct error *err);
int handshake_welcome(struct channel *channel, int64_t timeout, struct error *err);

#endif
