#include "src/listen/listener.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/ucx/conf.h"
#include "src/base/cpus.h"
#include "src/base/log.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/cluster/session.h"
#include "src/cluster/supervisor.h"
#include "src/host/host.h"
#include "src/host/settings.h"
#include "src/listen/server.h"
#include "src/measure/turns.h"

#define SHUTDOWN_NS (2 * NS_PER_S)
#define LAST_MOMENT_NS NS_PER_S
#define QUEUE_BYTES ((size_t)1 << 20)

enum {
    /* A supervisor exits with this plus its error's kind, which no crash can be taken for. */
    OUTCOME_BASE = 64
};

/* The first descriptors that the listener waits for. One for each client follows. */
enum {
    WATCH_CHILDREN,
    WATCH_STDERR,
    WATCH_FIXED,
};

/* The reports and the children's stderr. A slow reader never blocks the listener. */
struct listener_output {
    struct output_queue *reports; /* NULL if there are to be none */
    uint64_t told_lost;
    bool is_dropping;
    int children_stderr[2]; /* a pipe, which the listener polls and reads */
};

struct client {
    pid_t pid;
    struct channel channel; /* to its process */
    size_t place;           /* on the board of transfers */
    uint64_t ticket;        /* its place in the queue; 0 when it wants no turn */
    /* Clients with the same token take turns among themselves, so they are admitted together. */
    char turn_token[TURN_TOKEN_SIZE];
    bool measuring;
    bool is_committing; /* its process may be renaming files, and is never killed */
    bool has_reported;
    int64_t kill_at; /* set while its process is stopped, or has been asked to end */
    char address[ADDRESS_TEXT_SIZE];
};

struct listener {
    const struct listener_options *options;
    struct listener_output output;
    struct preauth preauth;
    struct event_loop loop;
    struct transfer_board *board;
    int children_fd; /* readable when one has ended, stopped or gone on */
    uint64_t last_ticket;
    enum error_kind last_outcome;
    bool has_served, is_stopping;
    size_t count;
    struct client clients[LISTENER_MAX_CLIENTS];
    struct pollfd watched[WATCH_FIXED + LISTENER_MAX_CLIENTS];
};

/* The output must be closed even if this fails. */
static int output_open(struct listener_output *output, bool is_quiet, struct error *err)
{
    *output = (struct listener_output){.children_stderr = {-1, -1}};
    if (log_never_block(err) != 0)
        return -1;
    if (!is_quiet && (output->reports = output_queue_open(STDOUT_FILENO, QUEUE_BYTES)) == NULL)
        return fail(err, ERROR_SYSTEM, "cannot start a thread for stdout: %m");
    if (pipe2(output->children_stderr, O_CLOEXEC) != 0 ||
        fcntl(output->children_stderr[0], F_SETFL, O_NONBLOCK) != 0)
        return fail(err, ERROR_SYSTEM, "cannot make a pipe: %m");
    return 0;
}

/* Passes on what the children have written. */
static void output_forward(const struct listener_output *output)
{
    /* The buffer is as large as the pipe's capacity, so no line is cut in two. */
    char text[1 << 16];
    const ssize_t count = read(output->children_stderr[0], text, sizeof(text));
    if (count > 0)
        log_forward(text, (size_t)count);
}

static const char *cause_of(struct output_loss loss)
{
    return loss.cause == 0 ? "its reader is not keeping up" : strerror(loss.cause);
}

/*
 * Waits for the remaining reports to be read, for as long as the reader makes progress within
 * `patience`. Logs what is lost.
 */
static void output_close(struct listener_output *output, int64_t patience)
{
    if (output->children_stderr[0] >= 0) {
        output_forward(output);
        close(output->children_stderr[0]);
        close(output->children_stderr[1]);
    }
    if (output->reports == NULL)
        return;
    output_queue_finish(output->reports, patience);
    const struct output_loss loss = output_queue_loss(output->reports);
    if (loss.count > 0)
        say("in all, %" PRIu64 " %s dropped and not written to stdout: %s", loss.count,
            loss.count == 1 ? "report was" : "reports were", cause_of(loss));
}

