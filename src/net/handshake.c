#include "src/net/handshake.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/base/version.h"
#include "src/net/tls.h"
#include "src/proto/features.h"
#include "src/proto/parts.h"

#define HOW_TO_SHARE                                                                      \
    "run 'ucxtool key' on the listener's host, and give what it prints to the client in " \
    "$UCXTOOL_KEY, --key-file or ~/.config/ucxtool/key"

/*
 * A server that has TLS starts its nonce with this mark. Every proof covers that nonce. So if an
 * attacker removes the mark to turn TLS off, the server refuses the client's proof.
 */
#define TLS_MARK "756378746c733133"

/* The role keeps one proof from being used as another. */
struct statement {
    char text[256];
};

struct nonces {
    const char *server, *client;
    bool starts_tls;
};

static struct statement statement(const char *role, struct nonces nonces)
{
    struct statement made;
    snprintf(made.text, sizeof(made.text), "ucxtool %s%s %.64s %.64s",
             nonces.starts_tls ? "tls-" : "", role, nonces.server, nonces.client);
    return made;
}

static bool uses_key(const struct key *key)
{
    return key->text[0] != '\0';
}

struct msg_version handshake_own_version(void)
{
    return (struct msg_version){PROTOCOL_VERSION, UCXTOOL_VERSION, features_own()};
}

int handshake_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err)
{
    if (msg_decode(message, msg_is(frame, type) ? MSG_VERSION : type, frame, err) != 0)
        return -1;
    if (message->version.protocol != PROTOCOL_VERSION)
        return fail_on(err, SIDE_PEER, ERROR_REFUSED,
                       "the ends speak different protocol versions, %d (ucxtool %s) and %" PRIu64
                       " (ucxtool %.20s); install the same release on both",
                       PROTOCOL_VERSION, UCXTOOL_VERSION, message->version.protocol,
                       or_empty(message->version.release));
    return msg_decode(message, type, frame, err);
}

static int check_greeting(bool peer_uses_key, const char *nonce, const struct key *key,
                          struct error *err)
{
    if (peer_uses_key != uses_key(key))
        return fail_on(err, SIDE_PEER, ERROR_REFUSED,
                       "only one end was given --no-auth; give it to both, or use a key on both");
    if (strlen(nonce) != KEY_TOKEN_SIZE - 1)
        return fail(err, ERROR_PEER, THE_PEER " sent a nonce of the wrong length");
    return 0;
}

static int await(struct channel *channel, int64_t timeout, cJSON **frame, struct error *err)
{
    const int result = channel_await(channel, clock_ns() + timeout, frame, err);
    if (result == 0)
        return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                            "timed out: " THE_PEER
                            " took the connection, but said nothing for %s; if another program "
                            "that uses UCX has that port, 'ucxtool cat --probe' can tell",
                            units_duration((double)timeout).text);
    return result < 0 ? -1 : 0;
}

/* Wipes the secret. An empty one leaves the channel in plain text. */
static int finish(struct channel *channel, char secret[static KEY_TOKEN_SIZE], bool is_server,
                  int64_t timeout, struct error *err)
{
    const bool starts_tls = secret[0] != '\0';
    channel->limit = CHANNEL_LIMIT;
    if (starts_tls)
        channel->tls = tls_open(channel->fd, secret, is_server, clock_ns() + timeout, err);
    explicit_bzero(secret, KEY_TOKEN_SIZE);
    return starts_tls && channel->tls == NULL ? -1 : 0;
}

static int answer_challenge(struct channel *channel, const struct key *key, struct nonces nonces,
                            int64_t timeout, struct error *err)
{
    char proof[KEY_TOKEN_SIZE];
    char secret[KEY_TOKEN_SIZE] = "";
    struct message welcome;
    key_sign(key, statement("client", nonces).text, proof);
    cJSON *frame =
        MSG_ENCODE(MSG_ANSWER, .answer = {handshake_own_version(), uses_key(key), nonces.client,
                                          uses_key(key) ? proof : NULL, nonces.starts_tls});
    if (channel_send(channel, frame, clock_ns() + timeout, err) != 0 ||
        await(channel, timeout, &frame, err) != 0)
        return -1;
    if (msg_decode(&welcome, MSG_WELCOME, frame, err) == 0 && uses_key(key) &&
        !key_verifies(key, statement("server", nonces).text, or_empty(welcome.welcome.proof)))
        error_set_on(err, SIDE_PEER, ERROR_REFUSED, "the listener cannot prove the key; %s",
                     HOW_TO_SHARE);
    cJSON_Delete(frame);
    if (err->kind != ERROR_NONE)
        return -1;
    if (nonces.starts_tls)
        key_sign(key, statement("secret", nonces).text, secret);
    return finish(channel, secret, false, timeout, err);
}

int handshake_join(struct channel *channel, const struct key *key, int64_t timeout,
                   struct error *err)
{
    cJSON *frame = NULL;
    struct message message;
    const struct msg_challenge *challenge = &message.challenge;
    char nonce[KEY_TOKEN_SIZE];
    if (key_random_token(nonce, err) == 0 && await(channel, timeout, &frame, err) == 0 &&
        handshake_decode(&message, MSG_CHALLENGE, frame, err) == 0 &&
        check_greeting(challenge->uses_key, challenge->nonce, key, err) == 0) {
        const struct nonces nonces = {challenge->nonce, nonce,
                                      uses_key(key) && text_starts(challenge->nonce, TLS_MARK)};
        answer_challenge(channel, key, nonces, timeout, err);
    }
    cJSON_Delete(frame);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int handshake_challenge(struct channel *channel, const struct key *key,
                        char nonce[static KEY_TOKEN_SIZE], struct error *err)
{
    if (key_random_token(nonce, err) != 0)
        return -1;
    memcpy(nonce, TLS_MARK, sizeof(TLS_MARK) - 1);
    return channel_send(
        channel,
        MSG_ENCODE(MSG_CHALLENGE, .challenge = {handshake_own_version(), uses_key(key), nonce}), 0,
        err);
}

int handshake_check_answer(struct proven *proven, const struct key *key, const char *nonce,
                           cJSON *answer, struct error *err)
{
    struct message message;
    if (handshake_decode(&message, MSG_ANSWER, answer, err) != 0 ||
        check_greeting(message.answer.uses_key, message.answer.nonce, key, err) != 0)
        return -1;
    const struct nonces nonces = {nonce, message.answer.nonce, message.answer.starts_tls};
    proven->proof[0] = proven->secret[0] = '\0';
    if (!uses_key(key))
        return 0;
    if (!key_verifies(key, statement("client", nonces).text, or_empty(message.answer.proof)))
        return fail(err, ERROR_REFUSED, "wrong key; %s", HOW_TO_SHARE);
    key_sign(key, statement("server", nonces).text, proven->proof);
    if (nonces.starts_tls)
        key_sign(key, statement("secret", nonces).text, proven->secret);
    return 0;
}

int handshake_welcome(struct proven *proven, int64_t timeout, struct error *err)
{
    cJSON *welcome =
        MSG_ENCODE(MSG_WELCOME, .welcome.proof = proven->proof[0] == '\0' ? NULL : proven->proof);
    if (channel_send(&proven->channel, welcome, clock_ns() + timeout, err) != 0)
        return -1;
    return finish(&proven->channel, proven->secret, true, timeout, err);
}
