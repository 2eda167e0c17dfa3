#include "src/compare/command_run.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/child.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/report/validate.h"

/* For kernels that cannot signal an exit through a descriptor. */
#define EXIT_POLL (20 * NS_PER_MS)

/* Reads until the shell exits. A listener that it started may keep the pipe open for longer. */
static int collect(struct child *child, struct read_buffer *buffer, const char *label,
                   int64_t timeout, struct error *err)
{
    const int64_t deadline = timeout == 0 ? NEVER : clock_ns() + timeout;
    for (;;) {
        struct pollfd fds[] = {
            {child->output, POLLIN, 0}, {child->errors, POLLIN, 0}, {child->exit_fd, POLLIN, 0}};
        const int64_t next_poll = child->exit_fd < 0 ? clock_ns() + EXIT_POLL : NEVER;
        if (signals_poll(fds, COUNT_OF(fds), MIN(next_poll, deadline), err) < 0)
            return -1;
        child_check(child);
        int took = child->output >= 0;
        while (took > 0)
            took = archive_read_some(buffer, child->output, label, err);
        if (took < 0)
            return -1;
        if ((fds[0].revents & POLLHUP) != 0)
            child_close_pipe(&child->output);
        if (child->exited)
            return 0;
        if (clock_ns() >= deadline)
            return fail(err, ERROR_PEER, "a command did not end within the timeout of %s",
                        units_duration((double)timeout).text);
    }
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
        if (json_flag(kept->report, "ok") && !json_flag(report, "ok")) {
            json_set_flag(kept->report, "ok", false);
            json_set_copy(kept->report, "error", json_get(report, "error"));
        }
        cJSON_Delete(report);
    }
    archive->count = first + 1;
    kept->number = 0;
    struct error invalid = {0};
    if (validate_report(kept->report, &invalid) != 0)
        return fail(err, ERROR_USAGE, "%s %s", kept->source, invalid.message);
    return 0;
}

int command_run(struct archive *archive, char *command, const char *label, int64_t timeout,
                struct error *err)
{
    const size_t before = archive->count;
    struct read_buffer buffer = {0};
    struct child child;
    char end[96];
    if (child_start(&child, command, environ, err) != 0)
        return -1;
    child_close_pipe(&child.input);
    int result = collect(&child, &buffer, label, timeout, err);
    if (result == 0)
        result = archive_parse(archive, buffer.text, buffer.length, label, err);
    if (result == 0)
        result = merge_reports(archive, before, err);
    if (result == 0 && child.wait_status != 0 && json_flag(archive->reports[before].report, "ok"))
        result = fail(err, ERROR_CHECK, "%s reports success", label);
    if (result != 0 && child.exited && child.wait_status != 0)
        error_append(err, "; the command %s",
                     process_describe_end(child.wait_status, end, sizeof(end)));
    if (result != 0 && child.stderr_tail_length > 0 && err->kind != ERROR_INTERRUPTED)
        error_append(err, "; its stderr: %s", child_stderr_tail(&child));
    child_close(&child, true);
    free(buffer.text);
    return result;
}
