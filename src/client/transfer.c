#include "src/client/transfer.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "src/client/transfer_run.h"
#include "src/fs/file_list.h"
#include "src/transfer/writer.h"

static struct transfer begin(const struct transfer_options *options, const struct mode *mode)
{
    struct transfer transfer = {.job = job_new(mode, options->session.timeout),
                                .request = {.name = options->name,
                                            .offset = options->offset,
                                            .has_offset = options->has_offset},
                                .shows_progress = options->shows_progress};
    transfer.job.syncs = !options->no_sync;
    return transfer;
}

static const char *or_dash(const char *path)
{
    return path == NULL ? "-" : path;
}

int transfer_send(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct transfer transfer = begin(options, &mode_tag);
    struct job *job = &transfer.job;
    struct scan_result scanned = {0};
    char first_directory[PATH_MAX] = "";
    if (scan_sources(&options->sources, job, &scanned, report, err) == 0)
        file_list_first_directory(job, first_directory, err);
    job->tag = options->tag;
    job->resumes = options->resume;
    job->stripes = MAX(1, options->stripes);
    if (job->is_one_file && scanned.has_pipe && job->stripes > 1)
        report_warn(report, "a pipe is read in order, so -P has no effect");
    if (job->is_one_file)
        job->stripes = scanned.has_pipe ? 1 : file_list_stripes_for(job->size, job->stripes);
    transfer.empties_manifest =
        options->sources.manifest != NULL && !job_names_descriptor(options->sources.manifest);
    transfer.resumable = !scanned.has_pipe;

    transfer.request.tag = job->tag;
    transfer.request.names_hash = scanned.names_hash;
    transfer.request.directory = job->directory;
    transfer.request.first_directory = first_directory;
    transfer.request.entries = job->entries;
    transfer.request.stripes = job->stripes;
    transfer.request.is_one_file = job->is_one_file;
    transfer.request.is_unnamed = scanned.unnamed;
    transfer.request.has_pipe = scanned.has_pipe;
    transfer.request.resumes = job->resumes;
    transfer.request.no_clobber = options->no_clobber;
    return transfer_run(&transfer, &options->session, report, err);
}

int transfer_stream(const struct transfer_options *options, struct report *report,
                    struct error *err)
{
    struct transfer transfer = begin(options, &mode_stream);
    job_stream(&transfer.job, err);
    return transfer_run(&transfer, &options->session, report, err);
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
    job->by_line = options->by_line;
    transfer.request.header = options->header == NULL ? "" : options->header;
    return transfer_run(&transfer, &options->session, report, err);
}

int transfer_put(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct transfer transfer = begin(options, &mode_put);
    transfer.job.role = ROLE_READ;
    job_read_from(&transfer.job, or_dash(options->input), err);
    return transfer_run(&transfer, &options->session, report, err);
}

int transfer_get(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct transfer transfer = begin(options, &mode_get);
    job_write_to(&transfer.job, or_dash(options->output), err);
    transfer.job.size = options->has_length ? options->length : UNKNOWN_SIZE;
    return transfer_run(&transfer, &options->session, report, err);
}
