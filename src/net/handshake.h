/* Both ends prove the key before anything else crosses the control connection. */
#ifndef SRC_NET_HANDSHAKE_H
#define SRC_NET_HANDSHAKE_H

#include "src/net/channel.h"
#include "src/net/key.h"

enum {
    PROTOCOL_VERSION = 1
};

/* The first frame of either end states its versions. */
cJSON *handshake_new_frame(const char *type);
int handshake_check_version(const cJSON *frame, const char *type, struct error *err);

/* The client's whole part. */
int handshake_join(struct channel *channel, const struct key *key, int64_t timeout,
                   struct error *err);

/* The server's part never blocks: it sends the challenge, and judges the answer when it comes. */
int handshake_challenge(struct channel *channel, const struct key *key,
                        char nonce[static KEY_TOKEN_SIZE], struct error *err);
int handshake_check_answer(struct channel *channel, const struct key *key, const char *nonce,
                           const cJSON *answer, struct error *err);

#endif
