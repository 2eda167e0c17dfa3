#include "src/fs/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/fs/file_list.h"
#include "src/fs/file_system.h"

static int open_as_name(struct job *job, const char *path, struct error *err)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    const char *name = basename(copy);
    if (!file_list_allows_name(name))
        return fail(err, ERROR_USAGE, "nothing can be stored under the name '%.300s'", name);
    snprintf(job->new_name, sizeof(job->new_name), "%s", name);
    return job_hold_target(job, dirname(copy), err);
}

/* A directory that cannot be read cannot be synced by itself. */
static int sync_parent(const char *path, struct error *err)
{
    const int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int parent = directory < 0 ? -1 : fd_open_directory(directory, "..");
    if (directory < 0 || (parent < 0 ? syncfs(directory) : fd_sync(parent)) != 0)
        error_set(err, ERROR_SYSTEM, "cannot sync the new directory %.1000s to disk: %m", path);
    if (parent >= 0)
        close(parent);
    if (directory >= 0)
        close(directory);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* One that is to get the mode of a source stays private until the commit. */
static int make_directory(struct destination *destination, const struct job *job, struct error *err)
{
    char copy[PATH_MAX];
    memcpy(copy, destination->path, sizeof(copy));
    const bool is_dry_run = job->selecting.is_dry_run;
    const mode_t mode = job->selecting.has_contents ? S_IRWXU : ACCESSPERMS;
    const bool is_made = is_dry_run ? faccessat(AT_FDCWD, dirname(copy), W_OK, AT_EACCESS) == 0
                                    : mkdir(destination->path, mode) == 0;
    destination->is_new = is_made && !is_dry_run;
    if (destination->is_new && job->syncs)
        return sync_parent(destination->path, err);
    if (is_made || errno == EEXIST)
        return 0;
    return fail(err, ERROR_SYSTEM, "cannot make the directory %.1000s: %m%s", destination->path,
                errno == ENOENT ? "; only its last part is made, so make its parent first" : "");
}

int destination_open(struct destination *destination, struct job *job, const char *path,
                     struct error *err)
{
    struct stat status;
    if (path[0] == '\0' || strlen(path) >= sizeof(destination->path))
        return fail(err, ERROR_USAGE, "the destination is empty, or too long");
    snprintf(destination->path, sizeof(destination->path), "%s", path);
    const bool exists = stat(path, &status) == 0;
    const bool is_directory = exists && S_ISDIR(status.st_mode);
    if (exists && !is_directory && (destination->is_for_directory || job->selecting.has_contents))
        return fail(err, ERROR_REFUSED, "%.1000s is not a directory, and the source is one", path);
    if (!is_directory && job->entries == 1 && !job->selecting.has_contents &&
        path[strlen(path) - 1] != '/')
        return open_as_name(job, path, err);
    if (exists && !is_directory)
        return fail(err, ERROR_REFUSED, "%.1000s is not a directory, and there are several files",
                    path);
    if (!exists && make_directory(destination, job, err) != 0)
        return -1;
    if (!exists && job->selecting.is_dry_run)
        return 0;
    if (job_hold_target(job, path, err) != 0)
        return -1;
    job->has_new_target = destination->is_new;
    destination->is_open = !job->selecting.is_dry_run;
    /* An earlier run may have given it the mode of a read-only source. */
    if (destination->is_open && job->selecting.has_contents)
        destination->before = attributes_unprotect(job->fd[JOB_TARGET]);
    return 0;
}

void destination_close(struct destination *destination, const struct job *job, bool has_succeeded)
{
    if (!destination->is_open)
        return;
    destination->is_open = false;
    const bool has_source_mode =
        has_succeeded && (destination->is_new || !job->keeping.omits_directory_modes);
    if (job->selecting.has_contents && !has_source_mode) {
        destination->before.st_mtim.tv_nsec = UTIME_OMIT;
        attributes_restore(job->fd[JOB_TARGET], &destination->before);
    }
    /* As with rsync, a name without a slash becomes no directory if all sources are excluded. */
    const bool was_asked_for =
        job->selecting.has_contents || destination->path[strlen(destination->path) - 1] == '/';
    if (destination->is_new && !(has_succeeded && was_asked_for))
        rmdir(destination->path);
}
