#include "src/cluster/group.h"

#include <dirent.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <xxhash.h>

#include "lib/clock.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/base/version.h"
#include "src/cluster/address.h"
#include "src/cluster/dial.h"
#include "src/cluster/gpus.h"
#include "src/cluster/message.h"
#include "src/cluster/named_settings.h"
#include "src/cluster/node.h"
#include "src/cluster/placement.h"
#include "src/cluster/supervisor.h"
#include "src/host/host.h"

#define PREFIX "job-"

/* An address that is stale, or on another network, must not use up the time of the right one. */
#define FIRST_PATIENCE_NS (20 * NS_PER_MS)
#define LONGEST_PATIENCE_NS (900 * NS_PER_MS)

enum {
    RENDEZVOUS_FILE_MAX_ADDRESSES = 16,
    STALE_SECONDS = 24 * 3600,
    SPARE_DESCRIPTORS = 32,
    MISSING_NAMED = 8,
};

/* The file in the shared home directory that tells the other ranks where rank 0 listens. */
struct rendezvous_file {
    char path[PATH_MAX];
    char token[KEY_TOKEN_SIZE]; /* distinguishes this job from others on the same port */
    size_t count;
    struct address addresses[RENDEZVOUS_FILE_MAX_ADDRESSES];
};

/* XDG_CACHE_HOME is not used, because clusters often point it at a node's local disk. */
static int find_path(struct rendezvous_file *file, const struct rank_layout *layout,
                     struct error *err)
{
    const char *home = getenv("HOME");
    if (home == NULL || home[0] == '\0')
        return fail(
            err, ERROR_USAGE,
            "$HOME is not set, so the ranks cannot share a rendezvous file; give --rendezvous");
    snprintf(file->path, sizeof(file->path), "%s/.cache/ucxtool/" PREFIX "%016" PRIx64, home,
             (uint64_t)XXH3_64bits(layout->job, strlen(layout->job)));
    return 0;
}

static DIR *open_directory(const struct rendezvous_file *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", file->path);
    return opendir(dirname(path));
}

/* Removes old files, which a rank 0 leaves behind when it is killed. */
static void remove_stale(const struct rendezvous_file *file)
{
    DIR *directory = open_directory(file);
    struct stat status;
    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
        if (text_starts(entry->d_name, PREFIX) &&
            fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 &&
            status.st_mtime < time(NULL) - STALE_SECONDS)
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
}

/* It sets all members of `file`. */
static int rendezvous_file_write(struct rendezvous_file *file, const struct rank_layout *layout,
                                 uint16_t port, struct error *err)
{
    struct address *addresses = file->addresses;
    char line[RENDEZVOUS_FILE_MAX_ADDRESSES * ADDRESS_TEXT_SIZE] = "";
    char text[ADDRESS_TEXT_SIZE];
    if (find_path(file, layout, err) != 0 || key_random_token(file->token, err) != 0)
        return -1;
    file->count =
        layout->one_machine ? 0 : address_list_own(addresses, RENDEZVOUS_FILE_MAX_ADDRESSES);
    if (file->count == 0)
        addresses[file->count++] = (struct address){.host = "127.0.0.1"};
    text_append(line, sizeof(line), "%s", file->token);
    for (size_t i = 0; i < file->count; i++) {
        addresses[i].port = port;
        text_append(line, sizeof(line), ",%s", address_format(&addresses[i], text));
    }
    file_make_parents(file->path);
    remove_stale(file);
    if (file_replace(file->path, line, err) == 0)
        return 0;
    error_append(err, "; give --rendezvous");
    return -1;
}

static int rendezvous_file_read(struct rendezvous_file *file, const struct rank_layout *layout,
                                struct error *err)
{
    char line[RENDEZVOUS_FILE_MAX_ADDRESSES * ADDRESS_TEXT_SIZE];
    struct error unreadable = {0};
    if (find_path(file, layout, err) != 0)
        return -1;
    /* Opening the directory clears the NFS client's cached "no such file" result. */
    DIR *directory = open_directory(file);
    if (directory != NULL)
        closedir(directory);
    const char *rest = file_read_start(line, sizeof(line), "%s", file->path);
    text_next_item(&rest, file->token, sizeof(file->token));
    file->count = 0;
    for (char item[ADDRESS_TEXT_SIZE];
         file->count < RENDEZVOUS_FILE_MAX_ADDRESSES && text_next_item(&rest, item, sizeof(item));)
        file->count += address_parse(&file->addresses[file->count], item, &unreadable) == 0;
    if (file->count == 0)
        return fail(err, ERROR_PEER,
                    "it has not written %.1000s; if it is running and the home directory is not "
                    "shared, give --rendezvous",
                    file->path);
    return 0;
}

