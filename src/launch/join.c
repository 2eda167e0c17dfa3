#include "src/launch/join.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/control/agent.h"
#include "src/control/hello.h"
#include "src/launch/rendezvous_file.h"
#include "src/net/handshake.h"
#include "src/net/tcp.h"

/* An address that is stale, or on another network, must not use up the time of the right one. */
#define FIRST_PATIENCE_NS (20 * NS_PER_MS)
#define LONGEST_PATIENCE_NS (900 * NS_PER_MS)

struct search {
    const struct group_options *options;
    const struct rank_layout *layout;
    const char *command;
    struct key key;
    struct rendezvous_file file;
    int64_t patience, deadline;
    struct channel hub;
    cJSON *hello; /* made beforehand, since the hub waits for it */
};

static cJSON *introduction(const struct search *search)
{
    const struct session_options *end = &search->options->end;
    const struct interface interface = address_interface(search->hub.fd);
    cJSON *hello = cJSON_Duplicate(search->hello, true);
    hello_tell_way(hello, &interface, end->timeout);
    json_set_count(hello, "rank", search->layout->rank);
    json_set_count(hello, "ranks", search->layout->ranks);
    json_set_text(hello, "job", search->layout->job);
    json_set_text(hello, "token", search->file.token);
    json_set_text(hello, "command", search->command);
    json_set_copy(hello, "settings", end->own_settings[SIDE_LOCAL]);
    json_set_text(hello, "cpus", end->cpus[SIDE_LOCAL]);
    return hello;
}

static cJSON *try_address(struct search *search, const struct address *address, struct error *err)
{
    const int64_t left = MAX(search->deadline - clock_ns(), FIRST_PATIENCE_NS);
    const bool is_certain = search->layout->gathering == GATHER_AT_ADDRESS;
    const int fd = tcp_connect(address, is_certain ? left : MIN(left, search->patience), err);
    cJSON *admitted = NULL;
    if (fd < 0)
        return NULL;
    channel_open(&search->hub, fd, CHANNEL_STRANGER_LIMIT);
    if (handshake_join(&search->hub, &search->key,
                       is_certain ? left : MIN(left, 20 * search->patience), err) == 0)
        admitted =
            agent_apply(&search->hub, introduction(search), search->options->end.timeout, err);
    if (admitted == NULL)
        channel_close(&search->hub);
    return admitted;
}

/* Behind a rendezvous file there may be anyone by now, so only what rank 0 itself objects to is
 * final. */
static bool is_final(const struct search *search, const struct error *err)
{
    return err->kind != ERROR_PEER &&
           (err->kind != ERROR_REFUSED || search->layout->gathering == GATHER_AT_ADDRESS);
}

static cJSON *try_all(struct search *search, struct error *err)
{
    struct rendezvous_file *file = &search->file;
    cJSON *admitted = NULL;
    if (search->layout->gathering == GATHER_AT_ADDRESS)
        return try_address(search, &search->layout->place, err);
    if (rendezvous_file_read(file, search->layout, err) != 0)
        return NULL;
    for (size_t i = 0; i < file->count && admitted == NULL; i++) {
        struct error failure = {0};
        admitted = try_address(search, &file->addresses[i], &failure);
        if (err->kind == ERROR_NONE || (err->kind == ERROR_PEER && failure.kind != ERROR_PEER))
            *err = failure;
    }
    return admitted;
}

static cJSON *find_hub(struct search *search, struct error *err)
{
    for (;; search->patience = MIN(2 * search->patience, LONGEST_PATIENCE_NS)) {
        struct error failure = {0};
        cJSON *admitted = try_all(search, &failure);
        const int64_t next = MIN(search->deadline, clock_ns() + search->patience / 2);
        if (admitted != NULL ||
            signals_poll(NULL, 0, is_final(search, &failure) ? 0 : next, err) < 0)
            return admitted;
        if (!is_final(search, &failure) && clock_ns() < search->deadline)
            continue;
        const char *host = json_as_text(search->layout->hosts->child);
        if (host[0] == '\0')
            host = search->layout->gathering == GATHER_AT_ADDRESS ? search->layout->place.host
                                                                  : "host unknown";
        error_set(err, failure.kind, "rank %u cannot join rank 0 (%s): %s", search->layout->rank,
                  host, failure.message);
        return NULL;
    }
}

int join_run(const struct group_options *options, const struct rank_layout *layout,
             const char *command, struct error *err)
{
    struct search search = {
        .options = options,
        .layout = layout,
        .command = command,
        .hello = agent_hello(&(const struct interface){.name = ""}, options->end.timeout),
        .patience = FIRST_PATIENCE_NS,
        .deadline = clock_ns() + options->end.timeout};
    cJSON *admitted =
        key_load(&search.key, &options->end.key, err) == 0 ? find_hub(&search, err) : NULL;
    cJSON_Delete(search.hello);
    explicit_bzero(&search.key, sizeof(search.key));
    if (admitted != NULL)
        agent_serve(&search.hub, admitted, err);
    channel_close(&search.hub);
    return err->kind == ERROR_NONE ? 0 : -1;
}
