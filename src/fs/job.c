#include "src/fs/job.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/fs/file_system.h"

struct job job_new(const struct mode *mode, int64_t timeout)
{
    struct job job = {.stripes = 1,
                      .size = UNKNOWN_SIZE,
                      .timeout = timeout,
                      .new_file_mode = file_default_mode()};
    for (enum job_file file = 0; file < JOB_FILES; file++)
        job.fd[file] = -1;
    job_set_mode(&job, mode);
    return job;
}

void job_set_mode(struct job *job, const struct mode *mode)
{
    for (job->mode_index = 0; modes[job->mode_index] != mode;)
        job->mode_index++;
}

const struct mode *job_mode(const struct job *job)
{
    return modes[job->mode_index];
}

int job_hold(struct job *job, enum job_file file, int fd, const char *label, struct error *err)
{
    job_drop(job, file);
    job->fd[file] = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, JOB_FIRST_FD);
    fd_close(fd);
    return job_has(job, file) ? 0 : fail(err, ERROR_SYSTEM, "cannot open %s: %m", label);
}

int job_hold_scratch(struct job *job, enum job_file file, struct error *err)
{
    return job_hold(job, file, memfd_create("ucxtool-scratch", MFD_CLOEXEC), "a scratch file", err);
}

int job_hold_lists(struct job *job, struct error *err)
{
    if (job->role == ROLE_PACK && job_hold_scratch(job, JOB_SUMS, err) != 0)
        return -1;
    if (!job_selects(job))
        return 0;
    if (job_hold_scratch(job, job->role == ROLE_PACK ? JOB_FILE_LIST : JOB_FULL_LIST, err) != 0)
        return -1;
    if (job->policy.is_live && job_hold_scratch(job, JOB_MISSES, err) != 0)
        return -1;
    return job->policy.lists_changes ? job_hold_scratch(job, JOB_CHANGES, err) : 0;
}

int job_hold_target(struct job *job, const char *path, struct error *err)
{
    snprintf(job->output_label, sizeof(job->output_label), "%s", path);
    return job_hold(job, JOB_TARGET, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), path, err);
}

