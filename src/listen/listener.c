#include "src/listen/listener.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/ucx/conf.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/cluster/session.h"
#include "src/cluster/tcp.h"
#include "src/cluster/tls.h"
#include "src/host/settings.h"
#include "src/listen/clients.h"

#define LAST_MOMENT_NS NS_PER_S

enum {
    WATCH_CHILDREN,
    WATCH_STDERR,
    WATCH_FIXED,
};

struct listener {
    const struct listener_options *options;
    int children_fd;
    struct preauth preauth;
    struct clients clients;
    struct pollfd watched[WATCH_FIXED + PREAUTH_MAX_WATCHED + LISTENER_MAX_CLIENTS];
};

static int open_preauth(struct listener *listener, struct error *err)
{
    const struct listener_options *options = listener->options;
    if (preauth_open(&listener->preauth, options->timeout,
                     options->max_clients + options->service->region_count, err) == 0)
        return 0;
    error_append(err, " or lower --max-clients");
    return -1;
}

static int watch_children(struct listener *listener, struct error *err)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    listener->children_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return listener->children_fd < 0 ? fail(err, ERROR_SYSTEM, "cannot watch processes: %m") : 0;
}

/* A device or a setting that cannot work is refused now, and not at every client. */
static int check_settings(const struct listener_options *options, struct error *err)
{
    if (cJSON_GetArraySize(options->settings) == 0)
        return conf_check(err);
    const struct session_options alone = {
        .peer = PEER_NONE, .timeout = options->timeout, .settings = options->settings};
    struct report report;
    struct coordinator coordinator;
    report_open(&report, "listen");
    const int result = session_open(&coordinator, &alone, &report, (struct msg_request){0}, err);
    /* The devices now name each port of an adapter, as UCX 1.13 needs. */
    settings_export(coordinator.all.nodes->settings);
    session_close(&coordinator, err);
    report_flush_warnings(&report);
    report_close(&report);
    return result;
}

int listener_announce(const struct address *bound, const char *port_file, bool quiet,
                      struct error *err)
{
    char text[ADDRESS_TEXT_SIZE];
    snprintf(text, sizeof(text), "%u", bound->port);
    if (port_file != NULL && file_replace(port_file, text, err) != 0)
        return -1;
    if (!quiet)
        say("listening on %s", address_format(bound, text));
    return 0;
}

int listener_open(const struct listener_options *options, struct preauth *preauth,
                  struct error *err)
{
    settings_export(options->settings);
    if ((options->cpus != NULL && cpus_pin(options->cpus, 0, 1, err) != 0) ||
        check_settings(options, err) != 0 || key_load(&preauth->key, &options->key, err) != 0)
        return -1;
    preauth->socket_fd = tcp_listen(&options->address, err);
    if (err->cause == CAUSE_PORT_TAKEN)
        error_hint(err, "choose another port with -p");
    if (preauth->socket_fd < 0)
        return -1;
    const struct address bound = address_of_socket(preauth->socket_fd, SIDE_LOCAL);
    if (options->key.no_auth)
        say("warning: with --no-auth, anyone who can reach this port can act as this user");
    if (listener_announce(&bound, options->port_file, options->quiet, err) != 0)
        return -1;
    tls_prepare();
    return 0;
}

static void add_client(struct listener *listener, struct channel *proven)
{
    struct error refusal = {0};
    if (clients_add(&listener->clients, proven, &listener->preauth, &refusal) != 0)
        preauth_refuse(&listener->preauth, proven, &refusal);
    else if (listener->options->once)
        preauth_close(&listener->preauth);
}

static int serve_events(struct listener *listener, struct error *err)
{
    struct preauth *preauth = &listener->preauth;
    struct clients *clients = &listener->clients;
    int64_t deadline = clients_expire(clients);
    struct pollfd *connections = listener->watched + WATCH_FIXED;
    struct pollfd *children = connections + preauth_watch(preauth, connections, &deadline);
    listener->watched[WATCH_CHILDREN] = (struct pollfd){listener->children_fd, POLLIN, 0};
    listener->watched[WATCH_STDERR] =
        (struct pollfd){clients->output.children_stderr[0], POLLIN, 0};
    const size_t child_count = clients->count;
    for (size_t i = 0; i < child_count; i++) {
        const struct channel *channel = &clients->client[i].channel;
        children[i] = (struct pollfd){channel->is_open ? channel->fd : -1, POLLIN, 0};
    }
    if (signals_poll(listener->watched, (size_t)(children - listener->watched) + child_count,
                     deadline, err) < 0)
        return -1;

    if (listener->watched[WATCH_STDERR].revents != 0)
        listener_output_forward(&clients->output);
    for (size_t i = 0; i < child_count; i++)
        if (children[i].revents != 0)
            clients_read(clients, i);
    struct signalfd_siginfo ignored;
    if (listener->watched[WATCH_CHILDREN].revents != 0 &&
        read(listener->children_fd, &ignored, sizeof(ignored)) > 0)
        clients_reap(clients);
    for (struct channel proven; preauth_next(preauth, connections, &proven);)
        add_client(listener, &proven);
    return 0;
}

/* More signals change nothing now, since a merge must not be cut short. */
static void shut_down(struct listener *listener)
{
    struct error ignored = {0};
    preauth_close(&listener->preauth);
    clients_stop(&listener->clients);
    signals_defer(true);
    while (listener->clients.count > 0 && serve_events(listener, &ignored) == 0)
        continue;
    signals_defer(false);
}

/* A signal is the usual way to end a listener, but one with --once has a session to answer for. */
static void conclude(const struct listener *listener, struct error *err)
{
    const struct clients *clients = &listener->clients;
    const bool has_succeeded = clients->has_served && clients->last_outcome == ERROR_NONE;
    if (signals_asked_to_stop() && (!listener->options->once || has_succeeded))
        *err = (struct error){0};
    else if (listener->options->once && clients->last_outcome != ERROR_NONE)
        error_set(err, clients->last_outcome, "the one session of --once failed, as told above");
}

int listener_run(const struct listener_options *options, struct error *err)
{
    static struct listener listener;
    listener.options = listener.clients.options = options;
    listener.children_fd = -1;

    if (listener_output_open(&listener.clients.output, options->quiet, err) == 0 &&
        open_preauth(&listener, err) == 0 && service_open(options->service, err) == 0 &&
        watch_children(&listener, err) == 0 &&
        listener_open(options, &listener.preauth, err) == 0) {
        while ((listener.preauth.socket_fd > 0 || listener.clients.count > 0) &&
               serve_events(&listener, err) == 0)
            continue;
        shut_down(&listener);
        conclude(&listener, err);
    } else {
        clients_publish_failure(&listener.clients, NULL, err);
        shut_down(&listener);
    }

    const bool is_signalled = signals_check(&(struct error){0}) != 0;
    listener_output_close(&listener.clients.output,
                          is_signalled ? LAST_MOMENT_NS : options->timeout);
    service_close(options->service);
    if (listener.children_fd >= 0)
        close(listener.children_fd);
    return err->kind == ERROR_NONE ? 0 : -1;
}
