#include "src/launch/reach.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/control/attend.h"
#include "src/control/hello.h"
#include "src/net/handshake.h"
#include "src/net/tcp.h"

static int start_local_peer(struct session *session, struct error *err)
{
    int fd = -1;
    const pid_t pid = process_fork(&fd, err);
    if (pid < 0)
        return -1;
    struct channel channel;
    channel_open(&channel, fd, CHANNEL_LIMIT);
    if (pid == 0) {
        const struct attend_options options = {.timeout = session->options->timeout,
                                               .trusts = true};
        struct report unseen;
        report_open_served(&unseen, "");
        attend(&channel, &options, &unseen, err);
        _exit(err->kind == ERROR_NONE ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    session->local_peer = pid;
    session->end.control = channel;
    return 0;
}

static int reach_listener(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    struct key key;
    if (key_load(&key, &options->key, err) != 0)
        return -1;
    const int fd = tcp_connect(&options->address, options->timeout, err);
    if (fd < 0)
        return -1;
    struct channel channel;
    channel_open(&channel, fd, CHANNEL_STRANGER_LIMIT);
    const int result = handshake_join(&channel, &key, options->timeout, err);
    explicit_bzero(&key, sizeof(key));
    if (result == 0)
        session->end.control = channel;
    else
        channel_close(&channel);
    return result;
}

static int start_remote_peer(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    struct channel *channel = &session->end.control;
    const int64_t deadline = clock_ns() + options->timeout;
    int ready = ssh_start(&session->ssh, channel, &options->ssh, &options->address, false, err);
    while (ready == 0 && (ready = ssh_hear(&session->ssh, channel, deadline, err)) == 0)
        ready =
            signals_poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, deadline, err) < 0 ? -1 : 0;
    if (ready < 0) {
        channel_close(channel);
        return -1;
    }
    session->interface = session->ssh.own_interface;
    cJSON *frame = frame_new("serve");
    hello_tell_way(frame, &session->ssh.peer_interface, options->timeout);
    if (options->transfer != NULL)
        json_set_name(frame, "directory",
                      options->ssh.directory == NULL ? "." : options->ssh.directory);
    return channel_send(channel, frame, clock_ns() + options->timeout, err);
}

int reach_peer(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    if (options->peer == PEER_GIVEN) {
        channel_open(&session->end.control, options->given_fd, CHANNEL_LIMIT);
        session->interface = options->given_interface;
        return 0;
    }
    if (options->ssh.enabled)
        return start_remote_peer(session, err);
    if ((options->peer == PEER_LOCAL ? start_local_peer(session, err)
                                     : reach_listener(session, err)) != 0)
        return -1;
    session->interface = address_interface(session->end.control.fd);
    return 0;
}