/* The descriptor that `path` names, or -1. */
static int descriptor_named(const char *path, int dash)
{
    if (strcmp(path, "-") == 0)
        return dash;
    if (strcmp(path, "/dev/stdin") == 0)
        return STDIN_FILENO;
    if (strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    if (!text_starts(path, "/dev/fd/") && !text_starts(path, "/proc/self/fd/"))
        return -1;
    char *end = NULL;
    const char *digits = strstr(path, "/fd/") + strlen("/fd/");
    const unsigned long number = strtoul(digits, &end, 10);
    return end > digits && *end == '\0' && number <= INT_MAX ? (int)number : -1;
}

bool job_names_stdout(const char *path)
{
    return descriptor_named(path, STDOUT_FILENO) == STDOUT_FILENO;
}

bool job_names_descriptor(const char *path)
{
    return descriptor_named(path, STDIN_FILENO) >= 0;
}

/* Opening a FIFO blocks until its other end is opened, so a runner opens it later. */
static int open_without_waiting(const char *path, int flags)
{
    struct stat status;
    const bool fifo = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    return open(path, (fifo ? O_PATH : flags | O_NOCTTY) | O_CLOEXEC);
}

int job_read_from(struct job *job, const char *path, struct error *err)
{
    const int given = descriptor_named(path, STDIN_FILENO);
    const char *label = given == STDIN_FILENO ? "stdin" : path;
    struct stat status;
    snprintf(job->input_label, sizeof(job->input_label), "%s", label);
    if (job_hold(job, JOB_INPUT, given >= 0 ? dup(given) : open_without_waiting(path, O_RDONLY),
                 label, err) != 0)
        return -1;
    const int fd = job->fd[JOB_INPUT];
    if (fstat(fd, &status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", label);
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
        return fail(err, ERROR_SYSTEM, "cannot read %s: it is closed", label);
    if (S_ISDIR(status.st_mode))
        return fail(err, ERROR_USAGE, "%s is a directory; only 'ucxtool send' takes one", label);
    const off_t position = lseek(fd, 0, SEEK_CUR);
    if (fd_has_true_size(fd, &status) && position >= 0)
        job->size = status.st_size > position ? (uint64_t)(status.st_size - position) : 0;
    return 0;
}

mode_t job_input_mode(const struct job *job)
{
    struct stat status;
    if (fstat(job->fd[JOB_INPUT], &status) != 0)
        return S_IRWXU;
    if (!S_ISREG(status.st_mode) || job->in_region)
        return ACCESSPERMS;
    return acl_flatten(fd_path(job->fd[JOB_INPUT]).text, status.st_mode & ACCESSPERMS);
}

/* A reader sees the end of the payload as soon as the runner closes its copy. */
static int take_stdout(struct job *job, struct error *err)
{
    if (job_hold(job, JOB_OUTPUT, dup(STDOUT_FILENO), "stdout", err) != 0)
        return -1;
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return 0;
}

int job_write_to(struct job *job, const char *path, struct error *err)
{
    const int given = descriptor_named(path, STDOUT_FILENO);
    struct file_target target;
    job->role = ROLE_WRITE;
    snprintf(job->output_label, sizeof(job->output_label), "%s",
             given == STDOUT_FILENO ? "stdout" : path);
    if (given == STDOUT_FILENO)
        return take_stdout(job, err);
    if (given >= 0)
        return job_hold(job, JOB_OUTPUT, dup(given), path, err);
    if (file_check_writable(path, err) != 0)
        return -1;
    if (file_find_target(&target, path) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", path);
    if (target.in_place)
        return job_hold(job, JOB_OUTPUT, open_without_waiting(path, O_WRONLY), path, err);

    job->role = ROLE_UNPACK;
    if (target.path[strlen(target.path) - 1] == '/')
        return fail(err, ERROR_SYSTEM, "cannot write %s: %s", path, strerror(EISDIR));
    snprintf(job->target_name, sizeof(job->target_name), "%s", basename(target.path));
    return job_hold_target(job, dirname(target.path), err);
}

int job_stream(struct job *job, struct error *err)
{
    /* An end whose stdin is closed, as nohup leaves it, only receives. */
    const bool closed = (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY;
    if (job_read_from(job, closed ? "/dev/null" : "-", err) != 0 ||
        job_write_to(job, "-", err) != 0)
        return -1;
    job->role = ROLE_STREAM;
    job->size = UNKNOWN_SIZE;
    return 0;
}

bool job_uses_terminal(const struct job *job)
{
    const bool typed = job_has(job, JOB_INPUT) && isatty(job->fd[JOB_INPUT]);
    const bool shown = job_has(job, JOB_OUTPUT) && isatty(job->fd[JOB_OUTPUT]);
    /*
     * If a stream is used in one direction only, the unused direction is often still the terminal.
     */
    return job->role == ROLE_STREAM ? typed && shown : typed || shown;
}

void job_advise_on_room(const struct job *job, int cause, struct error *err)
{
    const bool is_full = cause == ENOSPC || cause == EDQUOT;
    if (is_full && job->policy.changes_kinds && !job->policy.deletes_first && !err->has_hint)
        error_hint(err, "--delete-before makes room by first deleting what the sources lack");
}

int job_fail_to_write(const struct job *job, struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot write in %s: %m",
                job->output_label[0] == '\0' ? "its directory" : job->output_label);
}

void job_note_partly_written(struct error *err)
{
    if (!err->tells_state)
        error_append(err, "; the range may be partly written");
    err->tells_state = true;
}

void job_drop(struct job *job, enum job_file file)
{
    fd_close(job->fd[file]);
    job->fd[file] = -1;
}

void job_close(struct job *job)
{
    for (enum job_file file = 0; file < JOB_FILES; file++)
        job_drop(job, file);
}
