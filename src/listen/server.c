#include "src/listen/server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/cluster/message.h"
#include "src/fs/file_list.h"
#include "src/listen/admit.h"
#include "src/measure/checks.h"

/* What `recv` or `stream --listen` waits with. */
struct oneshot {
    struct preauth preauth;
    struct job job;
    enum encryption encryption;
    bool has_client; /* which has taken the job over */
};

/* The session of one client. It has either a service or a oneshot. */
struct server {
    const struct service *service;
    struct oneshot *oneshot;
    struct channel *listener; /* or NULL */
    struct admission admission;
    bool is_moving, is_committing, is_committed, has_lost_runner;
    bool has_confirmed[JOB_MAX_STRIPES]; /* the commit */
    cJSON *row;                          /* in case the client is lost after the commit */
};

/* The first client that asks for the right thing takes the job over, and the port closes. */
static int admit_to_oneshot(struct admission *admission, struct oneshot *oneshot,
                            const struct msg_request *request, struct error *err)
{
    if (admit_check_awaited(&oneshot->job, oneshot->encryption, request, err) != 0)
        return -1;
    oneshot->has_client = true;
    preauth_close(&oneshot->preauth);
    admission->job = oneshot->job;
    return admit_awaited(admission, oneshot->encryption, &request->transfer, err);
}

static int admit(void *context, struct event_loop *loop, const struct msg_request *request,
                 struct job **job, struct msg_terms *terms, struct error *err)
{
    struct server *server = context;
    struct admission *admission = &server->admission;
    admission->loop = loop;
    const int result = server->oneshot != NULL
                           ? admit_to_oneshot(admission, server->oneshot, request, err)
                           : admit_to_service(admission, server->service, request, err);
    *job = admission->job.role == ROLE_NONE ? NULL : &admission->job;
    *terms = admission->terms;
    return result;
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
    server->is_moving |= msg_is(order, MSG_MOVE);
    if (!msg_is(order, MSG_COMMIT))
        return 0;
    if (!have_all_moved(&server->admission.loop->runners))
        return msg_unexpected(order, err);
    if (runner != 0 || server->is_committing)
        return 0;
    if (msg_decode(&commit, MSG_COMMIT, order, err) != 0)
        return -1;
    server->is_committing = true;
    server->row = cJSON_Duplicate(commit.commit.row, true);
    /* If the listener has ended, there is nobody to wait for the commit. */
    if (server->listener != NULL && server->admission.job.role == ROLE_UNPACK)
        channel_send(server->listener, MSG_ENCODE(MSG_COMMITTING), 0, &(struct error){0});
    return 0;
}

static void see_reply(void *context, size_t runner)
{
    struct server *server = context;
    struct admission *admission = &server->admission;
    server->has_confirmed[runner] = admission->loop->runners.processes[runner].shm->has_committed;
    if (runner != 0 || !server->has_confirmed[runner])
        return;
    server->is_committed = true;
    /* The partial directory is gone before the client hears of success. */
    receiver_close(&admission->receiver, &admission->job, ENDING_COMMITTED);
}

static bool is_committed(const void *context)
{
    const struct server *server = context;
    return server->is_committed;
}

