#include "src/compare/sliced_command.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/version.h"

static int fail_with_obstacle(struct sliced_command *sliced, const char *obstacle)
{
    sliced->obstacle = obstacle;
    return -1;
}

static int fail_as_left(struct sliced_command *sliced)
{
    sliced->has_left = true;
    return fail_with_obstacle(sliced, "stopped taking turns");
}

int sliced_start(struct sliced_command *sliced, const struct command *command, struct error *err)
{
    sliced->has_left = false;
    return command_start(&sliced->run, command, sliced->socket_path, err);
}

/* The caller deletes the reply's frame. */
static int await_reply(struct sliced_command *sliced, enum msg_type type, struct message *reply,
                       int64_t until, struct error *err)
{
    cJSON *frame = NULL;
    for (int result = 0; result == 0;) {
        struct pollfd fds[] = {{sliced->channel.fd, POLLIN, 0}, {sliced->socket_fd, POLLIN, 0}};
        if (command_wait(&sliced->run, fds, 2, until, err) != 0)
            return -1;
        if (fds[1].revents != 0)
            return fail_with_obstacle(sliced, "runs several measurements at once");
        result = channel_read(&sliced->channel, &frame, &(struct error){0});
        if (result < 0 || (result == 0 && sliced->run.child.exited))
            return fail_as_left(sliced);
        if (result == 0 && clock_ns() >= until)
            return fail_with_obstacle(sliced, "did not get ready while the other was waiting");
    }
    if (msg_decode(reply, type, frame, &(struct error){0}) == 0)
        return 0;
    cJSON_Delete(frame);
    return fail_with_obstacle(sliced, "takes turns in another way than this release");
}

int sliced_await_offer(struct sliced_command *sliced, int64_t until, struct error *err)
{
    struct pollfd offers = {sliced->socket_fd, POLLIN, 0};
    struct message offer;
    if (command_wait(&sliced->run, &offers, 1, until, err) != 0)
        return -1;
    if (sliced->run.child.exited)
        return 0;
    const int fd = accept4(sliced->socket_fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return fail_with_obstacle(sliced,
                                  "did not offer to take turns while the other was waiting");
    channel_open(&sliced->channel, fd, CHANNEL_LIMIT);
    if (await_reply(sliced, MSG_OFFER, &offer, until, err) != 0)
        return -1;
    cJSON_Delete(offer.frame);
    if (offer.offer.is_port_taken)
        return fail_with_obstacle(sliced, "starts a listener on a port that is in use");
    if (offer.offer.protocol != PROTOCOL_VERSION)
        return fail_with_obstacle(sliced, "runs another release of ucxtool than this compare");
    return 1;
}

/* If the command is gone, the wait that follows finds that out. */
static void send_order(struct sliced_command *sliced, const struct message *order)
{
    channel_send(&sliced->channel, msg_encode(order), 0, &(struct error){0});
}

int sliced_accept(struct sliced_command *sliced, struct msg_paired terms, int64_t until,
                  struct error *err)
{
    struct message list;
    send_order(sliced, &(const struct message){MSG_PAIRED, .paired = terms});
    if (await_reply(sliced, MSG_ROW_LIST, &list, until, err) != 0)
        return -1;
    sliced->ids = cJSON_Duplicate(list.row_list.ids, true);
    cJSON_Delete(list.frame);
    return 0;
}

int sliced_order(struct sliced_command *sliced, const struct message *order, struct message *reply,
                 struct error *err)
{
    send_order(sliced, order);
    if (await_reply(sliced, msg_reply_type(order->type), reply, NEVER, err) != 0)
        return -1;
    cJSON_Delete(reply->frame);
    reply->frame = NULL;
    return 0;
}

void sliced_hang_up(struct sliced_command *sliced)
{
    channel_close(&sliced->channel);
    cJSON_Delete(sliced->ids);
    sliced->ids = NULL;
}

void sliced_end(struct sliced_command *sliced)
{
    send_order(sliced, &(const struct message){.type = MSG_END_SLICES});
}

int sliced_go_on(struct sliced_command *sliced, struct error *err)
{
    sliced_hang_up(sliced);
    return sliced_await_offer(sliced, NEVER, err);
}

int sliced_await_exit(struct sliced_command *sliced, const struct sliced_command *other,
                      struct error *err)
{
    while (sliced->run.child.pid > 0 && !sliced->run.child.exited) {
        struct pollfd offers[] = {{sliced->socket_fd, POLLIN, 0}, {other->socket_fd, POLLIN, 0}};
        if (command_wait(&sliced->run, offers, COUNT_OF(offers), NEVER, err) != 0)
            return -1;
        for (size_t i = 0; i < COUNT_OF(offers); i++) {
            const int fd = accept4(offers[i].fd, NULL, NULL, SOCK_CLOEXEC);
            if (fd >= 0)
                close(fd);
        }
    }
    return 0;
}
