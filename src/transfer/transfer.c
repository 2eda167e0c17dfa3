#include "src/transfer/transfer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/cluster/negotiate.h"
#include "src/fs/file_list.h"
#include "src/transfer/client.h"
#include "src/transfer/io.h"
#include "src/transfer/many_hosts.h"

static struct transfer begin(const struct transfer_options *options, const struct mode *mode)
{
    const enum encryption wish = encryption_wish(&options->session);
    struct transfer transfer = {
        options, options->session, job_new(mode, options->session.timeout),
        .request = {.encrypts = wish == ENCRYPTION_REQUIRED || wish == ENCRYPTION_DEFAULT,
                    .name = options->name,
                    .offset = options->offset,
                    .has_offset = options->has_offset}};
    transfer.job.policy = options->policy;
    transfer.job.must_encrypt = wish == ENCRYPTION_REQUIRED;
    return transfer;
}

static const char *or_dash(const char *path)
{
    return path == NULL ? "-" : path;
}

/* Skipping unchanged files implies resuming, so that unchanged blocks are not sent either. */
static void ask_for_files(struct transfer *transfer, bool is_sync, struct report *report)
{
    const struct transfer_options *options = transfer->options;
    struct policy *policy = &transfer->job.policy;
    struct msg_transfer *request = &transfer->request;
    policy->changes_kinds = is_sync;
    policy->keeps_partial = policy->resumes;
    policy->skips_unchanged |= is_sync || policy->compares_contents;
    policy->resumes |= policy->skips_unchanged;
    policy_complete(policy);
    request->tag = transfer->job.tag = options->tag;
    /* Stripes that shared a limit would fall below it as soon as one had nothing left to send. */
    if (options->stripes > 1 && options->most_bytes_per_s > 0)
        report_warn(report, "--bwlimit uses one connection, so --pairs has no effect");
    request->stripes = options->most_bytes_per_s > 0 ? 1
                       : is_sync                     ? options->stripes
                                                     : MAX(1, options->stripes);
    if (request->sources != NULL || policy->deletes)
        request->excludes = options->sources.excludes;
}

enum {
    LONG_SCAN_ENTRIES = 2000
};

struct scan_progress {
    const struct session_options *session;
    uint64_t entries;
    struct error *err;
};

/* The login then overlaps the rest of the scan. A short scan that fails never disturbs the host. */
static void log_in_if_long(void *context)
{
    struct scan_progress *progress = context;
    const struct session_options *session = progress->session;
    if (++progress->entries == LONG_SCAN_ENTRIES)
        ssh_start(&session->early_login->ssh, &session->early_login->channel, &session->ssh,
                  &session->address, false, progress->err);
}

static int push(const struct transfer_options *options, bool is_sync, struct report *report,
                struct error *err)
{
    struct transfer transfer = begin(options, &mode_tag);
    struct job *job = &transfer.job;
    struct scan_result scanned = {0};
    struct early_login login = {0};
    struct session_options *session = &transfer.session;
    struct scan_progress progress = {session, 0, err};
    const struct scan_heartbeat heartbeat = {log_in_if_long, &progress};
    session->early_login = session->ssh.enabled && options->hosts == NULL ? &login : NULL;
    ask_for_files(&transfer, is_sync, report);
    scan_sources(&options->sources, job, &scanned, report,
                 session->early_login == NULL ? NULL : &heartbeat, err);
    scan_check_readable(report, err);
    const bool is_one_pipe = job->is_one_file && scanned.inventory.has_pipe;
    if (options->stripes > 1 && is_one_pipe)
        report_warn(report, "a pipe is read in order, so -P has no effect");
    if (job->policy.is_dry_run && scanned.inventory.has_pipe)
        report_warn(report, "a dry run does not read a pipe, so its bytes are not counted");
    job->stripes =
        is_one_pipe ? 1 : file_list_choose_stripes(job, (uint32_t)transfer.request.stripes);
    transfer.empties_manifest =
        options->sources.manifest != NULL && !job_names_descriptor(options->sources.manifest);
    transfer.request.stripes = job->stripes;
    transfer.request.destination = options->destination;
    transfer.request.inventory = scanned.inventory;
    if (options->hosts != NULL)
        many_hosts_run(&transfer, report, err);
    else
        client_run(&transfer, report, err);
    ssh_drop_early(&login);
    free(scanned.skipped);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int pull(const struct transfer_options *options, bool is_sync, struct report *report,
                struct error *err)
{
    struct transfer transfer = begin(options, &mode_tag);
    struct job *job = &transfer.job;
    transfer.request.sources = is_sync ? options->remote_sources : options->name;
    ask_for_files(&transfer, is_sync, report);
    job->stripes = JOB_MAX_STRIPES;
    if (!is_sync)
        job_hold_target(job, options->directory, err);
    return client_run(&transfer, report, err);
}

int transfer_send(const struct transfer_options *options, struct report *report, struct error *err)
{
    return push(options, false, report, err);
}

int transfer_sync(const struct transfer_options *options, struct report *report, struct error *err)
{
    return (options->remote_sources != NULL ? pull : push)(options, true, report, err);
}

int transfer_stream(const struct transfer_options *options, struct report *report,
                    struct error *err)
{
    struct transfer transfer = begin(options, &mode_stream);
    job_stream(&transfer.job, err);
    return client_run(&transfer, report, err);
}

static int read_from_text(struct job *job, const char *text, struct error *err)
{
    snprintf(job->input_label, sizeof(job->input_label), "--data");
    job->size = strlen(text);
    if (job_hold_scratch(job, JOB_INPUT, err) != 0)
        return -1;
    if (writer_write_at(job->fd[JOB_INPUT], (const uint8_t *)text, job->size, 0, NULL) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return 0;
}

int transfer_am(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct transfer transfer = begin(options, &mode_am);
    struct job *job = &transfer.job;
    if ((options->data != NULL ? read_from_text(job, options->data, err)
                               : job_read_from(job, or_dash(options->input), err)) == 0)
        job_write_to(job, "-", err);
    job->role = ROLE_REQUEST;
    transfer.request.header = or_empty(options->header);
    return client_run(&transfer, report, err);
}

int transfer_put(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct transfer transfer = begin(options, &mode_put);
    transfer.job.role = ROLE_READ;
    job_read_from(&transfer.job, or_dash(options->input), err);
    transfer.request.input = scan_input(&transfer.job);
    transfer.request.input.is_implicit = options->input == NULL;
    transfer.request.has_input = true;
    return client_run(&transfer, report, err);
}

int transfer_get(const struct transfer_options *options, struct report *report, struct error *err)
{
    if (options->directory != NULL)
        return pull(options, false, report, err);
    struct transfer transfer = begin(options, &mode_get);
    job_write_to(&transfer.job, or_dash(options->output), err);
    transfer.job.size = options->has_length ? options->length : UNKNOWN_SIZE;
    return client_run(&transfer, report, err);
}
