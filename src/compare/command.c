#include "src/compare/command.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/name_index.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/base/version.h"
#include "src/compare/measurements.h"
#include "src/measure/turns.h"

/* For kernels that cannot signal an exit through a descriptor. */
#define EXIT_POLL (20 * NS_PER_MS)

#define COMMAND_VARIABLE "UCXTOOL_COMMAND"

enum {
    OWN_FDS = 3,
    MAX_OTHER_FDS = 2,
};

static int set_variable(const char *name, const char *value, struct error *err)
{
    if (name == NULL || (value == NULL ? unsetenv(name) : setenv(name, value, 1)) == 0)
        return 0;
    return fail(err, ERROR_SYSTEM, "cannot set %s for a command: %m", name);
}

/* Every user can read a shell's arguments, but not its environment, so a key goes there. */
static int start_shell(struct child *child, char *text, struct error *err)
{
    char from_variable[] = "eval \"unset " COMMAND_VARIABLE "; $" COMMAND_VARIABLE "\"";
    if (!secrets_are_in(text))
        return child_start(child, text, environ, err);
    if (set_variable(COMMAND_VARIABLE, text, err) != 0)
        return -1;
    const int result = child_start(child, from_variable, environ, err);
    unsetenv(COMMAND_VARIABLE);
    return result;
}

int command_start(struct command_run *run, struct error *err)
{
    const struct command *command = run->command;
    if (set_variable(TURNS_VARIABLE, run->offers == NULL ? NULL : run->offers->path, err) != 0 ||
        set_variable(command->variable, command->value, err) != 0)
        return -1;
    const int result = command->text == NULL
                           ? child_execute(&run->child, command->arguments, environ, err)
                           : start_shell(&run->child, command->text, err);
    if (result == 0)
        child_close_pipe(&run->child.input);
    return result;
}

static int read_output(struct command_run *run, bool has_hung_up, struct error *err)
{
    int took = run->child.output >= 0;
    while (took > 0)
        took = archive_read_some(&run->output, run->child.output, run->command->source, err);
    if (has_hung_up)
        child_close_pipe(&run->child.output);
    return took;
}

static int check_time(const struct command_run *run, struct error *err)
{
    const struct command *command = run->command;
    if (clock_ns() >= command->deadline)
        return fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT, "the --budget is used up");
    if (command->timeout != 0 && run->waited >= command->timeout)
        return fail(err, ERROR_PEER, "a command did not end within the timeout of %s",
                    units_duration((double)command->timeout).text);
    return 0;
}

/*
 * Collects its output until it has exited, one of `fds` is ready, or `until` has come. The output
 * may never end: a listener that the command has started may hold the pipe open.
 */
static int wait_for(struct command_run *run, struct pollfd *fds, size_t count, int64_t until,
                    struct error *err)
{
    struct child *child = &run->child;
    const struct command *command = run->command;
    for (bool is_ready = false; !is_ready && !child->exited && clock_ns() < until;) {
        struct pollfd all[OWN_FDS + MAX_OTHER_FDS] = {
            {child->output, POLLIN, 0}, {child->errors, POLLIN, 0}, {child->exit_fd, POLLIN, 0}};
        const int64_t now = clock_ns();
        const int64_t next_poll = child->exit_fd < 0 ? now + EXIT_POLL : NEVER;
        const int64_t timeout =
            command->timeout == 0 ? NEVER : now + command->timeout - run->waited;
        const int64_t wake_at = MIN(MIN(next_poll, until), MIN(timeout, command->deadline));
        for (size_t i = 0; i < count; i++)
            all[OWN_FDS + i] = fds[i];
        if (check_time(run, err) != 0 || signals_poll(all, OWN_FDS + count, wake_at, err) < 0)
            return -1;
        child_check(child);
        if (read_output(run, (all[0].revents & POLLHUP) != 0, err) != 0)
            return -1;
        run->waited += clock_ns() - now;
        for (size_t i = 0; i < count; i++) {
            fds[i].revents = all[OWN_FDS + i].revents;
            is_ready |= fds[i].revents != 0;
        }
    }
    return 0;
}

