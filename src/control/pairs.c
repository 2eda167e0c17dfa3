#include "src/control/pairs.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/config/placement.h"

static cJSON *make_connect(const struct session *session, enum side side, size_t pair,
                           const void *context)
{
    (void)context;
    cJSON *order = frame_new("connect");
    json_set_copy(order, "peer", session->replies[side_other(side)][pair]);
    return order;
}

static const char *setting_or(const struct node *node, const char *name, const char *otherwise)
{
    const char *value = node_setting(node, name);
    return value == NULL ? otherwise : value;
}

/* The control connection works, so the fault is in UCX's own way to the peer. */
static void explain_no_connection(const struct session *session, struct error *err)
{
    const struct node *local = &session->node[SIDE_LOCAL];
    const struct node *peer = &session->node[SIDE_PEER];
    if (err->kind != ERROR_PEER || (!session->end.stalled && strstr(err->message, "UCX") == NULL))
        return;
    error_append(err,
                 "; the control connection works, but UCX cannot reach the peer (transports %s on "
                 "%s for this end, %s on %s for the peer); check --tls and --device, or UCX_TLS "
                 "and UCX_NET_DEVICES",
                 setting_or(local, "UCX_TLS", "all"), setting_or(local, "UCX_NET_DEVICES", "all"),
                 setting_or(peer, "UCX_TLS", "all"), setting_or(peer, "UCX_NET_DEVICES", "all"));
    if (session->options->peer != PEER_LOCAL && node_set_may_use(&session->set, "tcp"))
        error_append(err, ", and behind a firewall open a range of ports and give it to both ends "
                          "with --data-ports");
}

int pairs_open(struct session *session, const struct mode *mode, order_maker *make_open,
               const void *context, struct error *err)
{
    if (session_order(session, make_open, context, err) != 0) {
        /* UCX may try a full range of ports for ever. */
        if ((err->kind == ERROR_SYSTEM || session->end.stalled) &&
            (node_setting(&session->node[SIDE_LOCAL], "UCX_TCP_PORT_RANGE") != NULL ||
             node_setting(&session->node[SIDE_PEER], "UCX_TCP_PORT_RANGE") != NULL))
            error_append(err, "; --data-ports needs a free port for each pair");
        return -1;
    }
    placement_note(session, mode);
    if (session_order(session, make_connect, NULL, err) != 0) {
        explain_no_connection(session, err);
        return -1;
    }
    session->round_trip = NEVER;
    for (size_t pair = 0; pair < session->pairs; pair++)
        session->round_trip =
            MIN(session->round_trip,
                (int64_t)json_count(session->replies[SIDE_LOCAL][pair], "round_trip_ns"));
    return 0;
}

int pairs_close(struct session *session, struct error *err)
{
    if (session_order_all(session, frame_new("drain"), err) != 0)
        return -1;
    return session_stop_runners(session, err);
}
