#include "src/cluster/handshake.h"

#include <inttypes.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/base/version.h"
#include "src/cluster/tls.h"

static bool uses_key(const struct key *key)
{
    return key->text[0] != '\0';
}

struct msg_version handshake_own_version(void)
{
    return (struct msg_version){PROTOCOL_VERSION, UCXTOOL_VERSION};
}

int handshake_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err)
{
    if (!msg_is(frame, type))
        return msg_unexpected(frame, err);
    if (msg_decode_part(message, MSG_VERSION, frame, err) != 0)
        return -1;
    if (message->version.protocol == PROTOCOL_VERSION)
        return msg_decode(message, type, frame, err);
    error_set_on(err, SIDE_PEER, ERROR_REFUSED,
                 THE_PEER " runs ucxtool %.20s (protocol version %" PRIu64 "), and " THIS_END
                          " runs ucxtool " UCXTOOL_VERSION
                          " (protocol version %d); run one release on both ends",
                 message->version.ucxtool, message->version.protocol, PROTOCOL_VERSION);
    return HANDSHAKE_OTHER_VERSION;
}

/* Deletes the frame. If the ends have a key, all that follows on the channel is TLS. */
static int take_greeting(struct channel *channel, enum msg_type type, cJSON *frame, struct key *key,
                         struct error *err)
{
    struct message message = {0};
    const int result = handshake_decode(&message, type, frame, err);
    cJSON_Delete(frame);
    if (result != 0)
        return result;
    const bool is_server = type == MSG_ANSWER;
    if ((is_server ? message.answer.auth : message.challenge.auth) != uses_key(key))
        return fail_on(err, SIDE_PEER, ERROR_REFUSED,
                       "only one end was given --no-auth; give it to both, or use a key on both");
    if (!uses_key(key))
        return 0;
    channel->tls = tls_open(channel->fd, key, is_server, err);
    return channel->tls == NULL ? -1 : 0;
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

static int prove_key(struct channel *channel, int64_t deadline, struct error *err)
{
    struct pollfd readable = {channel->fd, POLLIN, 0};
    int result = 0;
    while ((result = tls_shake_hands(channel->tls, err)) == 0) {
        if (clock_ns() >= deadline)
            return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                                "timed out: " THE_PEER " was silent in the TLS handshake");
        if (signals_poll(&readable, 1, deadline, err) < 0)
            return -1;
    }
    return result < 0 ? -1 : 0;
}

int handshake_join(struct channel *channel, struct key *key, int64_t timeout, struct error *err)
{
    struct message welcome;
    struct error unsent = {0};
    cJSON *frame = NULL;
    if (await(channel, timeout, &frame, err) != 0)
        return -1;
    /* A server that this end refuses is answered too, so that it can log why. */
    channel_send(channel,
                 MSG_ENCODE(MSG_ANSWER, .answer = {handshake_own_version(), uses_key(key)}),
                 clock_ns() + timeout, &unsent);
    const int greeted = take_greeting(channel, MSG_CHALLENGE, frame, key, err);
    if (greeted != 0)
        return greeted;
    if (unsent.kind != ERROR_NONE)
        return error_copy(err, &unsent);
    if (uses_key(key) && prove_key(channel, clock_ns() + timeout, err) != 0)
        return -1;
    if (await(channel, timeout, &frame, err) != 0)
        return -1;
    const int result = msg_decode(&welcome, MSG_WELCOME, frame, err);
    cJSON_Delete(frame);
    channel->limit = CHANNEL_LIMIT;
    return result;
}

int handshake_greet(struct channel *channel, const struct key *key, struct error *err)
{
    return channel_send(
        channel, MSG_ENCODE(MSG_CHALLENGE, .challenge = {handshake_own_version(), uses_key(key)}),
        0, err);
}

int handshake_advance(struct channel *channel, struct key *key, struct error *err)
{
    if (channel->tls == NULL) {
        cJSON *answer = NULL;
        const int result = channel_read(channel, &answer, err);
        if (result <= 0)
            return result;
        if (take_greeting(channel, MSG_ANSWER, answer, key, err) != 0)
            return -1;
    }
    return uses_key(key) ? tls_shake_hands(channel->tls, err) : 1;
}

int handshake_welcome(struct channel *channel, int64_t timeout, struct error *err)
{
    channel->limit = CHANNEL_LIMIT;
    return channel_send(channel, MSG_ENCODE(MSG_WELCOME), clock_ns() + timeout, err);
}
