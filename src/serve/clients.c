#include "src/serve/clients.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/host/host.h"
#include "src/report/report.h"
#include "src/serve/attend.h"

#define SHUTDOWN_NS (2 * NS_PER_S)

/* An attending process exits with this plus its error's kind, which no crash can be taken for. */
enum {
    OUTCOME_BASE = 64
};

int clients_open(struct clients *clients, const struct listener_options *options, struct error *err)
{
    clients->options = options;
    clients->print_lock = memfd_create("ucxtool-print-lock", MFD_CLOEXEC);
    return clients->print_lock < 0 ? fail(err, ERROR_SYSTEM, "cannot make a lock: %m") : 0;
}

void clients_close(struct clients *clients)
{
    const int64_t deadline = clock_ns() + SHUTDOWN_NS;
    for (size_t i = 0; i < clients->count; i++)
        kill(clients->client[i].pid, SIGTERM);
    for (size_t i = 0; i < clients->count; i++) {
        process_reap(clients->client[i].pid, deadline);
        if (clients->client[i].desk >= 0)
            close(clients->client[i].desk);
    }
    clients->count = 0;
    if (clients->print_lock >= 0)
        close(clients->print_lock);
}

/* A report can be longer than what a pipe takes in one piece, so writers take turns. */
static void publish(const cJSON *report, const struct clients *clients)
{
    const cJSON *error = json_get(report, "error");
    const cJSON *client = json_get(report, "client");
    if (cJSON_IsObject(error) && cJSON_IsObject(client))
        say("client %s: %s", json_text(client, "address"), json_text(error, "message"));
    if (clients->options->quiet)
        return;
    char *line = cJSON_PrintUnformatted(report);
    const bool locked = lockf(clients->print_lock, F_LOCK, 0) == 0;
    if (dprintf(STDOUT_FILENO, "%s\n", line) < 0)
        say("cannot write a report to stdout: %m");
    if (locked && lockf(clients->print_lock, F_ULOCK, 0) != 0)
        say("cannot unlock stdout: %m");
    cJSON_free(line);
}

void clients_publish_failure(const struct clients *clients, const char *address,
                             const struct error *failure)
{
    struct report report;
    report_open_served(&report, address);
    report_add_host(&report, host_describe("server"));
    report_conclude(&report, failure);
    publish(report.root, clients);
    report_close(&report);
}

/* The report is out before the connection closes, which the client waits for. */
static enum error_kind serve(const struct clients *clients, const struct client *client,
                             struct channel *channel)
{
    const struct attend_options options = {.timeout = clients->options->timeout,
                                           .desk = client->desk,
                                           .service = clients->options->service};
    struct report report;
    struct error outcome = {0};
    report_open_served(&report, client->address);
    attend(channel, &options, &report, &outcome);
    report_conclude(&report, &outcome);
    publish(report.root, clients);
    channel_close(channel);
    report_close(&report);
    return outcome.kind;
}

int clients_add(struct clients *clients, struct channel *channel, void (*drop_rest)(void *),
                void *context, struct error *err)
{
    if (clients->count >= clients->options->max_clients)
        return fail(
            err, ERROR_REFUSED,
            "the listener is full: it serves %zu at a time (--max-clients); try again later",
            clients->options->max_clients);
    struct client *client = &clients->client[clients->count];
    const struct address address = address_of_socket(channel->fd, SIDE_PEER);
    *client = (struct client){.kill_at = NEVER};
    address_format(&address, client->address);
    client->pid = process_fork(&client->desk, err);
    if (client->pid < 0)
        return -1;
    if (client->pid == 0) {
        drop_rest(context);
        for (size_t i = 0; i < clients->count; i++)
            close(clients->client[i].desk);
        _exit(OUTCOME_BASE + (int)serve(clients, client, channel));
    }
    channel_close(channel);
    clients->count++;
    return 0;
}

static void tell(const struct client *client, enum desk_note note)
{
    const uint8_t byte = (uint8_t)note;
    send(client->desk, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Lets the client with the lowest ticket go, unless it already has. */
static void advance_queue(struct clients *clients)
{
    struct client *first = NULL;
    for (struct client *each = clients->client; each < clients->client + clients->count; each++)
        if (each->ticket != 0 && (first == NULL || each->ticket < first->ticket))
            first = each;
    if (first != NULL && !first->measuring) {
        first->measuring = true;
        tell(first, DESK_GO);
    }
}

void clients_hear(struct clients *clients, size_t index)
{
    struct client *client = &clients->client[index];
    uint8_t note = DESK_DONE;
    if (read(client->desk, &note, 1) != 1) {
        close(client->desk);
        client->desk = -1;
    }
    client->ticket = note == DESK_WANT_TURN ? ++clients->last_ticket : 0;
    advance_queue(clients);
    if (client->ticket != 0 && !client->measuring)
        tell(client, DESK_WAIT);
}

static void remove_client(struct clients *clients, struct client *client, int wait_status)
{
    const int outcome = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) - OUTCOME_BASE : -1;
    if (outcome >= 0 && outcome <= ERROR_INTERRUPTED) {
        clients->last_outcome =
            outcome == ERROR_INTERRUPTED ? ERROR_SYSTEM : (enum error_kind)outcome;
    } else {
        char how[96];
        struct error failure = {0};
        error_set(&failure, ERROR_SYSTEM, "the process that served it %s",
                  process_describe_end(wait_status, how, sizeof(how)));
        clients_publish_failure(clients, client->address, &failure);
        clients->last_outcome = ERROR_SYSTEM;
    }
    if (client->desk >= 0)
        close(client->desk);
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
        if (WIFSTOPPED(status))
            client->kill_at = clock_ns() + clients->options->timeout;
        else if (WIFCONTINUED(status))
            client->kill_at = NEVER;
        else
            remove_client(clients, client, status);
    }
}

int64_t clients_expire(const struct clients *clients)
{
    const int64_t now = clock_ns();
    int64_t next = NEVER;
    for (size_t i = 0; i < clients->count; i++) {
        if (clients->client[i].kill_at <= now)
            kill(clients->client[i].pid, SIGKILL);
        else
            next = MIN(next, clients->client[i].kill_at);
    }
    return next;
}
