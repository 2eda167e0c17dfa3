#include "src/serve/lobby.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include <xxhash.h>

#include "lib/clock.h"
#include "src/base/fd.h"
#include "src/base/log.h"
#include "src/peer/handshake.h"
#include "src/peer/tcp.h"

/* After a burst, one refusal is logged in each such time. */
#define LOG_INTERVAL_NS NS_PER_S

enum {
    OUT_OF_DESCRIPTORS_PAUSE_MS = 20,
    LOG_BURST = 20,
    SPARE_DESCRIPTORS = 24,
    /* A host with more than this share of the slots gives way first. */
    FAIR_SHARE_DIVISOR = 8,
};

int lobby_open(struct lobby *lobby, int64_t timeout, size_t reserved, struct error *err)
{
    const size_t others = reserved + SPARE_DESCRIPTORS;
    const size_t limit = fd_raise_limit(others + LOBBY_SLOTS);
    lobby->timeout = timeout;
    if (limit <= others)
        return fail(
            err, ERROR_SYSTEM,
            "the limit of %zu open files is too low, since %zu are needed; raise 'ulimit -n'",
            limit, others + 1);
    lobby->slots = MIN(LOBBY_SLOTS, limit - others);
    return log_never_block(err);
}

static struct guest *older(struct guest *one, struct guest *other)
{
    return one == NULL || other->deadline < one->deadline ? other : one;
}

/* A free slot, or else that of the guest who came first. A host that floods replaces its own. */
static struct guest *pick_slot(struct lobby *lobby, bool occupied, uint64_t host)
{
    struct guest *oldest = NULL;
    struct guest *oldest_of_host = NULL;
    size_t of_host = 0;
    for (struct guest *guest = lobby->guests; guest < lobby->guests + lobby->slots; guest++) {
        if (!guest->channel.is_open && !occupied)
            return guest;
        if (!guest->channel.is_open)
            continue;
        oldest = older(oldest, guest);
        if (guest->host == host) {
            oldest_of_host = older(oldest_of_host, guest);
            of_host++;
        }
    }
    return of_host > lobby->slots / FAIR_SHARE_DIVISOR ? oldest_of_host : oldest;
}

void lobby_admit(struct lobby *lobby, int listening_fd)
{
    const int fd = tcp_accept(listening_fd);
    if (fd < 0 && errno != EMFILE && errno != ENFILE)
        return;
    const struct address address = address_of_socket(fd, SIDE_PEER);
    const uint64_t host = XXH3_64bits(address.host, strlen(address.host));
    struct guest *guest = pick_slot(lobby, fd < 0, host);
    if (guest == NULL) {
        poll(NULL, 0, OUT_OF_DESCRIPTORS_PAUSE_MS);
        return;
    }
    channel_close(&guest->channel);
    if (fd < 0)
        return;
    guest->host = host;
    struct error err = {0};
    channel_open(&guest->channel, fd, CHANNEL_STRANGER_LIMIT);
    guest->deadline = clock_ns() + lobby->timeout;
    if (handshake_challenge(&guest->channel, &lobby->key, guest->nonce, &err) != 0)
        channel_close(&guest->channel);
}

static int64_t next_log_at(const struct lobby *lobby)
{
    return lobby->quiet_until - LOG_BURST * LOG_INTERVAL_NS;
}

static bool may_log(struct lobby *lobby)
{
    const int64_t now = clock_ns();
    if (now < next_log_at(lobby))
        return false;
    lobby->quiet_until = MAX(lobby->quiet_until, now) + LOG_INTERVAL_NS;
    return true;
}

static void log_unlogged(struct lobby *lobby)
{
    if (lobby->unlogged > 0)
        say("refused %" PRIu64 " more connections, which are not logged one by one",
            lobby->unlogged);
    lobby->unlogged = 0;
}

void lobby_turn_away(struct lobby *lobby, struct channel *channel, const struct error *why)
{
    char text[ADDRESS_TEXT_SIZE];
    struct error unsent = {0};
    const struct address address = address_of_socket(channel->fd, SIDE_PEER);
    if (lobby->unlogged == 0 && may_log(lobby))
        say("refused %s: %s", address_format(&address, text), why->message);
    else
        lobby->unlogged++;
    channel_send(channel, frame_of_error(why), 0, &unsent);
    channel_close(channel);
}

void lobby_watch(const struct lobby *lobby, struct pollfd *fds)
{
    for (size_t i = 0; i < lobby->slots; i++) {
        const struct channel *channel = &lobby->guests[i].channel;
        fds[i] = (struct pollfd){channel->is_open ? channel->fd : -1, POLLIN, 0};
    }
}

bool lobby_hear(struct lobby *lobby, struct guest *guest, struct channel *proven)
{
    struct error err = {0};
    cJSON *answer = NULL;
    const int result = channel_read(&guest->channel, &answer, &err);
    /* Port scans and health checks are not worth a line each. */
    if (result < 0)
        channel_close(&guest->channel);
    if (result <= 0)
        return false;
    handshake_judge(&guest->channel, &lobby->key, guest->nonce, answer, &err);
    cJSON_Delete(answer);
    if (err.kind != ERROR_NONE) {
        lobby_turn_away(lobby, &guest->channel, &err);
        return false;
    }
    *proven = guest->channel;
    guest->channel = (struct channel){0};
    return true;
}

int64_t lobby_expire(struct lobby *lobby)
{
    const int64_t now = clock_ns();
    if (lobby->unlogged > 0 && may_log(lobby))
        log_unlogged(lobby);
    int64_t next = lobby->unlogged > 0 ? next_log_at(lobby) : NEVER;
    for (struct guest *guest = lobby->guests; guest < lobby->guests + lobby->slots; guest++) {
        if (guest->deadline <= now)
            channel_close(&guest->channel);
        if (guest->channel.is_open)
            next = MIN(next, guest->deadline);
    }
    return next;
}

void lobby_close(struct lobby *lobby)
{
    for (size_t i = 0; i < lobby->slots; i++)
        channel_close(&lobby->guests[i].channel);
    log_unlogged(lobby);
    explicit_bzero(&lobby->key, sizeof(lobby->key));
}
