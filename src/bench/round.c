#include "src/bench/round.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/peer/negotiate.h"

struct opening {
    const struct mode *mode;
    uint64_t largest;
};

static cJSON *make_open(const struct session *session, enum side side, size_t pair,
                        const void *context)
{
    (void)pair;
    const struct opening *opening = context;
    cJSON *order = frame_new("open");
    json_set_text(order, "mode", opening->mode->name);
    json_set_text(order, "memory", session->options->memory[side]->name);
    json_set_count(order, "largest", opening->largest);
    json_set_count(order, "rigs_on_machine", session->pairs * (session->same_machine ? 2 : 1));
    json_set_flag(order, "leads", side == SIDE_LOCAL);
    json_set_flag(order, "sleeps", session->options->sleeps);
    json_set_flag(order, "huge_pages", session->options->tuned);
    return order;
}

static cJSON *make_connect(const struct session *session, enum side side, size_t pair,
                           const void *context)
{
    (void)context;
    cJSON *order = frame_new("connect");
    json_set_copy(order, "peer", session->replies[side_other(side)][pair]);
    return order;
}

static const char *setting_or(const struct party *party, const char *name, const char *otherwise)
{
    const char *value = party_setting(party, name);
    return value == NULL ? otherwise : value;
}

/* The control connection works, so the fault is in UCX's own way to the peer. */
static void explain_no_connection(const struct session *session, struct error *err)
{
    const struct party *local = &session->party[SIDE_LOCAL];
    const struct party *peer = &session->party[SIDE_PEER];
    if (err->kind != ERROR_PEER || (!session->end.stalled && strstr(err->message, "UCX") == NULL))
        return;
    error_append(err,
                 "; the control connection works, but UCX cannot reach the peer (transports %s on "
                 "%s for this end, %s on %s for the peer); check --tls and --device",
                 setting_or(local, "UCX_TLS", "all"), setting_or(local, "UCX_NET_DEVICES", "all"),
                 setting_or(peer, "UCX_TLS", "all"), setting_or(peer, "UCX_NET_DEVICES", "all"));
    if (session->options->peer == PEER_LISTENER && session_may_use(session, "tcp"))
        error_append(err, ", and behind a firewall open a range of ports and give it to both ends "
                          "with --data-ports");
}

static int open_and_connect(struct session *session, const struct mode *mode, uint64_t largest,
                            size_t pairs, struct error *err)
{
    const struct opening opening = {mode, largest};
    if (session_start_runners(session, pairs, err) != 0)
        return -1;
    if (session_order(session, make_open, &opening, err) != 0) {
        /* UCX may try a full range of ports for ever. */
        if ((err->kind == ERROR_SYSTEM || session->end.stalled) &&
            (party_setting(&session->party[SIDE_LOCAL], "UCX_TCP_PORT_RANGE") != NULL ||
             party_setting(&session->party[SIDE_PEER], "UCX_TCP_PORT_RANGE") != NULL))
            error_append(err, "; --data-ports needs a free port for each pair");
        return -1;
    }
    if (session_order(session, make_connect, NULL, err) != 0) {
        explain_no_connection(session, err);
        return -1;
    }
    session->round_trip = NEVER;
    for (size_t pair = 0; pair < pairs; pair++)
        session->round_trip =
            MIN(session->round_trip,
                (int64_t)json_count(session->replies[SIDE_LOCAL][pair], "round_trip_ns"));
    return 0;
}

int round_open(struct session *session, const struct mode *mode, uint64_t largest, size_t pairs,
               struct error *err)
{
    if (open_and_connect(session, mode, largest, pairs, err) == 0)
        return 0;
    error_append(err, " (in setting up %s)", mode->name);
    return -1;
}

int round_close(struct session *session, struct error *err)
{
    if (session_order_all(session, frame_new("drain"), err) != 0)
        return -1;
    return session_stop_runners(session, err);
}

int round_begin_row(struct session *session, enum test test, uint64_t size, uint64_t window,
                    struct error *err)
{
    cJSON *order = frame_new("row");
    json_set_count(order, "size", size);
    json_set_count(order, "window", test == TEST_LAT ? 1 : window);
    json_set_flag(order, "latency", test == TEST_LAT);
    json_set_flag(order, "both_ways", test == TEST_BIBW);
    json_set_count(order, "seed", (uint64_t)(clock_ns() / NS_PER_US) % (UINT64_C(1) << 48));
    return session_order_all(session, order, err);
}

int round_end_row(struct session *session, cJSON *transports, struct error *err)
{
    if (session_order_all(session, frame_new("verify"), err) != 0)
        return -1;
    for (size_t pair = 0; pair < session->pairs; pair++) {
        for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
            const cJSON *name = NULL;
            cJSON_ArrayForEach (name, json_get(session->replies[side][pair], "transports"))
                json_push_unique(transports, json_as_text(name));
        }
    }
    return 0;
}
