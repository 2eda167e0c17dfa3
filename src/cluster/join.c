#include "src/cluster/join.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/identity.h"
#include "src/base/signals.h"
#include "src/cluster/launcher.h"
#include "src/cluster/node.h"
#include "src/cluster/parts.h"
#include "src/cluster/rendezvous_file.h"
#include "src/cluster/supervisor.h"
#include "src/cluster/tcp.h"
#include "src/host/host.h"

/* An address that is stale, or on another network, must not use up the time of the right one. */
#define FIRST_PATIENCE_NS (20 * NS_PER_MS)
#define LONGEST_PATIENCE_NS (900 * NS_PER_MS)

struct search {
    const struct group_options *options;
    const struct rank_layout *layout;
    bool by_file;
    struct address place; /* of rank 0; not used with `by_file` */
    const char *command;
    struct key key;
    struct rendezvous_file file;
    int64_t patience, deadline;
    struct channel channel;
    cJSON *host; /* described before connecting, so that rank 0 need not wait for that */
    struct message admitted;
    bool has_met_other_version;
};

/* On success the caller deletes the frame of `admitted`. */
static int ask_to_join(struct channel *channel, const struct msg_join *join, int64_t timeout,
                       struct message *admitted, struct error *err)
{
    const int64_t deadline = clock_ns() + timeout;
    cJSON *answer = NULL;
    channel_send(channel, MSG_ENCODE(MSG_JOIN, .join = *join), deadline, err);
    /* A listener that was reached by mistake sends a heartbeat before its refusal. */
    while (err->kind == ERROR_NONE && clock_ns() < deadline &&
           channel_await(channel, deadline, &answer, err) > 0 && msg_is(answer, MSG_BEAT)) {
        cJSON_Delete(answer);
        answer = NULL;
    }
    if (answer == NULL)
        return fail(err, ERROR_PEER, "it took the connection, but did not answer");
    if (msg_is(answer, MSG_ERROR) && msg_decode(admitted, MSG_ERROR, answer, err) == 0)
        *err = parts_read_error(&admitted->error);
    else
        msg_decode(admitted, MSG_ADMITTED, answer, err);
    if (err->kind == ERROR_NONE)
        return 0;
    cJSON_Delete(answer);
    return -1;
}

static void serve(struct channel *channel, const struct message *admitted,
                  const cJSON *allowed_settings, struct error *err)
{
    const struct supervisor_options options = {.timeout = parts_timeout(&admitted->admitted.path),
                                               .trusts = allowed_settings == NULL,
                                               .allowed_settings = allowed_settings};
    supervisor_serve_group(channel, &options, admitted->admitted.leader, err);
    cJSON_Delete(admitted->frame);
}

void join_starter(struct channel *channel, const struct interface *interface, int64_t timeout,
                  struct error *err)
{
    cJSON *host = host_describe("rank");
    const struct msg_join join = {
        .hello = {host, identity_own(), path_describe(interface, timeout)}};
    struct message admitted;
    /* The coordinator may have many others to start first, and ends this one if it gives up. */
    if (ask_to_join(channel, &join, 10 * timeout, &admitted, err) == 0)
        serve(channel, &admitted, NULL, err);
    cJSON_Delete(host);
}

static int try_address(struct search *search, const struct address *address, struct error *err)
{
    const struct session_options *options = &search->options->end;
    const int64_t left = MAX(search->deadline - clock_ns(), FIRST_PATIENCE_NS);
    const bool is_certain = !search->by_file;
    const int fd = tcp_connect(address, is_certain ? left : MIN(left, search->patience), err);
    if (fd < 0)
        return -1;
    const struct interface interface = interface_of_socket(fd);
    const struct msg_join join = {
        .hello = {search->host, identity_own(), path_describe(&interface, options->timeout)},
        .rank = search->layout->rank,
        .ranks = search->layout->ranks,
        .job = search->layout->job,
        .token = search->file.token,
        .command = search->command,
        .settings = options->own_settings[SIDE_LOCAL],
        .cpus = options->cpus[SIDE_LOCAL],
    };
    channel_open(&search->channel, fd, CHANNEL_PREAUTH_LIMIT);
    const int joined = handshake_join(&search->channel, &search->key,
                                      is_certain ? left : MIN(left, 20 * search->patience), err);
    search->has_met_other_version |= joined == HANDSHAKE_OTHER_VERSION;
    if (joined == 0 &&
        ask_to_join(&search->channel, &join, options->timeout, &search->admitted, err) == 0)
        return 0;
    channel_close(&search->channel);
    return -1;
}

