#include "src/listen/server.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/alloc.h"
#include "src/base/text.h"
#include "src/fs/file_list.h"
#include "src/transfer/live.h"
#include "src/transfer/receiver.h"
#include "src/transfer/stripe_plan.h"

/* The session of one client. */
struct server {
    struct service *service;
    struct channel *listener; /* or NULL */
    struct event_loop *loop;
    struct report *report;
    struct job job; /* its role stays ROLE_NONE if the request is for no transfer */
    struct receiver receiver;
    struct live_tree live;
    enum stage stage;
    bool has_confirmed[JOB_MAX_STRIPES]; /* the commit */
    cJSON *row;                          /* in case the client is lost after the commit */
    /* The terms point into the members that follow them. */
    struct msg_terms *terms;
    struct memory_text memory;
    cJSON *warnings, *unreadable, *vanished, *changing;
};

/* What a client may ask for. Each scope includes those before it. */
enum scope {
    SCOPE_ANY,
    SCOPE_FILES,
    SCOPE_SYNC,
};

/* This is the only way from a client's request into a job's policy. */
static void take_policy(struct policy *to, const struct msg_policy *from, enum scope scope)
{
    const bool never_syncs = to->no_sync; /* by the wish of this end's own user */
    POLICY_OF_ANY(POLICY_COPY)
    if (scope >= SCOPE_FILES) {
        POLICY_OF_FILES(POLICY_COPY)
    }
    if (scope >= SCOPE_SYNC) {
        POLICY_OF_SYNC(POLICY_COPY)
    }
    to->no_sync |= never_syncs;
    policy_complete(to);
}

static int receive_files(struct server *server, const struct msg_transfer *request,
                         enum scope scope, const char *destination, struct error *err)
{
    struct job *job = &server->job;
    job->stripes = (uint32_t)MAX(1, MIN(request->stripes, JOB_MAX_STRIPES));
    take_policy(&job->policy, &request->policy, scope);
    return receiver_open(&server->receiver, job, &request->inventory, request->excludes,
                         destination, err);
}

static int list_sources(struct server *server, const struct sources *sources, struct error *err)
{
    event_loop_beat_on_steps(server->loop);
    const int result = live_list(&server->live, sources, &server->job, server->report, NULL, err);
    event_loop_beat_on_steps(NULL);
    return result;
}

static int offer_sources(struct server *server, const struct sources *sources,
                         const struct msg_transfer *request, enum scope scope, struct error *err)
{
    struct job *job = &server->job;
    if (server->live.lists > 0)
        return list_sources(server, sources, err);
    job_set_mode(job, &mode_tag);
    take_policy(&job->policy, &request->policy, scope);
    job->policy.in_chain = false;
    job->sends_file_list = true;
    if (list_sources(server, sources, err) != 0)
        return -1;
    job->stripes = file_list_most_stripes(job, (uint32_t)MIN(request->stripes, JOB_MAX_STRIPES));
    return job_hold_lists(job, err);
}

/* Returns the directory that a path starts in, or "" for the root, and the rest of it. */
static const char *find_start(const struct service *service, const char **given, struct error *err)
{
    char user[LOGIN_NAME_MAX];
    if ((*given)[0] != '~')
        return (*given)[0] == '/' ? "" : service->directory;
    const size_t length = strcspn(*given + 1, "/");
    snprintf(user, sizeof(user), "%.*s", (int)length, *given + 1);
    *given += 1 + length;
    const struct passwd *entry = length == 0 ? NULL : getpwnam(user);
    if (length > 0 && entry == NULL)
        error_set(err, ERROR_USAGE,
                  "there is no user '%s'; write ./~ for a name that begins with ~", user);
    return entry != NULL ? entry->pw_dir : service->directory;
}

/* It keeps a last slash, or the lack of one, as it was given. */
static const char *resolve(char path[static PATH_MAX], const struct service *service,
                           const char *given, struct error *err)
{
    const char *start = find_start(service, &given, err);
    const size_t length = strlen(start);
    /* The directory of a login ends in "/.". */
    const bool has_dot = length > 2 && strcmp(start + length - 2, "/.") == 0;
    if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)(has_dot ? length - 2 : length), start,
                 given[0] == '/' || given[0] == '\0' ? "" : "/", given) >= PATH_MAX)
        error_set(err, ERROR_USAGE, "the path '%.100s...' is too long", given);
    return path;
}

/*
 * As in a shell, a wildcard does not match "." or "..". glob(3) drops the last slash of what is not
 * a directory, and so would turn a missing directory into a symlink or a file.
 */
