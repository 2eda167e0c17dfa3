#include "src/serve/lobby.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/peer/handshake.h"
#include "src/peer/tcp.h"

enum {
    OUT_OF_DESCRIPTORS_PAUSE_MS = 20
};

/* A free slot, or else that of the guest who came first. */
static struct guest *pick_slot(struct lobby *lobby, bool occupied)
{
    struct guest *oldest = NULL;
    for (struct guest *guest = lobby->guests; guest < lobby->guests + lobby->slots; guest++) {
        if (!guest->channel.is_open && !occupied)
            return guest;
        if (guest->channel.is_open && (oldest == NULL || guest->deadline < oldest->deadline))
            oldest = guest;
    }
    return oldest;
}

void lobby_admit(struct lobby *lobby, int listening_fd)
{
    const int fd = tcp_accept(listening_fd);
    if (fd < 0 && errno != EMFILE && errno != ENFILE)
        return;
    struct guest *guest = pick_slot(lobby, fd < 0);
    if (guest == NULL) {
        poll(NULL, 0, OUT_OF_DESCRIPTORS_PAUSE_MS);
        return;
    }
    channel_close(&guest->channel);
    if (fd < 0)
        return;
    struct error err = {0};
    channel_open(&guest->channel, fd, CHANNEL_STRANGER_LIMIT);
    guest->deadline = clock_ns() + lobby->timeout;
    if (handshake_challenge(&guest->channel, &lobby->key, guest->nonce, &err) != 0)
        channel_close(&guest->channel);
}

void lobby_turn_away(struct channel *channel, const struct error *why)
{
    char text[ADDRESS_TEXT_SIZE];
    struct error unsent = {0};
    const struct address address = address_of_socket(channel->fd, SIDE_PEER);
    say("refused %s: %s", address_format(&address, text), why->message);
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
        lobby_turn_away(&guest->channel, &err);
        return false;
    }
    *proven = guest->channel;
    guest->channel = (struct channel){0};
    return true;
}

int64_t lobby_expire(struct lobby *lobby)
{
    const int64_t now = clock_ns();
    int64_t next = NEVER;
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
    explicit_bzero(&lobby->key, sizeof(lobby->key));
}