static void print(struct output_queue *queue, const cJSON *report)
{
    char *line = cJSON_PrintUnformatted(report);
    const size_t length = strlen(line);
    line[length] = '\n';
    output_queue_add(queue, line, length + 1);
    free(line);
}

/* Prints the report as one line, and logs its error. It may add a warning to the report. */
static void output_publish(struct listener_output *output, cJSON *report)
{
    const cJSON *error = json_get(report, "error");
    const cJSON *client = json_get(report, "client");
    if (cJSON_IsObject(error) && cJSON_IsObject(client))
        say("client %s: %s", json_text(client, "address"), json_text(error, "message"));
    if (output->reports == NULL)
        return;
    const uint64_t lost_before = output_queue_loss(output->reports).count;
    const uint64_t untold = lost_before - output->told_lost;
    if (untold > 0)
        json_push_format(json_get(report, "warnings"),
                         "reports that were dropped just before this one: %" PRIu64, untold);
    print(output->reports, report);

    const struct output_loss loss = output_queue_loss(output->reports);
    const bool is_dropped = loss.count > lost_before;
    if (is_dropped && !output->is_dropping)
        say("cannot write to stdout, so reports are being dropped: %s", cause_of(loss));
    if (!is_dropped && untold > 0) {
        say("stdout takes reports again; dropped meanwhile: %" PRIu64, untold);
        output->told_lost = lost_before;
    }
    output->is_dropping = is_dropped;
}

/* Prints the report that no supervisor could. `address` is the client's, or NULL. */
static void publish_failure(struct listener *listener, const char *address,
                            const struct error *failure)
{
    struct report report;
    report_open_served(&report, address);
    report_label(&report, listener->options->label);
    host_describe(RECORD_ADD(&report.data, hosts), "server");
    report_conclude(&report, failure);
    output_publish(&listener->output, report.root);
    report_close(&report);
}

/* It returns once the listener has printed the report. */
static void send_report(const struct listener *listener, struct channel *parent,
                        const struct report *report)
{
    const int64_t deadline = clock_ns() + listener->options->timeout;
    struct error ignored = {0};
    signals_defer(true);
    bool is_waiting = channel_send(parent, MSG_ENCODE(MSG_REPORT, .report.report = report->root),
                                   deadline, &ignored) == 0;
    for (cJSON *frame = NULL;
         is_waiting && channel_await(parent, deadline, &frame, &ignored) > 0;) {
        is_waiting = !msg_is(frame, MSG_DONE);
        cJSON_Delete(frame);
    }
}

/* The report is out before the connection closes, which the client waits for. */
static enum error_kind serve(const struct listener *listener, struct client *client,
                             struct channel *proven)
{
    const struct supervisor_options options = {.timeout = listener->options->timeout,
                                               .listener = &client->channel,
                                               .board = listener->board,
                                               .place = client->place};
    struct report report;
    struct error outcome = {0};
    report_open_served(&report, client->address);
    report_label(&report, listener->options->label);
    if (handshake_welcome(proven, options.timeout, &outcome) == 0)
        server_serve(listener->options->service, proven, &options, &report, &outcome);
    else
        host_describe(RECORD_ADD(&report.data, hosts), "server");
    /* Only its error will be printed. */
    if (listener->options->quiet)
        result_list_close(&report.data.results);
    report_conclude(&report, &outcome);
    send_report(listener, &client->channel, &report);
    channel_close(proven);
    report_close(&report);
    return outcome.kind;
}

_Static_assert((size_t)LISTENER_MAX_CLIENTS <= SUPERVISOR_BOARD_PLACES, "each client has a place");

static size_t find_free_place(const struct listener *listener)
{
    bool is_taken[LISTENER_MAX_CLIENTS] = {false};
    size_t place = 0;
    for (size_t i = 0; i < listener->count; i++)
        is_taken[listener->clients[i].place] = true;
    while (is_taken[place])
        place++;
    return place;
}