static bool is_true_match(const char *match, const char *path, bool is_literal)
{
    const char *name = strrchr(match, '/');
    if (path[strlen(path) - 1] == '/')
        return match[strlen(match) - 1] == '/';
    return is_literal || strpbrk(basename(path), "*?[") == NULL || name == NULL ||
           (strcmp(name, "/.") != 0 && strcmp(name, "/..") != 0);
}

static void expand(glob_t *found, const char *path, struct error *err)
{
    const bool is_literal = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    const size_t first = found->gl_pathc;
    size_t kept = first;
    char pattern[2 * PATH_MAX] = "";
    for (const char *at = path; *at != '\0'; at++)
        text_append(pattern, sizeof(pattern), "%s%c",
                    is_literal && strchr("*?[\\", *at) != NULL ? "\\" : "", *at);
    if (glob(pattern, GLOB_NOCHECK | (first > 0 ? GLOB_APPEND : 0), NULL, found) != 0) {
        error_set(err, ERROR_SYSTEM, "cannot expand %s", path);
        return;
    }
    for (size_t i = first; i < found->gl_pathc; i++)
        if (is_true_match(found->gl_pathv[i], path, is_literal))
            found->gl_pathv[kept++] = found->gl_pathv[i];
        else
            free(found->gl_pathv[i]);
    found->gl_pathv[found->gl_pathc = kept] = NULL;
    if (kept == first)
        error_set(err, ERROR_SYSTEM, "%s matches %s",
                  path[strlen(path) - 1] == '/' ? "no directory" : "nothing", path);
}

