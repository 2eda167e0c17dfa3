#include "src/transfer/cat.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/cluster/address.h"
#include "src/cluster/devices.h"
#include "src/cluster/session.h"
#include "src/transfer/cat_connection.h"

#define CONNECT_NS NS_PER_S
#define BANNER_NS (300 * NS_PER_MS)

/* A ucp_listener never sends first. */
static void read_banner(int fd, char *text, size_t size)
{
    struct pollfd readable = {fd, POLLIN, 0};
    const ssize_t count = signals_poll(&readable, 1, clock_ns() + BANNER_NS, &(struct error){0}) > 0
                              ? read(fd, text, size - 1)
                              : 0;
    text[count > 0 ? count : 0] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    text_clean(text);
}

/*
 * UCX says little about a connection that fails, and a plain TCP connection to the port tells more.
 * This replaces the error with one that names the cause. `ucx` is this end's release.
 */
static void port_check_explain(const struct address *numeric, const char *ucx, struct error *err)
{
    const struct error first = *err;
    char place[ADDRESS_TEXT_SIZE];
    char banner[48] = "";
    int problem = 0;
    const int fd = tcp_connect_once(numeric, clock_ns() + CONNECT_NS, &problem);
    if (fd >= 0) {
        read_banner(fd, banner, sizeof(banner));
        close(fd);
    }
    *err = (struct error){0};
    error_set(err, ERROR_PEER, "cannot connect to %s: ", address_format(numeric, place));
    if (problem == ECONNREFUSED && first.cause == CAUSE_UCX)
        error_append(err, "%s, so nothing listens there now (%s)", strerror(problem),
                     first.message);
    else if (fd < 0)
        error_append(err, "%s; check the address, the route and any firewall (%s)",
                     strerror(problem), first.message);
    else if (text_starts(banner, "UCXT"))
        error_append(err,
                     "that is ucxtool's own listener, which is not a ucp_listener; try 'ucxtool "
                     "info %s', or start 'ucxtool cat --listen' there",
                     place);
    else if (banner[0] != '\0')
        error_append(err, "the program there is not a ucp_listener, and says '%s'", banner);
    else
        error_append(err,
                     "the port accepts TCP connections, but %s; the program there may be busy, may "
                     "not use UCX, or may have a release or transports that do not fit this UCX %s",
                     first.message, ucx);
}

enum {
    FIRST_INTEROPERABLE_UCX = 14 /* the minor version */
};

/* IPv4 comes first, because UCX's tcp transport uses that by default. */
static int resolve(const struct cat_options *options, struct address *numeric, struct error *err)
{
    const struct session_options *session = &options->session;
    struct addrinfo *targets = NULL;
    if (address_resolve(&session->address, clock_ns() + session->timeout, &targets, err) != 0) {
        err->kind = options->order.listens && err->kind == ERROR_PEER ? ERROR_USAGE : err->kind;
        return -1;
    }
    const struct addrinfo *chosen = targets;
    for (const struct addrinfo *each = targets->ai_next; each != NULL; each = each->ai_next)
        chosen = chosen->ai_family != AF_INET && each->ai_family == AF_INET ? each : chosen;
    *numeric = address_from(chosen->ai_addr);
    freeaddrinfo(targets);
    return 0;
}

static int start_runner(struct coordinator *coordinator, const struct cat_options *options,
                        const struct address *address, struct job *job, struct error *err)
{
    struct node *node = coordinator->all.nodes;
    const bool is_wildcard =
        strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
    if (!options->order.listens)
        node->interface = interface_toward(address->host);
    else if (!is_wildcard)
        node->interface = interface_between(address->host, "");
    if (session_settle(coordinator, NULL, err) != 0 ||
        devices_require_one(&coordinator->all, node, err) != 0)
        return -1;
    /* Without this, a port could not be used again for a minute. */
    if (options->order.listens && node_setting(node, "UCX_CM_REUSEADDR") == NULL &&
        node_setting(node, "UCX_TCP_CM_REUSEADDR") == NULL)
        node_set(node, "UCX_CM_REUSEADDR", "y");
    if (!options->order.listens && !host_has_ucx(node->host, FIRST_INTEROPERABLE_UCX))
        report_warn(coordinator->all.report,
                    "this ucxtool runs on UCX %s, which talks only to its own release; a server on "
                    "a newer UCX may exit when it connects",
                    node->host->ucx);
    report_flush_warnings(coordinator->all.report);
    return order_start_runners(coordinator, 1, job, err);
}

static int open_end(struct coordinator *coordinator, const struct cat_options *options,
                    struct address *address, struct error *err)
{
    struct msg_cat_open order = options->order;
    char text[ADDRESS_TEXT_SIZE];
    struct error failure = {0};
    order.host = address->host;
    order.port = address->port;
    if (ORDER_ALL(coordinator, &failure, MSG_CAT_OPEN, .cat_open = order) != 0) {
        if (!order.listens || failure.kind != ERROR_SYSTEM)
            return error_copy(err, &failure);
        return fail(err, ERROR_SYSTEM, "cannot listen on %s: %s", address_format(address, text),
                    failure.cause == CAUSE_PORT_TAKEN ? "the port is in use; choose another with -p"
                                                      : failure.message);
    }
    address->port = (uint16_t)coordinator->all.nodes->replies->cat_opened.port;
    return order.listens ? address_announce(address, options->port_file, options->quiet, err) : 0;
}

