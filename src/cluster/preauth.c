#include "src/cluster/preauth.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <xxhash.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/cluster/address.h"
#include "src/cluster/message.h"

/* After a burst of refusals, only one is logged in each interval. */
#define LOG_INTERVAL_NS NS_PER_S

enum {
    OUT_OF_DESCRIPTORS_PAUSE_MS = 20,
    LOG_BURST = 20,
    SPARE_DESCRIPTORS = 24,
    /* A host with more than this share of the slots gives way first. */
    FAIR_SHARE_DIVISOR = 8,
};

int preauth_open(struct preauth *preauth, int64_t timeout, size_t reserved, struct error *err)
{
    const size_t others = reserved + SPARE_DESCRIPTORS;
    const size_t limit = fd_raise_limit(others + PREAUTH_SLOTS);
    preauth->timeout = timeout;
    if (limit <= others)
        return fail(
            err, ERROR_SYSTEM,
            "the limit of %zu open files is too low, since %zu are needed; raise 'ulimit -n'",
            limit, others + 1);
    preauth->slots = MIN(PREAUTH_SLOTS, limit - others);
    return log_never_block(err);
}

int preauth_listen(struct preauth *preauth, const struct address *address, struct error *err)
{
    preauth->socket_fd = tcp_listen(address, err);
    if (preauth->socket_fd < 0)
        return -1;
    preauth->is_listening = true;
    preauth->address = address_of_socket(preauth->socket_fd, SIDE_LOCAL);
    return 0;
}

static struct pending *older(struct pending *one, struct pending *other)
{
    return one == NULL || other->deadline < one->deadline ? other : one;
}

/*
 * Returns a free slot, unless `occupied` is set, or else the slot of the oldest connection. A host
 * with more than its share of the slots gets its own oldest one.
 */
static struct pending *pick_slot(struct preauth *preauth, bool occupied, uint64_t host)
{
    struct pending *oldest = NULL;
    struct pending *oldest_of_host = NULL;
    size_t of_host = 0;
    for (struct pending *pending = preauth->connections;
         pending < preauth->connections + preauth->slots; pending++) {
        if (!pending->channel.is_open && !occupied)
            return pending;
        if (!pending->channel.is_open)
            continue;
        oldest = older(oldest, pending);
        if (pending->host == host) {
            oldest_of_host = older(oldest_of_host, pending);
            of_host++;
        }
    }
    return of_host > preauth->slots / FAIR_SHARE_DIVISOR ? oldest_of_host : oldest;
}

static void accept_one(struct preauth *preauth)
{
    const int fd = accept4(preauth->socket_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && errno != EMFILE && errno != ENFILE)
        return;
    const struct address address = address_of_socket(fd, SIDE_PEER);
    const uint64_t host = XXH3_64bits(address.host, strlen(address.host));
    struct pending *pending = pick_slot(preauth, fd < 0, host);
    if (pending == NULL) {
        poll(NULL, 0, OUT_OF_DESCRIPTORS_PAUSE_MS);
        return;
    }
    channel_close(&pending->channel);
    if (fd < 0)
        return;
    pending->host = host;
    struct error err = {0};
    channel_open(&pending->channel, fd, CHANNEL_PREAUTH_LIMIT);
    pending->deadline = clock_ns() + preauth->timeout;
    if (handshake_greet(&pending->channel, &preauth->key, &err) != 0)
        channel_close(&pending->channel);
}

static int64_t next_log_at(const struct preauth *preauth)
{
    return preauth->quiet_until - LOG_BURST * LOG_INTERVAL_NS;
}

static bool may_log(struct preauth *preauth)
{
    const int64_t now = clock_ns();
    if (now < next_log_at(preauth))
        return false;
    preauth->quiet_until = MAX(preauth->quiet_until, now) + LOG_INTERVAL_NS;
    return true;
}

static void log_unlogged(struct preauth *preauth)
{
    if (preauth->unlogged > 0)
        say("refused %" PRIu64 " more connections, which are not logged one by one",
            preauth->unlogged);
    preauth->unlogged = 0;
}

void preauth_refuse(struct preauth *preauth, struct channel *channel, const struct error *why)
{
    char text[ADDRESS_TEXT_SIZE];
    struct error unsent = {0};
    const struct address address = address_of_socket(channel->fd, SIDE_PEER);
    if (preauth->unlogged == 0 && may_log(preauth))
        say("refused %s: %s", address_format(&address, text), why->message);
    else
        preauth->unlogged++;
    if (why->kind != ERROR_PEER)
        preauth->refusal = *why;
    channel_send(channel, msg_error_frame(why), 0, &unsent);
    channel_close(channel);
}

size_t preauth_watch(struct preauth *preauth, struct pollfd *fds, int64_t *deadline)
{
    const int64_t now = clock_ns();
    if (!preauth->is_listening)
        return 0;
    if (preauth->unlogged > 0 && may_log(preauth))
        log_unlogged(preauth);
    if (preauth->unlogged > 0)
        *deadline = MIN(*deadline, next_log_at(preauth));
    bool is_idle = true;
    for (size_t i = 0; i < preauth->slots; i++) {
        struct pending *pending = &preauth->connections[i];
        if (pending->deadline <= now)
            channel_close(&pending->channel);
        if (pending->channel.is_open)
            *deadline = MIN(*deadline, pending->deadline);
        is_idle &= !pending->channel.is_open;
        fds[i] = (struct pollfd){pending->channel.is_open ? pending->channel.fd : -1, POLLIN, 0};
    }
    /* The heap would keep the memory of the largest burst of TLS handshakes for good. */
    if (is_idle)
        malloc_trim(0);
    fds[preauth->slots] = (struct pollfd){preauth->socket_fd, POLLIN, 0};
    return preauth->slots + 1;
}

static bool is_proven(struct preauth *preauth, struct pending *pending, struct channel *proven)
{
    struct error err = {0};
    const int result = handshake_advance(&pending->channel, &preauth->key, &err);
    /* Port scans and health checks, which send no frame, are not worth a line each. */
    if (result < 0 && !pending->channel.has_spoken) {
        preauth->has_had_silent_caller = true;
        channel_close(&pending->channel);
    } else if (result < 0) {
        preauth_refuse(preauth, &pending->channel, &err);
    }
    if (result <= 0)
        return false;
    *proven = pending->channel;
    pending->channel = (struct channel){0};
    return true;
}

bool preauth_next(struct preauth *preauth, struct pollfd *fds, struct channel *proven)
{
    for (size_t i = 0; i <= preauth->slots && preauth->is_listening; i++) {
        if (fds[i].revents == 0)
            continue;
        fds[i].revents = 0;
        if (i == preauth->slots)
            accept_one(preauth);
        else if (is_proven(preauth, &preauth->connections[i], proven))
            return true;
    }
    return false;
}

void preauth_close(struct preauth *preauth)
{
    if (preauth->is_listening)
        close(preauth->socket_fd);
    preauth->is_listening = false;
    for (size_t i = 0; i < preauth->slots; i++)
        channel_close(&preauth->connections[i].channel);
    log_unlogged(preauth);
    explicit_bzero(&preauth->key, sizeof(preauth->key));
}