/* Another program may have the port of a rendezvous file by now, so a wrong key is not final. */
static bool is_final(const struct search *search, const struct error *err)
{
    return search->has_met_other_version ||
           (err->kind != ERROR_PEER && (err->kind != ERROR_REFUSED || !search->by_file));
}

static int try_all(struct search *search, struct error *err)
{
    struct rendezvous_file *file = &search->file;
    if (!search->by_file)
        return try_address(search, &search->place, err);
    if (rendezvous_file_read(file, search->layout, err) != 0)
        return -1;
    for (size_t i = 0; i < file->count; i++) {
        struct error failure = {0};
        if (try_address(search, &file->addresses[i], &failure) == 0)
            return 0;
        if (err->kind == ERROR_NONE || (err->kind == ERROR_PEER && failure.kind != ERROR_PEER))
            *err = failure;
    }
    return -1;
}

static int find_leader(struct search *search, struct error *err)
{
    for (;; search->patience = MIN(2 * search->patience, LONGEST_PATIENCE_NS)) {
        struct error failure = {0};
        if (try_all(search, &failure) == 0)
            return 0;
        const int64_t next = MIN(search->deadline, clock_ns() + search->patience / 2);
        if (signals_poll(NULL, 0, is_final(search, &failure) ? 0 : next, err) < 0)
            return -1;
        if (!is_final(search, &failure) && clock_ns() < search->deadline)
            continue;
        const char *host = json_as_text(search->layout->hosts->child);
        if (host[0] == '\0')
            host = search->layout->rank_source == RANKS_AT_ADDRESS ? search->layout->place.host
                                                                   : "host unknown";
        return fail(err, failure.kind, "rank %u cannot join rank 0 (%s): %s", search->layout->rank,
                    host, failure.message);
    }
}

static bool place_resolves(const struct search *search)
{
    struct addrinfo *found = NULL;
    if (address_resolve(&search->place, clock_ns() + search->options->end.timeout / 3, &found,
                        &(struct error){0}) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

int join_run(const struct group_options *options, const struct rank_layout *layout,
             const char *command, struct error *err)
{
    struct search search = {.options = options,
                            .layout = layout,
                            .by_file = layout->rank_source == RANKS_BY_FILE,
                            .place = layout->place,
                            .command = command,
                            .host = host_describe("rank"),
                            .patience = FIRST_PATIENCE_NS,
                            .deadline = clock_ns() + options->end.timeout};
    /* Slurm's name for a node may not resolve. Then try its NodeAddr, and then rank 0's file. */
    if (layout->also_by_file && !search.by_file && !place_resolves(&search))
        search.by_file = !launcher_find_node(&search.place) || !place_resolves(&search);
    const bool has_joined =
        key_load(&search.key, &options->end.key, err) == 0 && find_leader(&search, err) == 0;
    explicit_bzero(&search.key, sizeof(search.key));
    /* Rank 0 may repeat this rank's own options, and keep NCCL on loopback. */
    cJSON *allowed = cJSON_CreateObject();
    json_merge(allowed, options->end.settings);
    json_merge(allowed, options->end.own_settings[SIDE_LOCAL]);
    json_set_text(allowed, "NCCL_SOCKET_IFNAME", "lo");
    if (has_joined)
        serve(&search.channel, &search.admitted, allowed, err);
    cJSON_Delete(allowed);
    cJSON_Delete(search.host);
    channel_close(&search.channel);
    return err->kind == ERROR_NONE ? 0 : -1;
}