static int connect_end(struct coordinator *coordinator, const struct cat_options *options,
                       const struct address *address, struct report_connection *connection,
                       struct error *err)
{
    if (ORDER_ALL(coordinator, err, MSG_CAT_CONNECT) != 0) {
        if (!options->order.listens && err->cause != CAUSE_OTHER && err->kind != ERROR_INTERRUPTED)
            port_check_explain(address, coordinator->all.nodes->host->ucx, err);
        return -1;
    }
    const struct msg_cat_connected *connected = &coordinator->all.nodes->replies->cat_connected;
    const bool is_ucxx = ucxx_is_hello((enum ucxx_hello)connected->hello);
    RECORD_SET(connection, peer, connected->peer);
    RECORD_SET(connection, connect_seconds, (double)connected->ns / NS_PER_S);
    RECORD_SET(connection, dialect, is_ucxx ? "ucxx" : "raw");
    RECORD_SET(connection, hello,
               !is_ucxx                         ? NULL
               : connected->hello == UCXX_SHORT ? "short"
                                                : "long");
    const cJSON *transport = NULL;
    struct texts *transports = RECORD_PUT(connection, transports);
    cJSON_ArrayForEach (transport, connected->route.transports)
        texts_add(transports, json_as_text(transport));
    return 0;
}

static void add_totals(struct report *report, const struct cat_options *options,
                       const struct msg_cat_moved *moved)
{
    struct report_connection *connection = &report->data.connection;
    RECORD_SET(connection, mode, options->mode->name);
    RECORD_SET(connection, sent_bytes, moved->sent_bytes);
    RECORD_SET(connection, sent_messages, moved->sent_messages);
    RECORD_SET(connection, received_bytes, moved->received_bytes);
    RECORD_SET(connection, received_messages, moved->received_messages);
    if (!options->order.speaks_ucxx && ucxx_is_hello((enum ucxx_hello)moved->hello))
        report_warn(report, "the peer sent the hello of UCXX; to talk to it, give --dialect ucxx");
}

static int check_dropped(const struct cat_options *options, const struct msg_cat_moved *moved,
                         struct error *err)
{
    if (moved->ignored > 0)
        return fail(err, ERROR_PEER,
                    "%" PRIu64 " tagged message%s ignored, the last with the tag 0x%" PRIx64
                    "; check %s",
                    moved->ignored, moved->ignored == 1 ? " was" : "s were", moved->ignored_tag,
                    options->mode == &mode_tag ? "--tag" : "-m");
    if (moved->ignored_active > 0)
        return fail(err, ERROR_PEER, "%" PRIu64 " active message%s ignored; check %s",
                    moved->ignored_active, moved->ignored_active == 1 ? " was" : "s were",
                    options->mode == &mode_am ? "--am-id" : "-m");
    if (moved->has_stream_data)
        return fail(err, ERROR_PEER, THE_PEER " sent data by stream, which was ignored; check -m");
    return 0;
}

static void conclude(struct coordinator *coordinator, const struct cat_options *options,
                     struct error *err)
{
    const struct msg_cat_moved *moved = &coordinator->all.nodes->replies->cat_moved;
    if (!options->order.probes) {
        add_totals(coordinator->all.report, options, moved);
        check_dropped(options, moved, err);
    }
    /* The work is done, so UCX's warnings about a peer that has closed are discarded. */
    cJSON_Delete(event_loop_stop_runners(&coordinator->loop, &(struct error){0}));
}

static void explain_move(const struct cat_options *options, struct error *err)
{
    /* UCX may abort when a connection breaks, so a crash here counts as a lost peer. */
    if (err->cause == CAUSE_CRASHED)
        err->kind = ERROR_PEER;
    if (err->cause == CAUSE_STALLED && options->order.replies > 0)
        error_hint(err, THE_PEER " did not take a message, or did not reply, or the input did not "
                                 "end; check -m, --tag, --am-id and --dialect, or raise --timeout");
    else if (err->cause == CAUSE_STALLED)
        error_hint(
            err,
            THE_PEER " did not take a message%s; check -m, --tag, --am-id and --dialect, "
                     "or raise --timeout",
            options->order.has_replies
                ? ""
                : ", or did not close; if it stays connected, give --replies, with 0 for none");
}

int cat_run(const struct cat_options *options, struct report *report, struct error *err)
{
    struct coordinator coordinator;
    struct address address;
    struct job job = job_new(options->mode, options->session.timeout);
    if ((!options->order.probes && job_stream(&job, err) != 0) ||
        resolve(options, &address, err) != 0) {
        job_close(&job);
        return -1;
    }
    job.role = ROLE_CAT;
    job.policy.no_sync = true;
    struct report_connection *connection = RECORD_PUT(&report->data, connection);
    if (session_connect(&coordinator, NULL, &options->session, report, (struct msg_request){0},
                        err) == 0 &&
        start_runner(&coordinator, options, &address, &job, err) == 0 &&
        open_end(&coordinator, options, &address, err) == 0 &&
        connect_end(&coordinator, options, &address, connection, err) == 0) {
        if (ORDER_ALL(&coordinator, err, MSG_CAT_MOVE) != 0)
            explain_move(options, err);
        else
            conclude(&coordinator, options, err);
    }
    coordinator_close(&coordinator, err);
    job_close(&job);
    return err->kind == ERROR_NONE ? 0 : -1;
}
