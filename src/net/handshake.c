#include "src/net/handshake.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/clock.h"
#include "src/base/units.h"
#include "src/base/version.h"

#define HOW_TO_SHARE                                                                      \
    "run 'ucxtool key' on the listener's host, and give what it prints to the client in " \
    "$UCXTOOL_KEY, --key-file or ~/.config/ucxtool/key"

/* The role keeps one end's proof from being sent back as the other's. */
struct statement {
    char text[256];
};

static struct statement statement(const char *role, const char *server_nonce,
                                  const char *client_nonce)
{
    struct statement made;
    snprintf(made.text, sizeof(made.text), "ucxtool %s %.64s %.64s", role, server_nonce,
             client_nonce);
    return made;
}

static bool uses_key(const struct key *key)
{
    return key->text[0] != '\0';
}

cJSON *handshake_new_frame(const char *type)
{
    cJSON *frame = frame_new(type);
    json_set_count(frame, "protocol", PROTOCOL_VERSION);
    json_set_text(frame, "ucxtool", UCXTOOL_VERSION);
    return frame;
}

static cJSON *greeting(const char *type, const struct key *key, const char *nonce)
{
    cJSON *frame = handshake_new_frame(type);
    json_set_flag(frame, "auth", uses_key(key));
    json_set_text(frame, "nonce", nonce);
    return frame;
}

static void add_proof(cJSON *frame, const struct key *key, struct statement claim)
{
    char proof[KEY_TOKEN_SIZE];
    if (!uses_key(key))
        return;
    key_sign(key, claim.text, proof);
    json_set_text(frame, "proof", proof);
}

int handshake_check_version(const cJSON *frame, const char *type, struct error *err)
{
    if (!frame_is(frame, type))
        return frame_unexpected(frame, err);
    if (json_count(frame, "protocol") != PROTOCOL_VERSION)
        return fail_on(err, SIDE_PEER, ERROR_REFUSED,
                       "the ends speak different protocol versions, %d (ucxtool %s) and %" PRIu64
                       " (ucxtool %.20s); install the same release on both",
                       PROTOCOL_VERSION, UCXTOOL_VERSION, json_count(frame, "protocol"),
                       json_text(frame, "ucxtool"));
    return 0;
}

static int check_greeting(const cJSON *frame, const char *type, const struct key *key,
                          struct error *err)
{
    if (handshake_check_version(frame, type, err) != 0)
        return -1;
    if (json_flag(frame, "auth") != uses_key(key))
        return fail_on(err, SIDE_PEER, ERROR_REFUSED,
                       "only one end was given --no-auth; give it to both, or use a key on both");
    if (strlen(json_text(frame, "nonce")) != KEY_TOKEN_SIZE - 1)
        return frame_unexpected(frame, err);
    return 0;
}

static int await(struct channel *channel, int64_t timeout, cJSON **frame, struct error *err)
{
    const int result = channel_await(channel, clock_ns() + timeout, frame, err);
    if (result == 0)
        return fail(err, ERROR_PEER,
                    "timed out: " THE_PEER " took the connection, but said nothing for %s",
                    units_duration((double)timeout).text);
    return result < 0 ? -1 : 0;
}

int handshake_join(struct channel *channel, const struct key *key, int64_t timeout,
                   struct error *err)
{
    cJSON *challenge = NULL;
    cJSON *welcome = NULL;
    char nonce[KEY_TOKEN_SIZE];
    int result = -1;
    if (key_random_token(nonce, err) != 0 || await(channel, timeout, &challenge, err) != 0 ||
        check_greeting(challenge, "challenge", key, err) != 0)
        goto out;

    const char *server_nonce = json_text(challenge, "nonce");
    cJSON *answer = greeting("answer", key, nonce);
    add_proof(answer, key, statement("client", server_nonce, nonce));
    if (channel_send(channel, answer, clock_ns() + timeout, err) != 0 ||
        await(channel, timeout, &welcome, err) != 0)
        goto out;
    if (!frame_is(welcome, "welcome")) {
        frame_unexpected(welcome, err);
    } else if (uses_key(key) && !key_verifies(key, statement("server", server_nonce, nonce).text,
                                              json_text(welcome, "proof"))) {
        error_set_on(err, SIDE_PEER, ERROR_REFUSED, "the listener cannot prove the key; %s",
                     HOW_TO_SHARE);
    } else {
        channel->limit = CHANNEL_LIMIT;
        result = 0;
    }
out:
    cJSON_Delete(challenge);
    cJSON_Delete(welcome);
    return result;
}

int handshake_challenge(struct channel *channel, const struct key *key,
                        char nonce[static KEY_TOKEN_SIZE], struct error *err)
{
    if (key_random_token(nonce, err) != 0)
        return -1;
    return channel_send(channel, greeting("challenge", key, nonce), 0, err);
}

int handshake_check_answer(struct channel *channel, const struct key *key, const char *nonce,
                           const cJSON *answer, struct error *err)
{
    if (check_greeting(answer, "answer", key, err) != 0)
        return -1;
    const char *client_nonce = json_text(answer, "nonce");
    if (uses_key(key) && !key_verifies(key, statement("client", nonce, client_nonce).text,
                                       json_text(answer, "proof")))
        return fail(err, ERROR_REFUSED, "wrong key; %s", HOW_TO_SHARE);
    cJSON *welcome = frame_new("welcome");
    add_proof(welcome, key, statement("server", nonce, client_nonce));
    channel->limit = CHANNEL_LIMIT;
    return channel_send(channel, welcome, 0, err);
}