int command_obstruct(struct command_run *run, const char *obstacle)
{
    run->obstacle = obstacle;
    return -1;
}

int command_leave(struct command_run *run, const char *obstacle)
{
    run->has_left = true;
    return command_obstruct(run, obstacle);
}

/* The caller deletes the reply's frame. A fault of the channel is an obstacle, and no error. */
static int await_reply(struct command_run *run, enum msg_type type, struct message *reply,
                       int64_t until, struct error *err)
{
    struct error fault = {0};
    cJSON *frame = NULL;
    for (int result = 0; result == 0;) {
        struct pollfd fds[] = {{run->channel.fd, POLLIN, 0}, {run->offers->fd, POLLIN, 0}};
        if (wait_for(run, fds, COUNT_OF(fds), until, err) != 0)
            return -1;
        if (fds[1].revents != 0)
            return command_obstruct(run, "runs several measurements at once");
        result = channel_read(&run->channel, &frame, &fault);
        if (result < 0 || (result == 0 && run->child.exited))
            return command_leave(run, "stopped taking turns");
        if (result == 0 && clock_ns() >= until)
            return command_obstruct(run, "did not get ready while the other was waiting");
    }
    if (msg_decode(reply, type, frame, &fault) == 0)
        return 0;
    cJSON_Delete(frame);
    return command_obstruct(run, "takes turns in another way than this release");
}