/* Forks a supervisor, which takes the connection over. */
static int add_client(struct listener *listener, struct channel *proven, struct error *err)
{
    if (listener->count >= listener->options->max_clients)
        return fail(
            err, ERROR_REFUSED,
            "the listener is full: it serves %zu at a time (--max-clients); try again later",
            listener->options->max_clients);
    struct client *client = &listener->clients[listener->count];
    const struct address address = address_of_socket(proven->fd, SIDE_PEER);
    *client = (struct client){.place = find_free_place(listener), .kill_at = NEVER};
    address_format(&address, client->address);
    int fd = -1;
    client->pid = process_fork(&fd, err);
    if (client->pid < 0)
        return -1;
    channel_open(&client->channel, fd, 2 * SUPERVISOR_MAX_ROW_BYTES);
    if (client->pid == 0) {
        dup2(listener->output.children_stderr[1], STDERR_FILENO);
        close(listener->output.children_stderr[0]);
        close(listener->output.children_stderr[1]);
        /* The count of refusals is the listener's to log. */
        listener->preauth.unlogged = 0;
        preauth_close(&listener->preauth);
        for (size_t i = 0; i < listener->count; i++)
            channel_close(&listener->clients[i].channel);
        _exit(OUTCOME_BASE + (int)serve(listener, client, proven));
    }
    channel_close(proven);
    listener->count++;
    return 0;
}

static void tell(struct client *client, enum msg_type type)
{
    if (client->channel.is_open)
        channel_send(&client->channel, MSG_ENCODE(type), 0, &(struct error){0});
}

static bool goes_before(const struct client *one, const struct client *other)
{
    return one->measuring != other->measuring ? one->measuring : one->ticket < other->ticket;
}

/*
 * Unless a client is measuring, lets the one with the lowest ticket go. Its partner goes with it.
 */
static void advance_queue(struct listener *listener)
{
    struct client *const end = listener->clients + listener->count;
    const struct client *first = NULL;
    for (const struct client *each = listener->clients; each < end; each++)
        if (each->ticket != 0 && (first == NULL || goes_before(each, first)))
            first = each;
    for (struct client *each = listener->clients; each < end && first != NULL; each++) {
        const bool is_partner =
            first->turn_token[0] != '\0' && strcmp(each->turn_token, first->turn_token) == 0;
        if (each->ticket == 0 || each->measuring || (each != first && !is_partner))
            continue;
        each->measuring = true;
        tell(each, MSG_TURN);
    }
}

static void take_frame(struct listener *listener, struct client *client, const cJSON *frame)
{
    if (msg_is(frame, MSG_COMMITTING)) {
        client->is_committing = true;
    } else if (msg_is(frame, MSG_REPORT)) {
        client->has_reported = true;
        output_publish(&listener->output, json_get(frame, "report"));
        tell(client, MSG_DONE);
    } else {
        client->ticket = msg_is(frame, MSG_WANT_TURN) ? ++listener->last_ticket : 0;
        snprintf(client->turn_token, sizeof(client->turn_token), "%s",
                 json_text(frame, "turn_token"));
        advance_queue(listener);
        if (client->ticket != 0 && !client->measuring)
            tell(client, MSG_WAIT);
    }
}

/* Reads what has come from the process of a client. */
static void read_client(struct listener *listener, struct client *client)
{
    struct error closed = {0};
    cJSON *frame = NULL;
    /* What it has written to stderr comes before its report. */
    output_forward(&listener->output);
    while (client->channel.is_open && channel_read(&client->channel, &frame, &closed) > 0) {
        take_frame(listener, client, frame);
        cJSON_Delete(frame);
    }
    if (closed.kind != ERROR_NONE)
        channel_close(&client->channel);
}

static void remove_client(struct listener *listener, struct client *client, int wait_status)
{
    const int outcome = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) - OUTCOME_BASE : -1;
    const bool has_outcome = outcome >= 0 && outcome < ERROR_INTERRUPTED;
    read_client(listener, client);
    listener->has_served = true;
    listener->last_outcome = has_outcome ? (enum error_kind)outcome : ERROR_SYSTEM;
    if (!client->has_reported) {
        char how[96];
        struct error failure = {0};
        error_set(&failure, ERROR_SYSTEM, "the process that served it %s",
                  process_describe_end(wait_status, how, sizeof(how)));
        if (client->is_committing)
            error_append(&failure, "; it was putting the files in place, so some may be old and "
                                   "some new; to finish, send them again with --resume");
        publish_failure(listener, client->address, &failure);
    }
    channel_close(&client->channel);
    *client = listener->clients[--listener->count];
    advance_queue(listener);
}