/* A rank's search for rank 0. */
struct search {
    const struct session_options *options;
    const struct rank_layout *layout;
    bool by_file;
    struct address place; /* of rank 0; not used with `by_file` */
    const char *command;
    struct key key;
    struct rendezvous_file file;
    int64_t patience, deadline;
    struct channel channel;
    struct report_host host; /* described before connecting, so that rank 0 need not wait */
    struct message admitted;
    bool has_met_other_version;
};

/* Sends `join` and deletes it. On success the caller deletes the frame of `admitted`. */
static int ask_to_join(struct channel *channel, cJSON *join, int64_t deadline,
                       struct message *admitted, struct error *err)
{
    cJSON *answer = NULL;
    channel_send(channel, join, deadline, err);
    /* A listener that was reached by mistake sends a heartbeat before its refusal. */
    while (err->kind == ERROR_NONE && clock_ns() < deadline &&
           channel_await(channel, deadline, &answer, err) > 0 && msg_is(answer, MSG_BEAT)) {
        cJSON_Delete(answer);
        answer = NULL;
    }
    if (answer == NULL)
        return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                            "it took the connection, but did not answer");
    if (msg_is(answer, MSG_ERROR))
        msg_fail_as_sender(answer, err);
    else if (msg_decode(admitted, MSG_ADMITTED, answer, err) == 0)
        return 0;
    cJSON_Delete(answer);
    return -1;
}

static void serve(struct channel *channel, const struct message *admitted,
                  const cJSON *allowed_settings, struct error *err)
{
    const struct supervisor_options options = {.timeout =
                                                   msg_path_timeout(&admitted->admitted.path),
                                               .trusts = allowed_settings == NULL,
                                               .allowed_settings = allowed_settings};
    supervisor_serve_group(channel, &options, admitted->admitted.leader, err);
    cJSON_Delete(admitted->frame);
}

static void join_starter(struct channel *channel, const struct interface *interface,
                         int64_t timeout, int64_t deadline, struct error *err)
{
    struct report_host host;
    struct message admitted;
    host_describe(&host, "rank");
    cJSON *join = hello_add(MSG_ENCODE(MSG_JOIN), &host, interface, timeout);
    report_host_close(&host);
    if (ask_to_join(channel, join, deadline, &admitted, err) == 0)
        serve(channel, &admitted, NULL, err);
}

void group_join_enlisted(struct channel *channel, const struct msg_enlist *enlist,
                         struct error *err)
{
    const struct interface interface = path_interface(&enlist->path);
    const int64_t timeout = msg_path_timeout(&enlist->path);
    join_starter(channel, &interface, timeout, clock_ns() + timeout, err);
}

