#include "src/listen/oneshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/cluster/supervisor.h"
#include "src/fs/attributes.h"
#include "src/fs/file_list.h"
#include "src/listen/admit.h"
#include "src/measure/checks.h"

struct oneshot {
    struct preauth preauth;
    struct job *job;
    enum encryption encryption;
    bool has_client;
};

/* The first client that asks for the right thing takes the job over, and the port closes. */
static int admit(void *context, struct admission *admission, const struct msg_request *request,
                 struct error *err)
{
    struct oneshot *oneshot = context;
    if (admit_check_awaited(oneshot->job, oneshot->encryption, request, err) != 0)
        return -1;
    oneshot->has_client = true;
    preauth_close(&oneshot->preauth);
    oneshot->job->timeout = admission->job.timeout;
    admission->job = *oneshot->job;
    *oneshot->job = (struct job){0};
    return admit_awaited(admission, oneshot->encryption, &request->transfer, err);
}

static void try_client(struct oneshot *oneshot, struct channel *proven,
                       const struct listener_options *listener, struct report *report,
                       struct error *err)
{
    const struct supervisor_options options = {.timeout = listener->timeout,
                                               .admit = admit,
                                               .context = oneshot,
                                               .is_receiver = true,
                                               .shows_progress = !listener->quiet};
    const struct address client = address_of_socket(proven->fd, SIDE_PEER);
    char text[ADDRESS_TEXT_SIZE];
    struct error outcome = {0};
    report_name_client(report, address_format(&client, text));
    if (handshake_welcome(proven, listener->timeout, &outcome) == 0)
        supervisor_serve_client(proven, &options, report, &outcome);
    channel_close(proven);
    if (oneshot->has_client || outcome.kind == ERROR_INTERRUPTED) {
        *err = outcome;
        return;
    }
    report_name_client(report, NULL);
    if (cJSON_GetArraySize(report->hosts) > 1)
        cJSON_DeleteItemFromArray(report->hosts, 0);
    say("turned %s away, and still waiting: %s", text, outcome.message);
}

static int run(const struct oneshot_options *options, struct job *job, struct report *report,
               struct error *err)
{
    static struct oneshot oneshot;
    const struct listener_options *listener = &options->listener;
    oneshot.job = job;
    oneshot.encryption = options->encryption;
    job->syncs = !options->no_sync;
    job->spins = options->spins;
    job->memory = options->memory;
    job->fixes_memory = options->fixes_memory;
    preauth_open(&oneshot.preauth, listener->timeout, JOB_FILES, err);
    report_name_client(report, NULL);
    if (err->kind == ERROR_NONE)
        listener_open(listener, &oneshot.preauth, err);
    while (err->kind == ERROR_NONE && !oneshot.has_client) {
        struct pollfd watched[PREAUTH_MAX_WATCHED];
        struct channel proven;
        int64_t deadline = NEVER;
        const size_t count = preauth_watch(&oneshot.preauth, watched, &deadline);
        signals_poll(watched, count, deadline, err);
        while (err->kind == ERROR_NONE && preauth_next(&oneshot.preauth, watched, &proven))
            try_client(&oneshot, &proven, listener, report, err);
    }
    preauth_close(&oneshot.preauth);
    oneshot.job = NULL;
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
        if (job_hold_target(&job, options->directory, err) == 0 &&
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
