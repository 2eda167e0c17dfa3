/*
 * Both ends prove the key, and then start TLS with a secret that is derived from it. An end of
 * release 0.1.0 has no TLS, and goes on in plain text after the proofs.
 */
#ifndef SRC_NET_HANDSHAKE_H
#define SRC_NET_HANDSHAKE_H

#include "src/net/channel.h"
#include "src/net/key.h"
#include "src/proto/message.h"

enum {
    PROTOCOL_VERSION = 1
};

struct msg_version handshake_own_version(void);

/* Refuses a frame of another protocol version before it looks at the rest, and then decodes it. */
int handshake_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err);

/* The client's part. */
int handshake_join(struct channel *channel, const struct key *key, int64_t timeout,
                   struct error *err);

/* A connection that has proved the key, and waits to be welcomed or refused. */
struct proven {
    struct channel channel;
    char proof[KEY_TOKEN_SIZE];  /* the server's, or "" */
    char secret[KEY_TOKEN_SIZE]; /* for TLS, or "" */
};

/* The server's part. The first two never wait, and keep nothing but the nonce. */
int handshake_challenge(struct channel *channel, const struct key *key,
                        char nonce[static KEY_TOKEN_SIZE], struct error *err);
int handshake_check_answer(struct proven *proven, const struct key *key, const char *nonce,
                           cJSON *answer, struct error *err);
int handshake_welcome(struct proven *proven, int64_t timeout, struct error *err);

#endif