/* Everything has arrived and been checked, so the commit goes on without the client. */
static void commit_alone(struct server *server)
{
    struct event_loop *loop = server->admission.loop;
    struct event event = {0};
    channel_close(&loop->connections->channel);
    loop->connections->is_watched = false;
    while (!server->is_committed && event.kind != EVENT_RUNNER_FAILED &&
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
    server->is_committed = true;
    for (size_t runner = 0; runner < server->admission.job.stripes; runner++) {
        if (server->has_confirmed[runner])
            continue;
        cJSON *reply = MSG_ENCODE(MSG_COMMITTED);
        json_set_count(reply, "runner", runner);
        event_loop_send(server->admission.loop, 0, reply);
    }
}

/*
 * Lets a commit finish, after which a lost client is no failure. It adds to any other failure what
 * state the files are in.
 */
static void settle(void *context, struct error *outcome)
{
    struct server *server = context;
    const struct job *job = &server->admission.job;
    struct report *report = server->admission.report;
    struct event_loop *loop = server->admission.loop;
    if (job->role == ROLE_NONE || outcome->kind == ERROR_CHECK)
        return;
    const bool has_died = loop->runners.has_died;
    const bool has_lost_client =
        outcome->kind == ERROR_PEER && outcome->cause != CAUSE_STALLED && !has_died;
    if (has_lost_client && server->is_committing && !server->is_committed)
        commit_alone(server);
    const enum commit_state state = event_loop_finish_commit(loop);
    server->has_lost_runner = loop->runners.has_died;
    if (state == COMMIT_DONE)
        confirm_commit(server);
    if (server->is_committed && report->data.results.count == 0 && server->row != NULL)
        result_from_json(RECORD_ADD(&report->data, results), server->row);
    if (server->is_committed && (outcome->kind == ERROR_PEER || has_died)) {
        report_warn(report, "the transfer was complete, and then: %s", outcome->message);
        *outcome = (struct error){0};
    } else if (job->role == ROLE_UNPACK && (server->is_committing || partial_dir_is_merging(job))) {
        error_append(outcome, "; %s",
                     commit_describe(job, server->is_committed ? COMMIT_DONE : state));
        outcome->tells_state = true;
    }
}

/* The runners are gone. It adds to a failure's message what was left behind. */
static void close_transfer(struct server *server, struct error *outcome)
{
    struct admission *admission = &server->admission;
    struct job *job = &admission->job;
    const struct partial_dir partial = admission->receiver.partial;
    const char *place = job->output_label;
    const bool is_cut_off = outcome->kind == ERROR_PEER || outcome->kind == ERROR_INTERRUPTED ||
                            server->has_lost_runner;
    const bool failed_at_peer = outcome->kind != ERROR_NONE && outcome->side == SIDE_PEER;
    enum ending ending = ENDING_FAILED;
    if (!server->is_moving)
        ending = ENDING_BEFORE_PAYLOAD;
    else if (server->is_committed)
        ending = ENDING_COMMITTED;
    else if (is_cut_off || (failed_at_peer && job->policy.resumes))
        ending = ENDING_CUT_OFF;
    if (receiver_close(&admission->receiver, job, ending))
        error_append(outcome, "; what has arrived is kept in %s%s%s%s, for %s", place,
                     place[0] == '\0' ? "" : "/", partial.home, partial.name,
                     job->policy.skips_unchanged ? "the next run" : "'send --resume'");
    const bool is_unfinished = server->is_moving && !server->is_committed;
    if (job->role == ROLE_WRITE_RANGE && is_unfinished && (is_cut_off || failed_at_peer))
        job_note_partly_written(outcome);
    job_close(job);
    free(admission->scanned.skipped);
    cJSON_Delete(admission->warnings);
    cJSON_Delete(admission->unreadable);
    cJSON_Delete(server->row);
}

static void serve(struct server *server, struct channel *channel, struct supervisor_options options,
                  struct report *report, struct error *outcome)
{
    static const struct supervisor_hooks hooks = {admit, see_order, see_reply, is_committed,
                                                  settle};
    server->listener = options.listener;
    server->admission.report = report;
    server->admission.job = job_new(&mode_tag, options.timeout);
    options.hooks = &hooks;
    options.context = server;
    supervisor_serve_client(channel, &options, report, outcome);
    close_transfer(server, outcome);
}

void server_serve(const struct service *service, struct channel *channel,
                  const struct supervisor_options *options, struct report *report,
                  struct error *outcome)
{
    serve(&(struct server){.service = service}, channel, *options, report, outcome);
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

static void try_client(struct oneshot *oneshot, struct channel *proven,
                       const struct listener_options *listener, struct report *report,
                       struct error *err)
{
    const struct supervisor_options options = {
        .timeout = listener->timeout, .is_receiver = true, .shows_progress = !listener->quiet};
    const struct address client = address_of_socket(proven->fd, SIDE_PEER);
    char text[ADDRESS_TEXT_SIZE];
    struct error outcome = {0};
    report_name_client(report, address_format(&client, text));
    if (handshake_welcome(proven, listener->timeout, &outcome) == 0)
        serve(&(struct server){.oneshot = oneshot}, proven, options, report, &outcome);
    channel_close(proven);
    if (oneshot->has_client || outcome.kind == ERROR_INTERRUPTED) {
        *err = outcome;
        return;
    }
    report_name_client(report, NULL);
    struct report_host_list *hosts = &report->data.hosts;
    if (hosts->count == SIDE_COUNT) {
        report_host_close(&hosts->each[0]);
        hosts->each[0] = hosts->each[--hosts->count];
    }
    say("turned %s away, and still waiting: %s", text, outcome.message);
}

static int await_client(const struct oneshot_options *options, struct job *job,
                        struct report *report, struct error *err)
{
    static struct oneshot oneshot;
    const struct listener_options *listener = &options->listener;
    oneshot.encryption = options->encryption;
    job->policy.no_sync = options->no_sync;
    job->spins = options->spins;
    job->memory = options->memory;
    job->fixes_memory = options->fixes_memory;
    oneshot.job = *job;
    preauth_open(&oneshot.preauth, listener->timeout, JOB_FILES, err);
    report_name_client(report, NULL);
    if (err->kind == ERROR_NONE)
        listener_open(listener, &oneshot.preauth, err);
    for (struct channel proven; err->kind == ERROR_NONE && !oneshot.has_client;)
        if (event_loop_accept(&oneshot.preauth, &proven, err) == 0)
            try_client(&oneshot, &proven, listener, report, err);
    preauth_close(&oneshot.preauth);
    if (!oneshot.has_client)
        job_close(job);
    if (err->kind == ERROR_NONE)
        checks_expected(&report->data.results, &options->expected, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* A tree can be merged into one of those, even if the directory itself cannot be written to. */
static bool has_subdirectory(int directory)
{
    const int cause = errno;
    DIR *stream = fd_list_directory(directory, ".");
    const struct dirent *found = NULL;
    while (stream != NULL && (found = readdir(stream)) != NULL &&
           !(file_list_allows_name(found->d_name) &&
             (found->d_type == DT_DIR || found->d_type == DT_UNKNOWN)))
        continue;
    const bool has_one = found != NULL;
    if (stream != NULL)
        closedir(stream);
    errno = cause;
    return has_one;
}

int oneshot_recv(const struct oneshot_options *options, struct report *report, struct error *err)
{
    struct job job = job_new(&mode_tag, options->listener.timeout);
    job.tag = options->tag;
    job.tag_mask = options->tag_mask;
    if (options->directory == NULL) {
        job_write_to(&job, options->output, err);
    } else {
        job.role = ROLE_UNPACK;
        if (job_hold_target(&job, options->directory, err) == 0 &&
            !attributes_allow_writing(job.fd[JOB_TARGET]) && !has_subdirectory(job.fd[JOB_TARGET]))
            job_fail_to_write(&job, err);
    }
    return await_client(options, &job, report, err);
}

int oneshot_stream(const struct oneshot_options *options, struct report *report, struct error *err)
{
    struct job job = job_new(&mode_stream, options->listener.timeout);
    job_stream(&job, err);
    return await_client(options, &job, report, err);
}
