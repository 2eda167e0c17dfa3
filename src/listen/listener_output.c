#include "src/listen/listener_output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "src/base/log.h"

#define QUEUE_BYTES ((size_t)1 << 20)

int listener_output_open(struct listener_output *output, bool is_quiet, struct error *err)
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

static const char *cause_of(struct output_loss loss)
{
    return loss.cause == 0 ? "its reader is not keeping up" : strerror(loss.cause);
}

void listener_output_close(struct listener_output *output, int64_t patience)
{
    if (output->children_stderr[0] >= 0) {
        listener_output_forward(output);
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

void listener_output_publish(struct listener_output *output, cJSON *report)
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

void listener_output_redirect(const struct listener_output *output)
{
    dup2(output->children_stderr[1], STDERR_FILENO);
    close(output->children_stderr[0]);
    close(output->children_stderr[1]);
}

void listener_output_forward(const struct listener_output *output)
{
    /* The buffer is as large as the pipe's capacity, so no line is cut in two. */
    char text[1 << 16];
    const ssize_t count = read(output->children_stderr[0], text, sizeof(text));
    if (count > 0)
        log_forward(text, (size_t)count);
}
