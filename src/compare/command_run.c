#include "src/compare/command_run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/process.h"
#include "src/base/secrets.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/turns.h"
#include "src/compare/measurements.h"
#include "src/report/validate.h"

/* For kernels that cannot signal an exit through a descriptor. */
#define EXIT_POLL (20 * NS_PER_MS)

#define COMMAND_VARIABLE "UCXTOOL_COMMAND"

enum {
    OWN_FDS = 3
};

int command_start(struct command_run *run, const struct command *command, const char *turns_path,
                  struct error *err)
{
    *run = (struct command_run){.command = command};
    if (turns_path == NULL)
        unsetenv(TURNS_VARIABLE);
    else
        setenv(TURNS_VARIABLE, turns_path, 1);
    /* Every user can read a shell's arguments, but not its environment. */
    char from_variable[] = "eval \"unset " COMMAND_VARIABLE "; $" COMMAND_VARIABLE "\"";
    const bool has_key = secrets_are_in(command->text);
    if (has_key && setenv(COMMAND_VARIABLE, command->text, 1) != 0)
        return fail(err, ERROR_SYSTEM, "cannot start a shell: %m");
    const int result =
        child_start(&run->child, has_key ? from_variable : command->text, environ, err);
    unsetenv(COMMAND_VARIABLE);
    if (result != 0)
        return -1;
    child_close_pipe(&run->child.input);
    return 0;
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

/* The output may never end: a listener that the command has started may hold the pipe open. */
int command_wait(struct command_run *run, struct pollfd *fds, size_t count, int64_t until,
                 struct error *err)
{
    struct child *child = &run->child;
    const struct command *command = run->command;
    for (bool is_ready = false; !is_ready && !child->exited && clock_ns() < until;) {
        struct pollfd all[OWN_FDS + COMMAND_MAX_FDS] = {
            {child->output, POLLIN, 0}, {child->errors, POLLIN, 0}, {child->exit_fd, POLLIN, 0}};
        const int64_t now = clock_ns();
        const int64_t next_poll = child->exit_fd < 0 ? now + EXIT_POLL : NEVER;
        const int64_t timeout =
            command->timeout == 0 ? NEVER : now + command->timeout - run->waited;
        for (size_t i = 0; i < count; i++)
            all[OWN_FDS + i] = fds[i];
        if (check_time(run, err) != 0 ||
            signals_poll(all, OWN_FDS + count,
                         MIN(MIN(next_poll, until), MIN(timeout, command->deadline)), err) < 0)
            return -1;
        run->waited += clock_ns() - now;
        child_check(child);
        if (read_output(run, (all[0].revents & POLLHUP) != 0, err) != 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            is_ready |= (fds[i].revents = all[OWN_FDS + i].revents) != 0;
    }
    return 0;
}

/* Merges all later reports into report number `first`. The result keeps the first failure. */
static int merge_reports(struct archive *archive, size_t first, struct error *err)
{
    struct saved_report *kept = &archive->reports[first];
    cJSON *rows = json_get(kept->report, "results");
    if (archive->count == first + 1)
        return 0;
    for (size_t i = first + 1; i < archive->count; i++) {
        cJSON *report = archive->reports[i].report;
        cJSON *more = json_get(report, "results");
        while (more->child != NULL)
            cJSON_AddItemToArray(rows, cJSON_DetachItemViaPointer(more, more->child));
        const cJSON *warning = NULL;
        cJSON_ArrayForEach (warning, json_get(report, "warnings"))
            json_push_unique(json_get(kept->report, "warnings"), json_as_text(warning));
        if (json_flag(kept->report, "ok") && !json_flag(report, "ok")) {
            json_set_flag(kept->report, "ok", false);
            json_set_copy(kept->report, "error", json_get(report, "error"));
        }
    }
    archive_truncate(archive, first + 1);
    kept->number = 0;
    struct error invalid = {0};
    if (validate_report(kept->report, &invalid) != 0)
        return fail(err, ERROR_USAGE, "%s %s", kept->source, invalid.message);
    return 0;
}

/* These are the parts of a report that quote the command's arguments. */
static void hide_keys_in_report(const cJSON *report, const char *command)
{
    const cJSON *const texts[] = {json_get(report, "label"),
                                  json_get(json_get(report, "error"), "message")};
    const cJSON *warning = NULL;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (cJSON_IsString(texts[i]))
            secrets_hide(texts[i]->valuestring, command);
    cJSON_ArrayForEach (warning, json_get(report, "warnings"))
        if (cJSON_IsString(warning))
            secrets_hide(warning->valuestring, command);
}

static void append_stderr(struct command_run *run, struct error *err)
{
    char tail[sizeof(run->child.stderr_tail)];
    const bool is_cut = run->child.stderr_tail_length == sizeof(tail) - 1;
    snprintf(tail, sizeof(tail), "%s", child_stderr_tail(&run->child));
    secrets_hide(tail, run->command->text);
    /* The rest of a word that was cut may be the end of a key. */
    error_append(err, "; its stderr: %s", is_cut ? text_trim(strchrnul(tail, ' ')) : tail);
}

int command_finish(struct command_run *run, struct archive *archive, struct error *err)
{
    const size_t before = archive->count;
    const char *source = run->command->source;
    struct child *child = &run->child;
    char end[96];
    int result = command_wait(run, NULL, 0, NEVER, err);
    if (result == 0)
        result = archive_parse(archive, run->output.text, run->output.length, source, err);
    if (result == 0)
        result = merge_reports(archive, before, err);
    if (archive->count > before)
        hide_keys_in_report(archive->reports[before].report, run->command->text);
    if (result == 0 && child->wait_status != 0 && json_flag(archive->reports[before].report, "ok"))
        result = fail(err, ERROR_CHECK, "%s reports success", source);
    if (result != 0 && child->exited && child->wait_status != 0)
        error_append(err, "; the command %s",
                     process_describe_end(child->wait_status, end, sizeof(end)));
    if (result != 0 && child->stderr_tail_length > 0 && err->kind != ERROR_INTERRUPTED)
        append_stderr(run, err);
    return result != 0 ? -1 : measurements_check(archive, before, err);
}

void command_close(struct command_run *run)
{
    if (run->child.pid > 0)
        child_close(&run->child, true);
    free(run->output.text);
    *run = (struct command_run){0};
}
