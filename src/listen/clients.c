#include "src/listen/clients.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/cluster/supervisor.h"
#include "src/host/host.h"
#include "src/listen/server.h"

#define SHUTDOWN_NS (2 * NS_PER_S)

/* A supervisor exits with this plus its error's kind, which no crash can be taken for. */
enum {
    OUTCOME_BASE = 64
};

void clients_stop(struct clients *clients)
{
    clients->is_stopping = true;
    for (struct client *each = clients->client; each < clients->client + clients->count; each++) {
        kill(each->pid, SIGTERM);
        each->kill_at = clock_ns() + SHUTDOWN_NS;
    }
}

void clients_publish_failure(struct clients *clients, const char *address,
                             const struct error *failure)
{
    struct report report;
    report_open_served(&report, address);
    report_set_label(report.root, clients->options->label);
    report_add_host(&report, host_describe("server"));
    report_conclude(&report, failure);
    listener_output_publish(&clients->output, report.root);
    report_close(&report);
}

/* It returns once the listener has printed the report. */
static void send_report(const struct clients *clients, struct channel *listener,
                        struct report *report)
{
    const int64_t deadline = clock_ns() + clients->options->timeout;
    struct error ignored = {0};
    /* Only its error will be printed. */
    if (clients->options->quiet)
        report->results = json_set(report->root, "results", cJSON_CreateArray());
    signals_defer(true);
    bool is_waiting = channel_send(listener, MSG_ENCODE(MSG_REPORT, .report.report = report->root),
                                   deadline, &ignored) == 0;
    for (cJSON *frame = NULL;
         is_waiting && channel_await(listener, deadline, &frame, &ignored) > 0;) {
        is_waiting = !msg_is(frame, MSG_DONE);
        cJSON_Delete(frame);
    }
}

/* The report is out before the connection closes, which the client waits for. */
static enum error_kind serve(const struct clients *clients, struct client *client,
                             struct channel *proven)
{
    const struct supervisor_options options = {.timeout = clients->options->timeout,
                                               .listener = &client->channel};
    struct report report;
    struct error outcome = {0};
    report_open_served(&report, client->address);
    report_set_label(report.root, clients->options->label);
    if (handshake_welcome(proven, options.timeout, &outcome) == 0)
        server_serve(clients->options->service, proven, &options, &report, &outcome);
    else
        report_add_host(&report, host_describe("server"));
    report_conclude(&report, &outcome);
    send_report(clients, &client->channel, &report);
    channel_close(proven);
    report_close(&report);
    return outcome.kind;
}

int clients_add(struct clients *clients, struct channel *proven, struct preauth *preauth,
                struct error *err)
{
    if (clients->count >= clients->options->max_clients)
        return fail(
            err, ERROR_REFUSED,
            "the listener is full: it serves %zu at a time (--max-clients); try again later",
            clients->options->max_clients);
    struct client *client = &clients->client[clients->count];
    const struct address address = address_of_socket(proven->fd, SIDE_PEER);
    *client = (struct client){.kill_at = NEVER};
    address_format(&address, client->address);
    int fd = -1;
    client->pid = process_fork(&fd, err);
    if (client->pid < 0)
        return -1;
    channel_open(&client->channel, fd, 2 * SUPERVISOR_MAX_ROW_BYTES);
    if (client->pid == 0) {
        listener_output_redirect(&clients->output);
        /* The count of refusals is the listener's to log. */
        preauth->unlogged = 0;
        preauth_close(preauth);
        for (size_t i = 0; i < clients->count; i++)
            channel_close(&clients->client[i].channel);
        _exit(OUTCOME_BASE + (int)serve(clients, client, proven));
    }
    channel_close(proven);
    clients->count++;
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
static void advance_queue(struct clients *clients)
{
    struct client *const end = clients->client + clients->count;
    const struct client *first = NULL;
    for (const struct client *each = clients->client; each < end; each++)
        if (each->ticket != 0 && (first == NULL || goes_before(each, first)))
            first = each;
    for (struct client *each = clients->client; each < end && first != NULL; each++) {
        const bool is_partner =
            first->turn_token[0] != '\0' && strcmp(each->turn_token, first->turn_token) == 0;
        if (each->ticket == 0 || each->measuring || (each != first && !is_partner))
            continue;
        each->measuring = true;
        tell(each, MSG_TURN);
    }
}

static void take_frame(struct clients *clients, struct client *client, const cJSON *frame)
{
    if (msg_is(frame, MSG_COMMITTING)) {
        client->is_committing = true;
    } else if (msg_is(frame, MSG_REPORT)) {
        client->has_reported = true;
        listener_output_publish(&clients->output, json_get(frame, "report"));
        tell(client, MSG_DONE);
    } else {
        client->ticket = msg_is(frame, MSG_WANT_TURN) ? ++clients->last_ticket : 0;
        snprintf(client->turn_token, sizeof(client->turn_token), "%s",
                 json_text(frame, "turn_token"));
        advance_queue(clients);
        if (client->ticket != 0 && !client->measuring)
            tell(client, MSG_WAIT);
    }
}

void clients_read(struct clients *clients, size_t index)
{
    struct client *client = &clients->client[index];
    struct error closed = {0};
    cJSON *frame = NULL;
    /* What it has written to stderr comes before its report. */
    listener_output_forward(&clients->output);
    while (client->channel.is_open && channel_read(&client->channel, &frame, &closed) > 0) {
        take_frame(clients, client, frame);
        cJSON_Delete(frame);
    }
    if (closed.kind != ERROR_NONE)
        channel_close(&client->channel);
}

static void remove_client(struct clients *clients, struct client *client, int wait_status)
{
    const int outcome = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) - OUTCOME_BASE : -1;
    const bool has_outcome = outcome >= 0 && outcome < ERROR_INTERRUPTED;
    clients_read(clients, (size_t)(client - clients->client));
    clients->has_served = true;
    clients->last_outcome = has_outcome ? (enum error_kind)outcome : ERROR_SYSTEM;
    if (!client->has_reported) {
        char how[96];
        struct error failure = {0};
        error_set(&failure, ERROR_SYSTEM, "the process that served it %s",
                  process_describe_end(wait_status, how, sizeof(how)));
        if (client->is_committing)
            error_append(&failure, "; it was putting the files in place, so some may be old and "
                                   "some new; to finish, send them again with --resume");
        clients_publish_failure(clients, client->address, &failure);
    }
    channel_close(&client->channel);
    *client = clients->client[--clients->count];
    advance_queue(clients);
}

void clients_reap(struct clients *clients)
{
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        struct client *client = clients->client;
        while (client < clients->client + clients->count && client->pid != pid)
            client++;
        if (client == clients->client + clients->count)
            continue;
        if (!WIFSTOPPED(status) && !WIFCONTINUED(status))
            remove_client(clients, client, status);
        else if (WIFSTOPPED(status))
            client->kill_at = MIN(client->kill_at, clock_ns() + clients->options->timeout);
        else if (!clients->is_stopping)
            client->kill_at = NEVER;
    }
}

int64_t clients_expire(struct clients *clients)
{
    const int64_t now = clock_ns();
    int64_t next = NEVER;
    for (size_t i = 0; i < clients->count; i++) {
        struct client *client = &clients->client[i];
        if (client->kill_at <= now) {
            clients_read(clients, i);
            kill(client->pid, client->is_committing ? SIGCONT : SIGKILL);
            client->kill_at = NEVER;
        }
        next = MIN(next, client->kill_at);
    }
    return next;
}
