#include "src/transfer/client.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "src/transfer/catalog.h"
#include "src/transfer/drive.h"
#include "src/transfer/outlet.h"

static struct drive begin(const struct transfer_options *options, const struct mode *mode)
{
    struct drive drive = {.job = job_new(mode, options->session.timeout),
                          .request = cJSON_CreateObject(),
                          .shows_progress = options->shows_progress};
    drive.job.syncs = !options->no_sync;
    if (options->name != NULL)
        json_set_name(drive.request, "name", options->name);
    if (options->has_offset)
        json_set_u64(drive.request, "offset", options->offset);
    return drive;
}

static const char *or_dash(const char *path)
{
    return path == NULL ? "-" : path;
}

int transfer_send(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct drive drive = begin(options, &mode_tag);
    struct job *job = &drive.job;
    struct haul haul = {0};
    char first_directory[PATH_MAX] = "";
    if (gather(&options->sources, job, &haul, report, err) == 0)
        catalog_first_directory(job, first_directory, err);
    job->tag = options->tag;
    job->resumes = options->resume;
    job->lanes = MAX(1, options->lanes);
    if (job->is_one_file && haul.has_pipe && job->lanes > 1)
        report_warn(report, "a pipe is read in order, so -P has no effect");
    if (job->is_one_file)
        job->lanes = haul.has_pipe ? 1 : catalog_lanes_for(job->size, job->lanes);
    drive.empties_manifest =
        options->sources.manifest != NULL && !job_names_descriptor(options->sources.manifest);
    drive.resumable = !haul.has_pipe;

    json_set_u64(drive.request, "tag", job->tag);
    json_set_u64(drive.request, "names_hash", haul.names_hash);
    json_set_name(drive.request, "directory", job->directory);
    json_set_name(drive.request, "first_directory", first_directory);
    json_set_count(drive.request, "entries", job->entries);
    json_set_count(drive.request, "lanes", job->lanes);
    json_set_flag(drive.request, "one_file", job->is_one_file);
    json_set_flag(drive.request, "unnamed", haul.unnamed);
    json_set_flag(drive.request, "has_pipe", haul.has_pipe);
    json_set_flag(drive.request, "resume", job->resumes);
    json_set_flag(drive.request, "no_clobber", options->no_clobber);
    return drive_run(&drive, &options->session, report, err);
}

int transfer_stream(const struct transfer_options *options, struct report *report,
                    struct error *err)
{
    struct drive drive = begin(options, &mode_stream);
    job_stream(&drive.job, err);
    return drive_run(&drive, &options->session, report, err);
}

static int read_from_text(struct job *job, const char *text, struct error *err)
{
    snprintf(job->input_label, sizeof(job->input_label), "--data");
    job->size = strlen(text);
    if (job_hold_scratch(job, JOB_INPUT, err) != 0)
        return -1;
    if (outlet_write_at(job->fd[JOB_INPUT], (const uint8_t *)text, job->size, 0, NULL) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return 0;
}

int transfer_am(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct drive drive = begin(options, &mode_am);
    struct job *job = &drive.job;
    if ((options->data != NULL ? read_from_text(job, options->data, err)
                               : job_read_from(job, or_dash(options->input), err)) == 0)
        job_write_to(job, "-", err);
    job->role = ROLE_ASK;
    job->by_line = options->by_line;
    json_set_name(drive.request, "header", options->header == NULL ? "" : options->header);
    return drive_run(&drive, &options->session, report, err);
}

int transfer_put(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct drive drive = begin(options, &mode_put);
    drive.job.role = ROLE_READ;
    job_read_from(&drive.job, or_dash(options->input), err);
    return drive_run(&drive, &options->session, report, err);
}

int transfer_get(const struct transfer_options *options, struct report *report, struct error *err)
{
    struct drive drive = begin(options, &mode_get);
    job_write_to(&drive.job, or_dash(options->output), err);
    drive.job.size = options->has_length ? options->length : UNKNOWN_SIZE;
    return drive_run(&drive, &options->session, report, err);
}