int command_await_offer(struct command_run *run, int64_t until, struct error *err)
{
    struct pollfd offers = {run->offers->fd, POLLIN, 0};
    struct message offer;
    if (wait_for(run, &offers, 1, until, err) != 0)
        return -1;
    if (run->child.exited)
        return 0;
    const int fd = accept4(run->offers->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return command_obstruct(run, "did not offer to take turns while the other was waiting");
    channel_open(&run->channel, fd, CHANNEL_LIMIT);
    if (await_reply(run, MSG_OFFER, &offer, until, err) != 0)
        return -1;
    cJSON_Delete(offer.frame);
    if (offer.offer.is_port_taken)
        return command_obstruct(run, "starts a listener on a port that is in use");
    if (offer.offer.protocol != PROTOCOL_VERSION)
        return command_obstruct(run, "runs another release of ucxtool than this compare");
    return 1;
}

/* If the command is gone, the wait that follows finds that out. */
static void send_order(struct command_run *run, const struct message *order)
{
    channel_send(&run->channel, msg_encode(order), 0, &(struct error){0});
}

int command_accept(struct command_run *run, struct msg_paired terms, int64_t until,
                   struct error *err)
{
    struct message list;
    const cJSON *id = NULL;
    send_order(run, &(const struct message){MSG_PAIRED, .paired = terms});
    if (await_reply(run, MSG_ROW_LIST, &list, until, err) != 0)
        return -1;
    cJSON_ArrayForEach (id, list.row_list.ids)
        texts_add(&run->ids, json_as_text(id));
    cJSON_Delete(list.frame);
    run->is_ready = true;
    return 0;
}

int command_order(struct command_run *run, const struct message *order, struct message *reply,
                  struct error *err)
{
    send_order(run, order);
    if (await_reply(run, msg_reply_type(order->type), reply, NEVER, err) != 0)
        return -1;
    cJSON_Delete(reply->frame);
    reply->frame = NULL;
    return 0;
}

void command_end_turns(struct command_run *run)
{
    send_order(run, &(const struct message){.type = MSG_END_SLICES});
}

void command_hang_up(struct command_run *run)
{
    channel_close(&run->channel);
    texts_close(&run->ids);
    run->is_ready = false;
}

int command_await_exit(struct command_run *run, const struct command_run *other, struct error *err)
{
    while (run->child.pid > 0 && !run->child.exited) {
        struct pollfd offers[] = {{run->offers->fd, POLLIN, 0}, {other->offers->fd, POLLIN, 0}};
        if (wait_for(run, offers, COUNT_OF(offers), NEVER, err) != 0)
            return -1;
        for (size_t i = 0; i < COUNT_OF(offers); i++) {
            const int fd = accept4(offers[i].fd, NULL, NULL, SOCK_CLOEXEC);
            if (fd >= 0)
                close(fd);
        }
    }
    return 0;
}

/* The result keeps the first failure. */
static void merge_report(struct report_data *into, struct report_data *from)
{
    FOR_EACH_MUTABLE (row, &from->results) {
        *RECORD_ADD(into, results) = *row;
        *row = (struct result){0};
    }
    FOR_EACH (warning, &from->warnings)
        texts_add_unique(&into->warnings, *warning);
    if (into->ok && !from->ok) {
        into->ok = false;
        into->has.error = from->has.error;
        report_error_close(&into->error);
        report_error_copy(&into->error, &from->error);
    }
}

static int check_ids(const struct saved_report *saved, struct error *err)
{
    const struct result_list *rows = &saved->data.results;
    struct name_index ids = {0};
    int result = 0;
    for (size_t i = 0; i < rows->count && result == 0; i++)
        if (name_index_get(&ids, rows->each[i].id).number != i)
            result = fail(err, ERROR_USAGE, "%s has two rows with the id %.200s", saved->source,
                          rows->each[i].id);
    name_index_close(&ids);
    return result;
}

/* These are the parts of a report that quote the command's arguments. */
static void hide_keys(const struct report_data *report, const char *command)
{
    if (report->has.label)
        secrets_hide(report->label, command);
    if (report->has.error)
        secrets_hide(report->error.message, command);
    FOR_EACH (warning, &report->warnings)
        secrets_hide(*warning, command);
    FOR_EACH (check, &report->checks)
        if (check->reason != NULL)
            secrets_hide(check->reason, command);
}

/* Even if it fails, the archive may get one report. */
static int parse_output(const struct command_run *run, struct archive *archive, struct error *err)
{
    const size_t first = archive->count;
    const int result =
        archive_parse(archive, run->output.text, run->output.length, run->command->source, err);
    if (archive->count == first)
        return result;
    struct saved_report *kept = &archive->each[first];
    for (size_t i = first + 1; i < archive->count; i++)
        merge_report(&kept->data, &archive->each[i].data);
    archive_truncate(archive, first + 1);
    kept->number = 0;
    hide_keys(&kept->data, or_empty(run->command->text));
    return result != 0 ? -1 : check_ids(kept, err);
}

/* Adds how the command ended, and what it said last, to an error. */
static int explain_failure(struct command_run *run, struct error *err)
{
    struct child *child = &run->child;
    char text[sizeof(child->stderr_tail)];
    if (child->exited && child->wait_status != 0)
        error_append(err, "; the command %s",
                     process_describe_end(child->wait_status, text, sizeof(text)));
    if (child->stderr_tail_length == 0 || err->kind == ERROR_INTERRUPTED)
        return -1;
    const bool is_cut = child->stderr_tail_length == sizeof(text) - 1;
    snprintf(text, sizeof(text), "%s", child_stderr_tail(child));
    secrets_hide(text, or_empty(run->command->text));
    /* The rest of a word that was cut may be the end of a key. */
    error_append(err, "; its stderr: %s", is_cut ? text_trim(strchrnul(text, ' ')) : text);
    return -1;
}

int command_finish(struct command_run *run, struct archive *archive, struct error *err)
{
    if (wait_for(run, NULL, 0, NEVER, err) != 0 || parse_output(run, archive, err) != 0)
        return explain_failure(run, err);
    const struct saved_report *saved = &archive->each[archive->count - 1];
    if (run->child.wait_status == 0 || !saved->data.ok)
        return measurement_check(saved, err);
    error_set(err, ERROR_CHECK, "%s reports success", saved->source);
    return explain_failure(run, err);
}

void command_close(struct command_run *run)
{
    command_hang_up(run);
    if (run->child.pid > 0)
        child_close(&run->child, true);
    free(run->output.text);
    *run = (struct command_run){0};
}