static int try_address(struct search *search, const struct address *address, struct error *err)
{
    const struct session_options *options = search->options;
    const int64_t left = MAX(search->deadline - clock_ns(), FIRST_PATIENCE_NS);
    const bool is_certain = !search->by_file;
    const int dialed = dial_tcp(&search->channel, address, &search->key,
                                is_certain ? left : MIN(left, search->patience),
                                is_certain ? left : MIN(left, 20 * search->patience), err);
    search->has_met_other_version |= dialed == HANDSHAKE_OTHER_VERSION;
    if (dialed != 0)
        return -1;
    const struct interface interface = interface_of_socket(search->channel.fd);
    const struct msg_join join = {
        .rank = search->layout->rank,
        .ranks = search->layout->ranks,
        .job = search->layout->job,
        .token = search->file.token,
        .command = search->command,
        .settings = options->own_settings[SIDE_LOCAL],
        .cpus = options->cpus[SIDE_LOCAL],
    };
    cJSON *frame =
        hello_add(MSG_ENCODE(MSG_JOIN, .join = join), &search->host, &interface, options->timeout);
    if (ask_to_join(&search->channel, frame, clock_ns() + options->timeout, &search->admitted,
                    err) == 0)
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
    struct error failure = {0};
    for (;; search->patience = MIN(2 * search->patience, LONGEST_PATIENCE_NS)) {
        struct error latest = {0};
        if (try_all(search, &latest) == 0)
            return 0;
        /* A try that ran out of time says less than an earlier answer. */
        if (latest.cause != CAUSE_TIMED_OUT || failure.kind != ERROR_PEER)
            failure = latest;
        const int64_t next = MIN(search->deadline, clock_ns() + search->patience / 2);
        if (signals_poll(NULL, 0, is_final(search, &failure) ? 0 : next, err) < 0)
            return -1;
        if (!is_final(search, &failure) && clock_ns() < search->deadline)
            continue;
        const char *host = rank_layout_host(search->layout, 0);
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
    if (address_resolve(&search->place, clock_ns() + search->options->timeout / 3, &found,
                        &(struct error){0}) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

int group_join(const struct session_options *options, const struct rank_layout *layout,
               const char *command, struct error *err)
{
    struct search search = {.options = options,
                            .layout = layout,
                            .by_file = layout->rank_source == RANKS_BY_FILE,
                            .place = layout->place,
                            .command = command,
                            .patience = FIRST_PATIENCE_NS,
                            .deadline = clock_ns() + options->timeout};
    host_describe(&search.host, "rank");
    /* Slurm's name for a node may not resolve. Then try its NodeAddr, and then rank 0's file. */
    if (layout->also_by_file && !search.by_file && !place_resolves(&search))
        search.by_file = !launcher_find_node(&search.place) || !place_resolves(&search);
    const bool has_joined =
        key_load(&search.key, &options->key, err) == 0 && find_leader(&search, err) == 0;
    explicit_bzero(&search.key, sizeof(search.key));
    /* Rank 0 may repeat this rank's own options, and keep NCCL on loopback. */
    cJSON *allowed = cJSON_CreateObject();
    json_merge(allowed, options->settings);
    json_merge(allowed, options->own_settings[SIDE_LOCAL]);
    json_set_text(allowed, "NCCL_SOCKET_IFNAME", "lo");
    if (has_joined)
        serve(&search.channel, &search.admitted, allowed, err);
    cJSON_Delete(allowed);
    report_host_close(&search.host);
    channel_close(&search.channel);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* The coordinator's wait for the ranks. */
struct rendezvous {
    struct coordinator *coordinator;
    const struct rank_layout *layout;
    int64_t timeout;
    char leader[300];
    struct preauth preauth;
    struct rendezvous_file file;
};

/* The coordinator may have many others to fork first. This rank cannot outlive it, so it waits. */
static void serve_here(const struct coordinator *coordinator, size_t rank, struct error *outcome)
{
    join_starter(&coordinator->loop.connections[rank].channel,
                 &coordinator->members[rank].interface, coordinator->all.options->timeout, NEVER,
                 outcome);
}

/* A rank that was forked knows its part already. */
static void enlist(void *context, size_t rank, struct error *failure)
{
    (void)failure;
    const struct rendezvous *rendezvous = context;
    const struct member *member = &rendezvous->coordinator->members[rank];
    const struct msg_path path = path_describe(&member->ssh.peer_interface, rendezvous->timeout);
    if (member->way == DIAL_SSH)
        event_loop_send(&rendezvous->coordinator->loop, rank,
                        MSG_ENCODE(MSG_ENLIST, .enlist.path = path));
}

/* A host's own name may resolve to loopback there, so for a name rank 0 listens everywhere. */
static int listen_for_ranks(struct rendezvous *rendezvous, struct error *err)
{
    const struct rank_layout *layout = rendezvous->layout;
    const bool by_file = layout->rank_source == RANKS_BY_FILE;
    struct preauth *preauth = &rendezvous->preauth;
    struct address address = layout->place;
    if (by_file)
        address = layout->one_machine ? (struct address){.host = "127.0.0.1"} : (struct address){0};
    else if (!layout->listens_everywhere && strcmp(address.host, "localhost") == 0)
        snprintf(address.host, sizeof(address.host), "127.0.0.1");
    else if (layout->listens_everywhere || !address_is_numeric(address.host))
        address.host[0] = '\0';
    if (preauth_open(preauth, rendezvous->timeout, layout->ranks, err) != 0 ||
        key_load(&preauth->key, &rendezvous->coordinator->all.options->key, err) != 0)
        return -1;
    struct error failure = {0};
    if (preauth_listen(preauth, &address, &failure) != 0)
        return fail(err, failure.kind,
                    "rank 0 %s; give --rendezvous with an address of its host and a free port",
                    failure.message);
    if (!by_file && !layout->also_by_file)
        return 0;
    /* If the file is only a fallback, a failure to write it is ignored. */
    rendezvous_file_write(&rendezvous->file, layout, preauth->address.port,
                          by_file ? err : &failure);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void admit_rank(void *context, size_t rank)
{
    const struct rendezvous *rendezvous = context;
    struct coordinator *coordinator = rendezvous->coordinator;
    struct member *member = &coordinator->members[rank];
    struct error failure = {0};
    const struct msg_hello *hello = &member->node->replies->join.hello;
    if (node_introduce(member->node, hello, &failure) != 0) {
        coordinator_lose(coordinator, rank, failure.kind, "failed: %s", failure.message);
        return;
    }
    /* A rank that ssh has started keeps the name from --hosts, and is not connected to rank 0. */
    if (member->way != DIAL_SSH) {
        coordinator_name_rank(coordinator, rank, member->node->host->hostname);
        interface_note_translation(&member->node->interface, &member->interface);
    }
    member->state = MEMBER_PRESENT;
    event_loop_watch(&coordinator->loop, rank, true);
    event_loop_send(&coordinator->loop, rank,
                    MSG_ENCODE(MSG_ADMITTED,
                               .admitted = {path_describe(&member->interface, rendezvous->timeout),
                                            rendezvous->leader}));
}

static int check_arrival(const struct rendezvous *rendezvous, struct message *message, cJSON *frame,
                         struct error *err)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    const struct msg_join *join = &message->join;
    if (!msg_is(frame, MSG_JOIN))
        return fail(err, ERROR_PEER,
                    "the ranks of a coll or a mesh meet on this port; give the port of a listener");
    if (msg_decode(message, MSG_JOIN, frame, err) != 0)
        return -1;
    const char *command = coordinator->all.report->data.command;
    const char *host = json_text(join->hello.host, "hostname");
    if (strcmp(or_empty(join->job), rendezvous->layout->job) != 0 ||
        (rendezvous->layout->rank_source == RANKS_BY_FILE &&
         strcmp(or_empty(join->token), rendezvous->file.token) != 0))
        return fail(err, ERROR_PEER, "the ranks of another job are meeting there");
    if (join->ranks != coordinator->all.count || strcmp(or_empty(join->command), command) != 0)
        return fail(err, ERROR_USAGE,
                    "rank 0 runs %s with %zu ranks, and rank %" PRIu64
                    " (%.255s) %.40s with %" PRIu64,
                    command, coordinator->all.count, join->rank, host, or_empty(join->command),
                    join->ranks);
    if (join->rank >= coordinator->all.count ||
        coordinator->members[join->rank].state != MEMBER_ABSENT)
        return fail(err, ERROR_USAGE, "a process on %.255s is a second rank %" PRIu64, host,
                    join->rank);
    return 0;
}

/* A rank that is slow to introduce itself is dropped. It then connects again. */
static void receive_arrival(void *context, struct channel *proven)
{
    struct rendezvous *rendezvous = context;
    struct coordinator *coordinator = rendezvous->coordinator;
    const int64_t patience = 3 * coordinator->loop.interval;
    struct error refusal = {0};
    struct message message;
    cJSON *frame = NULL;
    if (handshake_welcome(proven, patience, &refusal) != 0 ||
        channel_await(proven, clock_ns() + patience, &frame, &refusal) <= 0) {
        channel_close(proven);
    } else if (check_arrival(rendezvous, &message, frame, &refusal) != 0) {
        preauth_refuse(&rendezvous->preauth, proven, &refusal);
        cJSON_Delete(frame);
    } else {
        struct member *member = &coordinator->members[message.join.rank];
        coordinator->loop.connections[message.join.rank].channel = *proven;
        member->interface = interface_of_socket(proven->fd);
        node_clear_replies(member->node, 1);
        *member->node->replies = message;
        admit_rank(rendezvous, message.join.rank);
    }
}

static void give_up(struct rendezvous *rendezvous, struct error *err)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    const struct figure waited = units_duration((double)rendezvous->timeout);
    char names[1000] = "";
    char refusal[sizeof(err->message)] = "";
    uint32_t missing = 0;
    if (rendezvous->preauth.refusal.kind != ERROR_NONE)
        text_append(refusal, sizeof(refusal), "; one was turned away: %s",
                    rendezvous->preauth.refusal.message);
    else if (rendezvous->preauth.has_had_silent_caller)
        text_append(refusal, sizeof(refusal),
                    "; something connected and left, as a rank of another release than "
                    "ucxtool " UCXTOOL_VERSION " does; run one release on all ranks");
    for (size_t rank = 0; rank < coordinator->all.count; rank++) {
        if (coordinator->members[rank].state != MEMBER_ABSENT)
            continue;
        coordinator_lose(coordinator, rank, ERROR_PEER, "is missing: it did not come within %s%s",
                         waited.text, refusal);
        if (missing++ < MISSING_NAMED)
            text_append(names, sizeof(names), "%s%s", missing == 1 ? "" : ", ",
                        coordinator->members[rank].name);
    }
    if (missing > 0 && !coordinator->tolerates_loss)
        error_set(err, ERROR_PEER, "%u of %zu ranks did not come within %s: %s%s%s", missing,
                  coordinator->all.count, waited.text, names,
                  missing > MISSING_NAMED ? " and more" : "", refusal);
}

/* The ranks that come by themselves have the timeout to do so. */
static void await_arrivals(struct rendezvous *rendezvous, const struct meeting *meeting,
                           struct error *err)
{
    struct coordinator *coordinator = rendezvous->coordinator;
    /* Rank 0 is forked first, so that it does not inherit the port. */
    if (dial_members(coordinator, meeting, 0, err) != 0 || listen_for_ranks(rendezvous, err) != 0)
        return;
    coordinator->loop.preauth = &rendezvous->preauth;
    if (dial_members(coordinator, meeting, clock_ns() + rendezvous->timeout, err) == 0)
        give_up(rendezvous, err);
    coordinator->loop.preauth = NULL;
}

/* Waits until every rank is present or lost. A node's reply is then its MSG_JOIN. */
static int gather(struct coordinator *coordinator, const struct rank_layout *layout,
                  struct error *err)
{
    struct rendezvous rendezvous = {
        .coordinator = coordinator, .layout = layout, .timeout = coordinator->all.options->timeout};
    const struct meeting meeting = {.hello = MSG_JOIN,
                                    .is_unattended = true,
                                    .context = &rendezvous,
                                    .serve = serve_here,
                                    .greet = enlist,
                                    .admit = admit_rank,
                                    .receive = receive_arrival};
    const bool listens =
        layout->rank_source == RANKS_AT_ADDRESS || layout->rank_source == RANKS_BY_FILE;
    char hostname[256] = "";
    gethostname(hostname, sizeof(hostname) - 1);
    snprintf(rendezvous.leader, sizeof(rendezvous.leader), "rank 0 (%s)", hostname);
    for (uint32_t rank = 0; rank < layout->ranks; rank++) {
        struct member *member = &coordinator->members[rank];
        if (layout->rank_source == RANKS_BY_SSH) {
            member->way = DIAL_SSH;
            address_parse(&member->address, member->hostname, err);
        } else if (!listens || rank == 0) {
            member->way = DIAL_FORK;
            coordinator_name_rank(coordinator, rank, hostname);
        }
    }
    if (listens)
        await_arrivals(&rendezvous, &meeting, err);
    const int result = dial_members(coordinator, &meeting, NEVER, err);
    if (rendezvous.file.path[0] != '\0')
        unlink(rendezvous.file.path);
    preauth_close(&rendezvous.preauth);
    return result;
}

static int raise_descriptor_limit(const struct rank_layout *layout, struct error *err)
{
    const size_t needed =
        (layout->rank_source == RANKS_BY_SSH ? 2 : 1) * (size_t)layout->ranks + SPARE_DESCRIPTORS;
    const size_t limit = fd_raise_limit(needed + PREAUTH_MAX_WATCHED);
    if (limit >= needed)
        return 0;
    return fail(err, ERROR_SYSTEM,
                "the limit of %zu open files is too low for %u ranks; raise 'ulimit -n'", limit,
                layout->ranks);
}

/* Ranks that reach the coordinator over loopback must reach the others as the coordinator does. */
static void settle_interfaces(const struct coordinator *coordinator)
{
    const struct interface *outward = NULL;
    for (const struct member *member = coordinator->members;
         member < coordinator->members + coordinator->all.count; member++)
        if (member->state == MEMBER_PRESENT && strcmp(member->interface.name, "lo") != 0)
            outward = &member->interface;
    FOR_EACH_NODE (node, &coordinator->all)
        if (outward != NULL && strcmp(node->interface.name, "lo") == 0)
            node->interface = *outward;
}

/* A rank that someone else has started has options of its own. */
static void enter_rank(const struct node_set *set, struct node *node)
{
    const struct session_options *options = set->options;
    const struct msg_join *join = &node->replies->join;
    const char *cpus = join->settings != NULL ? join->cpus : options->cpus[SIDE_LOCAL];
    char text[CPUS_TEXT_SIZE];
    snprintf(text, sizeof(text), "rank %u", node->member);
    RECORD_SET(node->host, role, text);
    RECORD_SET(node->host, rank, node->member);
    RECORD_SET(node->host, local_rank, node->local_rank);
    node->own_settings = cJSON_Duplicate(
        join->settings != NULL ? join->settings : options->own_settings[SIDE_LOCAL], true);
    node->memory = options->memory[SIDE_LOCAL];
    node_begin(node, options->settings,
               cpus == NULL ? NULL : cpus_share(cpus, node->local_rank, node->local_ranks, text));
    node_clear_replies(node, 0);
    placement_prepare(node);
}

int group_open(struct coordinator *coordinator, const struct session_options *options,
               const struct rank_layout *layout, bool needs_all, struct report *report,
               struct error *err)
{
    const struct node_set *set = &coordinator->all;
    const bool on_gpu = memory_is_gpu(options->memory[SIDE_LOCAL]);
    RECORD_SET(&report->data, ranks, layout->ranks);
    coordinator_open(coordinator, layout->ranks, true, options, report);
    coordinator->tolerates_loss = !needs_all;
    for (size_t rank = 0; rank < set->count; rank++)
        coordinator_name_rank(coordinator, rank, rank_layout_host(layout, rank));
    if (raise_descriptor_limit(layout, err) != 0)
        return -1;

    if (layout->may_be_alone) {
        report_warn(report,
                    "waiting for the other tasks of 'srun --pty'; in its shell there are none, so "
                    "give --ranks N, or start a step with 'srun --overlap'");
        report_flush_warnings(report);
    }
    const int met = gather(coordinator, layout, err);
    settle_interfaces(coordinator);
    node_set_count_neighbours(set);
    FOR_EACH_NODE (node, set)
        if (node->host != NULL)
            enter_rank(set, node);
    if (met != 0 || order_describe(coordinator, NULL, on_gpu, err) != 0 ||
        named_settings_confirm(set, err) != 0)
        return -1;
    gpus_deal(set);
    return 0;
}

void group_close(struct coordinator *coordinator, struct error *outcome)
{
    struct error told = {0};
    if (outcome->kind == ERROR_INTERRUPTED)
        error_set(&told, ERROR_PEER, "%s was %s", coordinator->members->name, outcome->message);
    error_copy(&told, outcome);
    for (size_t rank = 0; rank < coordinator->all.count; rank++)
        if (coordinator->members[rank].state >= MEMBER_PRESENT)
            event_loop_send(&coordinator->loop, rank,
                            msg_with_error(MSG_ENCODE(MSG_OUTCOME), &told));
    coordinator_close(coordinator, outcome);
}