/* Takes note of processes that have ended, stopped or gone on. It changes the clients' indexes. */
static void reap_clients(struct listener *listener)
{
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        struct client *client = listener->clients;
        while (client < listener->clients + listener->count && client->pid != pid)
            client++;
        if (client == listener->clients + listener->count)
            continue;
        if (!WIFSTOPPED(status) && !WIFCONTINUED(status))
            remove_client(listener, client, status);
        else if (WIFSTOPPED(status))
            client->kill_at = MIN(client->kill_at, clock_ns() + listener->options->timeout);
        else if (!listener->is_stopping)
            client->kill_at = NEVER;
    }
}

/* Kills processes whose time is up. Returns the next deadline. */
static int64_t expire_clients(struct listener *listener)
{
    const int64_t now = clock_ns();
    int64_t next = NEVER;
    for (size_t i = 0; i < listener->count; i++) {
        struct client *client = &listener->clients[i];
        if (client->kill_at <= now) {
            read_client(listener, client);
            kill(client->pid, client->is_committing ? SIGCONT : SIGKILL);
            client->kill_at = NEVER;
        }
        next = MIN(next, client->kill_at);
    }
    return next;
}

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

/* Applies the settings, gives `preauth` its key and its socket, and announces the port. */
static int open_port(const struct listener_options *options, struct preauth *preauth,
                     struct error *err)
{
    settings_export(options->settings);
    if ((options->cpus != NULL && cpus_pin(options->cpus, 0, 1, err) != 0) ||
        check_settings(options, err) != 0 || key_load(&preauth->key, &options->key, err) != 0)
        return -1;
    if (preauth_listen(preauth, &options->address, err) != 0) {
        if (err->cause == CAUSE_PORT_TAKEN)
            error_hint(err, "choose another port with -p");
        return -1;
    }
    if (options->key.no_auth)
        say("warning: with --no-auth, anyone who can reach this port can act as this user");
    if (address_announce(&preauth->address, options->port_file, options->quiet, err) != 0)
        return -1;
    handshake_prepare();
    return 0;
}

static void take_arrival(struct listener *listener, struct channel *proven)
{
    struct error refusal = {0};
    if (add_client(listener, proven, &refusal) != 0)
        preauth_refuse(&listener->preauth, proven, &refusal);
    else if (listener->options->once)
        preauth_close(&listener->preauth);
}

static int serve_event(struct listener *listener, struct error *err)
{
    const int64_t deadline = expire_clients(listener);
    struct pollfd *watched = listener->watched;
    struct signalfd_siginfo ignored;
    struct event event;
    watched[WATCH_CHILDREN] = (struct pollfd){listener->children_fd, POLLIN, 0};
    watched[WATCH_STDERR] = (struct pollfd){listener->output.children_stderr[0], POLLIN, 0};
    for (size_t i = 0; i < listener->count; i++) {
        const struct channel *channel = &listener->clients[i].channel;
        watched[WATCH_FIXED + i] = (struct pollfd){channel->is_open ? channel->fd : -1, POLLIN, 0};
    }
    if (event_loop_wait(&listener->loop, watched, WATCH_FIXED + listener->count, deadline, &event,
                        err) != 0)
        return -1;

    if (watched[WATCH_STDERR].revents != 0)
        output_forward(&listener->output);
    for (size_t i = 0; i < listener->count; i++)
        if (watched[WATCH_FIXED + i].revents != 0)
            read_client(listener, &listener->clients[i]);
    if (watched[WATCH_CHILDREN].revents != 0 &&
        read(listener->children_fd, &ignored, sizeof(ignored)) > 0)
        reap_clients(listener);
    if (event.kind == EVENT_ACCEPTED)
        take_arrival(listener, &event.accepted);
    return 0;
}

