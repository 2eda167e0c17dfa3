#include "src/cluster/channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/cluster/tls.h"

static const uint8_t magic[4] = {'U', 'C', 'X', 'T'};

void channel_open(struct channel *channel, int fd, size_t limit)
{
    *channel = (struct channel){.fd = fd, .is_open = true, .limit = limit};
}

int channel_open_stdio(struct channel *channel, struct error *err)
{
    const int in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    const int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (in < 0 || out < 0 || nothing < 0 || fcntl(in, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(out, F_SETFL, O_NONBLOCK) != 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail(err, ERROR_SYSTEM, "cannot take over stdin and stdout: %m");
    close(nothing);
    channel_open(channel, in, CHANNEL_LIMIT);
    channel->pipe_out = out;
    return 0;
}

void channel_close(struct channel *channel)
{
    if (channel->tls != NULL)
        tls_close(channel->tls);
    if (channel->pipe_out != 0)
        close(channel->pipe_out);
    if (channel->is_open)
        close(channel->fd);
    free(channel->body);
    *channel = (struct channel){0};
}

static int lost(struct error *err)
{
    if (errno == EBADMSG)
        return fail(err, ERROR_PEER,
                    "the control connection was changed on the way to or from " THE_PEER
                    ", and TLS refused it; check what lies on the path");
    return fail_because(err, ERROR_PEER, CAUSE_CLOSED, "lost the connection to " THE_PEER ": %m");
}

bool channel_has_pending(const struct channel *channel)
{
    return channel->tls != NULL && tls_has_pending(channel->tls);
}

/* Reads up to `length` more bytes of the frame. Returns 1 if any came. */
static int receive(struct channel *channel, void *into, size_t length, struct error *err)
{
    const ssize_t count = channel->tls != NULL     ? tls_read(channel->tls, into, length)
                          : channel->pipe_out != 0 ? read(channel->fd, into, length)
                                                   : recv(channel->fd, into, length, MSG_DONTWAIT);
    if (count == 0)
        return fail_because(err, ERROR_PEER, CAUSE_CLOSED,
                            "lost the connection to " THE_PEER ": it was closed");
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : lost(err);
    channel->received += (size_t)count;
    return 1;
}

static int read_header(struct channel *channel, struct error *err)
{
    while (channel->received < CHANNEL_HEADER_SIZE) {
        const int result = receive(channel, channel->header + channel->received,
                                   CHANNEL_HEADER_SIZE - channel->received, err);
        if (result <= 0)
            return result;
        if (memcmp(channel->header, magic, MIN(channel->received, sizeof(magic))) != 0)
            return fail(err, ERROR_PEER,
                        THE_PEER " does not speak ucxtool's protocol; check the port");
    }
    uint32_t length = 0;
    memcpy(&length, channel->header + sizeof(magic), sizeof(length));
    channel->length = ntohl(length);
    if (channel->length > channel->limit)
        return fail(err, ERROR_PEER, THE_PEER " sent a frame of %zu bytes; the limit is %zu",
                    channel->length, channel->limit);
    channel->body = calloc(channel->length + 1, 1);
    return channel->body == NULL ? fail(err, ERROR_SYSTEM, "out of memory") : 1;
}

int channel_read(struct channel *channel, cJSON **frame, struct error *err)
{
    *frame = NULL;
    int result = channel->body == NULL ? read_header(channel, err) : 1;
    while (result > 0 && channel->received < CHANNEL_HEADER_SIZE + channel->length) {
        const size_t have = channel->received - CHANNEL_HEADER_SIZE;
        result = receive(channel, channel->body + have, channel->length - have, err);
    }
    if (result <= 0)
        return result;

    if (strlen(channel->body) == channel->length)
        *frame = cJSON_ParseWithOpts(channel->body, NULL, true);
    free(channel->body);
    channel->body = NULL;
    channel->received = 0;
    if (cJSON_IsString(json_get(*frame, "type"))) {
        channel->has_spoken = true;
        return 1;
    }
    cJSON_Delete(*frame);
    *frame = NULL;
    return fail(err, ERROR_PEER, THE_PEER " sent a frame that is not a JSON object with a type");
}

int channel_await(struct channel *channel, int64_t deadline, cJSON **frame, struct error *err)
{
    struct pollfd readable = {.fd = channel->fd, .events = POLLIN};
    int result = 0;
    while ((result = channel_read(channel, frame, err)) == 0 && clock_ns() < deadline)
        if (signals_poll(&readable, 1, deadline, err) < 0)
            return -1;
    return result;
}

void channel_await_close(struct channel *channel, int64_t deadline)
{
    for (cJSON *frame = NULL;
         clock_ns() < deadline && channel_await(channel, deadline, &frame, &(struct error){0}) > 0;)
        cJSON_Delete(frame);
}

static int send_all(const struct channel *channel, const uint8_t *bytes, size_t length,
                    int64_t deadline, struct error *err)
{
    struct pollfd writable = {.fd = channel->pipe_out != 0 ? channel->pipe_out : channel->fd,
                              .events = POLLOUT};
    while (length > 0) {
        const ssize_t count = channel->tls != NULL ? tls_write(channel->tls, bytes, length)
                              : channel->pipe_out != 0
                                  ? write(writable.fd, bytes, length)
                                  : send(channel->fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count >= 0) {
            bytes += count;
            length -= (size_t)count;
        } else if (errno != EAGAIN && errno != EINTR) {
            return lost(err);
        } else if (clock_ns() >= deadline) {
            return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                                "timed out: " THE_PEER " does not read what is sent to it");
        } else if (signals_poll(&writable, 1, deadline, err) < 0) {
            return -1;
        }
    }
    return 0;
}

int channel_send(struct channel *channel, cJSON *frame, int64_t deadline, struct error *err)
{
    char *body = cJSON_PrintUnformatted(frame);
    cJSON_Delete(frame);
    const size_t length = strlen(body);
    const uint32_t wire_length = htonl((uint32_t)length);
    uint8_t *bytes = xmalloc(CHANNEL_HEADER_SIZE + length + 1);
    memcpy(bytes, magic, sizeof(magic));
    memcpy(bytes + sizeof(magic), &wire_length, sizeof(wire_length));
    memcpy(bytes + CHANNEL_HEADER_SIZE, body, length + 1);
    const int result =
        length > channel->limit
            ? fail(err, ERROR_SYSTEM, "a control frame of %zu bytes is over the limit of %zu",
                   length, channel->limit)
            : send_all(channel, bytes, CHANNEL_HEADER_SIZE + length, deadline, err);
    free(bytes);
    free(body);
    return result;
}