/* No shell sees the sources, so their wildcards are expanded here, unless a file has that name. */
static int offer_own_paths(struct server *server, const struct msg_transfer *request,
                           struct error *err)
{
    char *lines = xstrdup(request->sources);
    char *rest = lines;
    glob_t found = {0};
    for (const char *line = NULL;
         err->kind == ERROR_NONE && (line = strsep(&rest, "\n")) != NULL;) {
        char path[PATH_MAX];
        expand(&found, resolve(path, server->service, line, err), err);
    }
    const struct sources sources = {(const char *const *)(const void *)found.gl_pathv,
                                    found.gl_pathc, .excludes = request->excludes,
                                    .listed = request->paths, .follows_rsync = true};
    if (err->kind == ERROR_NONE)
        offer_sources(server, &sources, request, SCOPE_SYNC, err);
    globfree(&found);
    free(lines);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Only through ssh. Paths are this user's own, and a relative one starts in the directory. */
static int serve_sync(struct server *server, const struct msg_transfer *request, struct error *err)
{
    const struct service *service = server->service;
    char path[PATH_MAX];
    if (!service->is_login || service->directory == NULL)
        return fail(err, ERROR_REFUSED, "'ucxtool listen' does not serve 'sync', which uses ssh");
    if (request->sources != NULL)
        return offer_own_paths(server, request, err);
    resolve(path, service, or_empty(request->destination), err);
    return err->kind != ERROR_NONE ? -1 : receive_files(server, request, SCOPE_SYNC, path, err);
}

/* A recv has given the job its role and its output already. */
static int serve_send(struct server *server, const struct msg_transfer *request, struct error *err)
{
    struct job *job = &server->job;
    const struct msg_policy *asked = &request->policy;
    if (job->role == ROLE_NONE && service_hold_directory(server->service, job, err) != 0)
        return -1;
    const bool one_place = job->role == ROLE_WRITE || job->target_name[0] != '\0';
    char unused[NAME_MAX + 1];
    if (one_place && !request->inventory.is_one_file)
        return fail(err, ERROR_REFUSED,
                    "this recv writes a single file; a directory or several sources need "
                    "'recv --dir DIR'");
    if (job->role == ROLE_WRITE &&
        (asked->in_chain || asked->skips_unchanged || asked->is_dry_run || asked->lists_changes))
        return fail(err, ERROR_REFUSED,
                    "this recv writes to a stream, so it has no files to compare or to relay; give "
                    "it -o FILE or --dir DIR");
    if (job->role == ROLE_WRITE)
        return 0;
    if (!one_place && request->inventory.is_unnamed)
        return fail(err, ERROR_USAGE,
                    "stdin has no name to be stored under; give it one with --as");
    if (!one_place &&
        receiver_hold_parent(job, job->fd[JOB_TARGET], or_empty(request->inventory.directory),
                             unused, err) != 0)
        return -1;
    return receive_files(server, request, SCOPE_FILES, NULL, err);
}

static int serve_get(struct server *server, const struct msg_transfer *request, struct error *err)
{
    char name[NAME_MAX + 1];
    if (request->sources == NULL)
        return service_hold_get(server->service, &server->job, request, err);
    if (service_hold_tree(server->service, &server->job, request->sources, name, err) != 0)
        return -1;
    const struct sources sources = {(const char *const[]){name}, 1, .excludes = request->excludes,
                                    .follows_rsync = true};
    return offer_sources(server, &sources, request, SCOPE_FILES, err);
}

static int serve_put(struct server *server, const struct msg_transfer *request, struct error *err)
{
    if (service_hold_put(server->service, &server->job, request, &server->terms->no_such_region,
                         err) != 0)
        return -1;
    return receiver_open_file(&server->receiver, &server->job, &request->input, err);
}

static int serve_am(struct server *server, const struct msg_transfer *request, struct error *err)
{
    return service_hold_handler(server->service, &server->job, request, err);
}

static const struct served_command {
    const char *name;
    const struct mode *mode;
    int (*serve)(struct server *server, const struct msg_transfer *request, struct error *err);
} served_commands[] = {
    {"sync", &mode_tag, serve_sync}, {"send", &mode_tag, serve_send}, {"get", &mode_get, serve_get},
    {"put", &mode_put, serve_put},   {"am", &mode_am, serve_am},
};

/* The first client that asks for the right thing takes the job over, and the port closes. */
static int take_awaited(struct server *server, const struct msg_request *request, struct error *err)
{
    struct service *service = server->service;
    const struct job *job = service->awaited;
    const bool streams = job->role == ROLE_STREAM;
    const uint64_t tag = request->transfer.tag;
    if (!request->has_transfer || strcmp(request->command, streams ? "stream" : "send") != 0)
        return fail(err, ERROR_REFUSED, "'ucxtool %s' has this port, and does not serve '%.40s'",
                    streams ? "stream --listen" : "recv", request->command);
    if (((tag ^ job->tag) & job->tag_mask) != 0)
        return fail(err, ERROR_REFUSED,
                    "the tag 0x%" PRIx64 " does not match the receiver's 0x%" PRIx64 "/0x%" PRIx64,
                    tag, job->tag, job->tag_mask);
    server->job = *job;
    service->awaited = NULL;
    preauth_close(service->port);
    return 0;
}

static int complete_job(struct server *server, const struct msg_request *request, struct error *err)
{
    const char *name = request->command;
    struct job *job = &server->job;
    job->timeout = server->loop->silence_limit;
    job->size = request->transfer.size;
    job->must_encrypt = server->service->encryption == ENCRYPTION_REQUIRED;
    take_policy(&job->policy, &request->transfer.policy, SCOPE_ANY);
    if (job->role == ROLE_STREAM)
        return 0;
    for (size_t i = 0; i < COUNT_OF(served_commands); i++) {
        if (strcmp(name, served_commands[i].name) != 0)
            continue;
        job_set_mode(job, served_commands[i].mode);
        return served_commands[i].serve(server, &request->transfer, err);
    }
    return fail(err, ERROR_REFUSED, "'ucxtool listen' does not serve '%.40s'%s", name,
                strcmp(name, "stream") == 0 ? "; run 'ucxtool stream --listen' there" : "");
}

static cJSON *hold_texts(cJSON **held, const struct texts *texts)
{
    cJSON_Delete(*held);
    return *held = texts_to_json(texts);
}

/* The part of the terms that follows from the job. */
static void state_terms(struct server *server)
{
    const struct job *job = &server->job;
    struct msg_terms *terms = server->terms;
    server->memory = memory_format(job->memory);
    terms->memory = job->fixes_memory ? server->memory.text : NULL;
    terms->encryption = server->service->encryption;
    terms->stripes = job->stripes;
    terms->size = job->size;
    terms->wants_file_list = job->sends_file_list;
    terms->is_in_place = job->role == ROLE_WRITE_RANGE;
    terms->has_other_writer = server->receiver.partial.has_other_writer;
    terms->stale_partial = server->receiver.partial.stale;
    terms->lease = job->policy.is_live ? server->receiver.partial.lease : NULL;
    terms->unfinished_merge = partial_dir_is_merging(job);
    terms->has_inventory = job->role == ROLE_PACK;
    terms->has_input = job->role == ROLE_READ_RANGE;
    if (terms->has_input)
        terms->input = scan_input(job);
    if (terms->has_inventory) {
        terms->inventory = server->live.scanned.inventory;
        terms->warnings = hold_texts(&server->warnings, &server->report->data.warnings);
        terms->unreadable = hold_texts(&server->unreadable, &server->report->data.unreadable);
        terms->vanished = hold_texts(&server->vanished, &server->report->data.vanished);
        terms->changing = hold_texts(&server->changing, &server->report->data.changing);
    }
}

static int list_again(void *context, const struct message *order, struct msg_terms *terms,
                      struct error *err)
{
    struct server *server = context;
    const struct msg_transfer *request = &order->list_again.transfer;
    if (server->job.role != ROLE_PACK || !server->job.policy.is_live || request->sources == NULL)
        return msg_unexpected(order->frame, err);
    if (offer_own_paths(server, request, err) != 0)
        return -1;
    server->terms = terms;
    state_terms(server);
    return 0;
}

static int admit(void *context, struct event_loop *loop, const struct msg_request *request,
                 struct job **job, struct msg_terms *terms, struct error *err)
{
    struct server *server = context;
    const struct service *service = server->service;
    server->loop = loop;
    server->terms = terms;
    if (request->has_transfer && service->encryption == ENCRYPTION_REQUIRED &&
        !request->transfer.encrypts)
        return fail(err, ERROR_REFUSED,
                    "this port takes only encrypted transfers; leave out --no-encrypt and "
                    "--expect-direct");
    if (service->awaited != NULL && take_awaited(server, request, err) != 0)
        return -1;
    if (!request->has_transfer)
        return 0;
    if (complete_job(server, request, err) != 0)
        return -1;
    if (request->transfer.chooses_stripes)
        server->job.stripes = stripe_plan_fit_limits(server->job.stripes);
    state_terms(server);
    *job = &server->job;
    return 0;
}

static bool have_all_moved(const struct runner_set *runners)
{
    for (size_t i = 0; i < runners->count; i++)
        if (!runners->processes[i].shm->has_moved)
            return false;
    return runners->count > 0;
}

/* A runner refuses an order that is out of turn, but it does not know how far the others are. */
static int see_order(void *context, size_t runner, cJSON *order, struct error *err)
{
    struct server *server = context;
    struct message commit;
    if (server->stage == STAGE_PREPARING && msg_is(order, MSG_MOVE))
        server->stage = STAGE_MOVING;
    if (!msg_is(order, MSG_COMMIT))
        return 0;
    if (!have_all_moved(&server->loop->runners))
        return msg_unexpected(order, err);
    if (runner != 0 || server->stage >= STAGE_COMMITTING)
        return 0;
    if (msg_decode(&commit, MSG_COMMIT, order, err) != 0)
        return -1;
    server->stage = STAGE_COMMITTING;
    server->row = cJSON_Duplicate(commit.commit.row, true);
    /* If the listener has ended, there is nobody to wait for the commit. */
    if (server->listener != NULL && server->job.role == ROLE_UNPACK)
        channel_send(server->listener, MSG_ENCODE(MSG_COMMITTING), 0, &(struct error){0});
    return 0;
}

static void see_reply(void *context, size_t runner)
{
    struct server *server = context;
    server->has_confirmed[runner] = server->loop->runners.processes[runner].shm->has_committed;
    if (runner != 0 || !server->has_confirmed[runner])
        return;
    server->stage = STAGE_COMMITTED;
    /* The partial directory is gone before the client hears of success. */
    receiver_close(&server->receiver, &server->job, server->stage, NULL);
}

static bool is_committed(const void *context)
{
    const struct server *server = context;
    return server->stage == STAGE_COMMITTED;
}

/* Everything has arrived and been checked, so the commit goes on without the client. */
static void commit_alone(struct server *server)
{
    struct event_loop *loop = server->loop;
    struct event event = {0};
    channel_close(&loop->connections->channel);
    loop->connections->is_watched = false;
    while (server->stage != STAGE_COMMITTED && event.kind != EVENT_RUNNER_FAILED &&
           event_loop_stalled_for(loop, &loop->own) < loop->silence_limit) {
        if (event_loop_wait(loop, NULL, 0, NEVER, &event, &(struct error){0}) != 0)
            return;
        if (event.kind == EVENT_REPLY)
            see_reply(server, event.index);
        cJSON_Delete(event.frame);
    }
}

/* The client gets the replies that the runners would have sent, and so learns of its success. */
static void confirm_commit(struct server *server)
{
    server->stage = STAGE_COMMITTED;
    for (size_t runner = 0; runner < server->job.stripes; runner++) {
        if (server->has_confirmed[runner])
            continue;
        cJSON *reply = MSG_ENCODE(MSG_COMMITTED);
        json_set_count(reply, "runner", runner);
        event_loop_send(server->loop, 0, reply);
    }
}

/*
 * Lets a commit finish, after which a lost client is no failure. It adds to any other failure what
 * state the files are in.
 */
static void settle(void *context, struct error *outcome)
{
    struct server *server = context;
    const struct job *job = &server->job;
    struct report *report = server->report;
    struct event_loop *loop = server->loop;
    if (job->role == ROLE_NONE || outcome->kind == ERROR_CHECK)
        return;
    const bool has_died = loop->runners.has_died;
    const bool has_lost_client =
        outcome->kind == ERROR_PEER && outcome->cause != CAUSE_STALLED && !has_died;
    if (has_lost_client && server->stage == STAGE_COMMITTING)
        commit_alone(server);
    const enum commit_state state = event_loop_finish_commit(loop);
    if (state == COMMIT_DONE)
        confirm_commit(server);
    if (is_committed(server) && report->data.results.count == 0 && server->row != NULL)
        result_from_json(RECORD_ADD(&report->data, results), server->row);
    if (is_committed(server) && (outcome->kind == ERROR_PEER || has_died)) {
        report_warn(report, "the transfer was complete, and then: %s", outcome->message);
        *outcome = (struct error){0};
    } else if (job->role == ROLE_UNPACK &&
               (server->stage >= STAGE_COMMITTING || partial_dir_is_merging(job))) {
        error_append(outcome, "; %s",
                     commit_describe(job, is_committed(server) ? COMMIT_DONE : state));
        outcome->tells_state = true;
    }
}

/* The runners are gone. It adds to a failure's message what was left behind. */
static void close_transfer(struct server *server, struct error *outcome)
{
    struct job *job = &server->job;
    const struct partial_dir partial = server->receiver.partial;
    const char *place = job->output_label;
    if (receiver_close(&server->receiver, job, server->stage, outcome))
        error_append(outcome, "; what has arrived is kept in %s%s%s%s, for %s", place,
                     place[0] == '\0' ? "" : "/", partial.home, partial.name,
                     job->policy.skips_unchanged ? "the next run" : "'send --resume'");
    const bool is_unfinished = server->stage != STAGE_PREPARING && !is_committed(server);
    if (job->role == ROLE_WRITE_RANGE && is_unfinished &&
        (transfer_is_cut_off(outcome) || outcome->side == SIDE_PEER))
        job_note_partly_written(outcome);
    job_close(job);
    live_close(&server->live);
    cJSON_Delete(server->vanished);
    cJSON_Delete(server->changing);
    cJSON_Delete(server->warnings);
    cJSON_Delete(server->unreadable);
    cJSON_Delete(server->row);
}

void server_serve(struct service *service, struct channel *channel,
                  const struct supervisor_options *options, struct report *report,
                  struct error *outcome)
{
    static const struct supervisor_hooks hooks = {admit,     list_again,   see_order,
                                                  see_reply, is_committed, settle};
    struct server server = {service, options->listener, .report = report,
                            .job = job_new(&mode_tag, options->timeout)};
    struct supervisor_options hooked = *options;
    hooked.hooks = &hooks;
    hooked.context = &server;
    supervisor_serve_client(channel, &hooked, report, outcome);
    close_transfer(&server, outcome);
}

/*
 * A relative path starts in the home directory. So does a path with a "~" that the client's shell
 * did not expand.
 */
static int open_directory(struct service *service, char path[static PATH_MAX], const char *given,
                          struct error *err)
{
    const char *home = getenv("HOME");
    if (strlen(given) >= PATH_MAX)
        return fail(err, ERROR_USAGE, "--peer-dir is too long");
    const bool has_tilde = strcmp(given, "~") == 0 || text_starts(given, "~/");
    path[0] = '\0';
    if (given[0] != '/' && home != NULL)
        text_append(path, PATH_MAX, "%s/", home);
    text_append(path, PATH_MAX, "%s%s", has_tilde ? "." : "", given + has_tilde);
    service->directory = path;
    return service_open(service, err);
}

void remote_serve(struct channel *channel, const struct msg_serve *serve, struct error *outcome)
{
    static struct service service;
    const struct interface interface = path_interface(&serve->path);
    const struct supervisor_options options = {
        .timeout = msg_path_timeout(&serve->path), .trusts = true, .interface = &interface};
    char path[PATH_MAX];
    service.is_login = true;
    if (serve->directory != NULL &&
        open_directory(&service, path, serve->directory, outcome) != 0) {
        channel_send(channel, msg_error_frame(outcome), clock_ns() + options.timeout,
                     &(struct error){0});
    } else {
        struct report unseen;
        report_open_served(&unseen, "");
        server_serve(&service, channel, &options, &unseen, outcome);
        report_close(&unseen);
    }
    service_close(&service);
    service.directory = NULL;
}
