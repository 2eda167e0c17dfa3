#include "src/server/oneshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/control/attend.h"
#include "src/fs/attributes.h"
#include "src/fs/file_list.h"
#include "src/measure/checks.h"
#include "src/net/preauth.h"

struct door {
    int socket_fd;
    struct preauth preauth;
};

static void shut(void *context)
{
    struct door *door = context;
    if (door->socket_fd >= 0)
        close(door->socket_fd);
    door->socket_fd = -1;
    preauth_close(&door->preauth);
}

static int await_proven(struct door *door, struct channel *proven, struct error *err)
{
    struct pollfd watched[1 + PREAUTH_SLOTS];
    for (;;) {
        const int64_t deadline = preauth_expire(&door->preauth);
        watched[0] = (struct pollfd){door->socket_fd, POLLIN, 0};
        preauth_watch(&door->preauth, watched + 1);
        if (signals_poll(watched, 1 + door->preauth.slots, deadline, err) < 0)
            return -1;
        for (size_t i = 0; i < door->preauth.slots; i++)
            if (watched[1 + i].revents != 0 &&
                preauth_hear(&door->preauth, &door->preauth.connections[i], proven))
                return 0;
        if (watched[0].revents != 0)
            preauth_admit(&door->preauth, door->socket_fd);
    }
}

/* Returns whether this was the client that was waited for. */
static bool try_client(struct channel *channel, const struct attend_options *options,
                       struct report *report, struct error *err)
{
    char text[ADDRESS_TEXT_SIZE];
    const struct address client = address_of_socket(channel->fd, SIDE_PEER);
    struct error outcome = {0};
    report_name_client(report, address_format(&client, text));
    const bool taken = attend(channel, options, report, &outcome);
    if (taken || outcome.kind == ERROR_INTERRUPTED) {
        *err = outcome;
        return true;
    }
    channel_close(channel);
    report_name_client(report, NULL);
    say("turned %s away, and still waiting: %s", text, outcome.message);
    return false;
}

static int run(const struct oneshot_options *options, struct job *job, struct report *report,
               struct error *err)
{
    static struct door door;
    const struct listener_options *listener = &options->listener;
    const struct attend_options attending = {.timeout = listener->timeout,
                                             .awaiting_job = job,
                                             .on_taken = shut,
                                             .context = &door,
                                             .shows_progress = !listener->quiet};
    struct channel channel = {0};
    job->syncs = !options->no_sync;
    job->spins = options->spins;
    job->memory = options->memory;
    job->fixes_memory = options->fixes_memory;
    preauth_open(&door.preauth, listener->timeout, JOB_FILES, err);
    report_name_client(report, NULL);
    door.socket_fd = err->kind == ERROR_NONE ? listener_open(listener, &door.preauth.key, err) : -1;
    while (door.socket_fd >= 0 && await_proven(&door, &channel, err) == 0 &&
           !try_client(&channel, &attending, report, err))
        continue;
    channel_close(&channel);
    shut(&door);
    job_close(job);
    if (err->kind == ERROR_NONE)
        checks_expected(report->results, &options->expected, err);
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
        snprintf(job.output_label, sizeof(job.output_label), "%s", options->directory);
        if (job_hold(&job, JOB_TARGET, open(options->directory, O_PATH | O_DIRECTORY | O_CLOEXEC),
                     options->directory, err) == 0 &&
            !attributes_allow_writing(job.fd[JOB_TARGET]) && !has_subdirectory(job.fd[JOB_TARGET]))
            job_fail_to_write(&job, err);
    }
    return run(options, &job, report, err);
}

int oneshot_stream(const struct oneshot_options *options, struct report *report, struct error *err)
{
    struct job job = job_new(&mode_stream, options->listener.timeout);
    job_stream(&job, err);
    return run(options, &job, report, err);
}