/* More signals change nothing now, since a merge must not be cut short. */
static void shut_down(struct listener *listener)
{
    struct error ignored = {0};
    preauth_close(&listener->preauth);
    listener->is_stopping = true;
    for (size_t i = 0; i < listener->count; i++) {
        kill(listener->clients[i].pid, SIGTERM);
        listener->clients[i].kill_at = clock_ns() + SHUTDOWN_NS;
    }
    signals_defer(true);
    while (listener->count > 0 && serve_event(listener, &ignored) == 0)
        continue;
    signals_defer(false);
}

/* A signal is the usual way to end a listener, but one with --once has a session to answer for. */
static void conclude(const struct listener *listener, struct error *err)
{
    const bool has_succeeded = listener->has_served && listener->last_outcome == ERROR_NONE;
    if (signals_asked_to_stop() && (!listener->options->once || has_succeeded))
        *err = (struct error){0};
    else if (listener->options->once && listener->last_outcome != ERROR_NONE)
        error_set(err, listener->last_outcome, "the one session of --once failed, as told above");
}

static int start(struct listener *listener, struct error *err)
{
    const struct listener_options *options = listener->options;
    if (output_open(&listener->output, options->quiet, err) != 0 ||
        open_preauth(listener, err) != 0)
        return -1;
    listener->board = mmap(NULL, sizeof(*listener->board), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (listener->board == MAP_FAILED)
        return fail(err, ERROR_SYSTEM, "cannot share memory with new processes: %m");
    if (service_open(options->service, err) != 0 || watch_children(listener, err) != 0)
        return -1;
    return open_port(options, &listener->preauth, err);
}

int listener_run(const struct listener_options *options, struct error *err)
{
    static struct listener listener;
    listener.options = options;
    listener.children_fd = -1;
    event_loop_open(&listener.loop, 0, options->timeout);
    listener.loop.preauth = &listener.preauth;

    if (start(&listener, err) == 0) {
        while ((listener.preauth.is_listening || listener.count > 0) &&
               serve_event(&listener, err) == 0)
            continue;
        shut_down(&listener);
        conclude(&listener, err);
    } else {
        publish_failure(&listener, NULL, err);
        preauth_close(&listener.preauth);
    }

    const bool is_signalled = signals_check(&(struct error){0}) != 0;
    output_close(&listener.output, is_signalled ? LAST_MOMENT_NS : options->timeout);
    event_loop_close(&listener.loop);
    service_close(options->service);
    if (listener.children_fd >= 0)
        close(listener.children_fd);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void try_client(const struct listener_options *listener, struct channel *proven,
                       struct report *report, struct error *err)
{
    const struct supervisor_options options = {
        .timeout = listener->timeout, .is_receiver = true, .shows_progress = !listener->quiet};
    const struct address client = address_of_socket(proven->fd, SIDE_PEER);
    char text[ADDRESS_TEXT_SIZE];
    struct error outcome = {0};
    report_name_client(report, address_format(&client, text));
    if (handshake_welcome(proven, listener->timeout, &outcome) == 0)
        server_serve(listener->service, proven, &options, report, &outcome);
    channel_close(proven);
    if (listener->service->awaited == NULL || outcome.kind == ERROR_INTERRUPTED) {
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

int listener_run_job(const struct listener_options *options, struct job *job, struct report *report,
                     struct error *err)
{
    static struct preauth preauth;
    struct service *service = options->service;
    service->awaited = job;
    service->port = &preauth;
    preauth_open(&preauth, options->timeout, JOB_FILES, err);
    report_name_client(report, NULL);
    if (err->kind == ERROR_NONE)
        open_port(options, &preauth, err);
    for (struct channel proven; err->kind == ERROR_NONE && service->awaited != NULL;)
        if (event_loop_accept(&preauth, &proven, err) == 0)
            try_client(options, &proven, report, err);
    preauth_close(&preauth);
    if (service->awaited != NULL)
        job_close(job);
    service->awaited = NULL;
    return err->kind == ERROR_NONE ? 0 : -1;
}
