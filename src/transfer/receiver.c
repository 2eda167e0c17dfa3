#include "src/transfer/receiver.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/list_notes.h"
#include "src/fs/walk.h"

static int open_as_name(struct job *job, const char *path, struct error *err)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    const char *name = basename(copy);
    if (!file_list_allows_name(name))
        return fail(err, ERROR_USAGE, "nothing can be stored under the name '%.300s'", name);
    snprintf(job->new_name, sizeof(job->new_name), "%s", name);
    const char *parent = dirname(copy);
    if (job_hold_target(job, parent, err) == 0)
        return 0;
    if (access(parent, F_OK) != 0 && errno == ENOENT)
        error_hint(err, "make it first, or give --mkpath");
    return -1;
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

/*
 * For --mkpath. Returns 1 if a dry run has found that it could make a missing parent, and so cannot
 * look any further.
 */
static int make_parents(struct destination *destination, const struct job *job, struct error *err)
{
    const char *path = destination->path;
    char parent[PATH_MAX];
    for (size_t end = 1; path[end + strspn(path + end, "/")] != '\0'; end++) {
        snprintf(parent, sizeof(parent), "%.*s", (int)end, path);
        if (path[end] != '/' || faccessat(AT_FDCWD, parent, F_OK, AT_EACCESS) == 0)
            continue;
        const bool is_dry_run = job->policy.is_dry_run;
        if (is_dry_run && errno == ENOENT &&
            faccessat(AT_FDCWD, dirname(parent), W_OK, AT_EACCESS) == 0)
            return 1;
        if (is_dry_run || (mkdir(parent, ACCESSPERMS) != 0 && errno != EEXIST))
            return fail(err, ERROR_SYSTEM, "cannot make the directory %.*s: %m",
                        (int)MIN(end, 1000), path);
        destination->made_from = destination->made_from == 0 ? end : destination->made_from;
        if (job_syncs(job) && sync_parent(parent, err) != 0)
            return -1;
    }
    return 0;
}

/* Only an empty directory can be removed, so those that hold a copy stay. */
static void remove_parents(struct destination *destination)
{
    char *path = destination->path;
    for (size_t end = strlen(path); destination->made_from > 0 && end >= destination->made_from;
         end--) {
        if (path[end] == '/' && path[end + 1] != '\0') {
            path[end] = '\0';
            rmdir(path);
        }
    }
    destination->made_from = 0;
}

/* One that is to get the mode of a source stays private until the commit. */
static int make_directory(struct destination *destination, const struct job *job, struct error *err)
{
    char copy[PATH_MAX];
    memcpy(copy, destination->path, sizeof(copy));
    const bool is_dry_run = job->policy.is_dry_run;
    const mode_t mode = job->has_contents ? S_IRWXU : ACCESSPERMS;
    const bool is_made = is_dry_run ? faccessat(AT_FDCWD, dirname(copy), W_OK, AT_EACCESS) == 0
                                    : mkdir(destination->path, mode) == 0;
    destination->is_new = is_made && !is_dry_run;
    if (destination->is_new && job_syncs(job))
        return sync_parent(destination->path, err);
    if (is_made || errno == EEXIST)
        return 0;
    return fail(err, ERROR_SYSTEM, "cannot make the directory %.1000s: %m%s", destination->path,
                errno == ENOENT ? "; make its parent first, or give --mkpath" : "");
}

int receiver_open_parent(struct destination *parent, const struct job *job, const char *path,
                         struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return fail(err, ERROR_REFUSED, "%.1000s is not a directory", path);
    if (faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0)
        return 0;
    snprintf(parent->path, sizeof(parent->path), "%s", path);
    const int made = job->policy.makes_parents ? make_parents(parent, job, err) : 0;
    return made != 0 ? MIN(made, 0) : make_directory(parent, job, err);
}

void receiver_close_parent(struct destination *parent)
{
    if (parent->is_new)
        rmdir(parent->path);
    remove_parents(parent);
}

/*
 * Gives the job its target. A single entry gets the last name in `path`, unless that is a directory
 * or ends in a slash. Anything else goes into the directory `path`, which is made if it is missing.
 */
static int destination_open(struct destination *destination, struct job *job, const char *path,
                            struct error *err)
{
    struct stat status;
    if (path[0] == '\0' || strlen(path) >= sizeof(destination->path))
        return fail(err, ERROR_USAGE, "the destination is empty, or too long");
    snprintf(destination->path, sizeof(destination->path), "%s", path);
    const int made = job->policy.makes_parents ? make_parents(destination, job, err) : 0;
    if (made != 0)
        return MIN(made, 0);
    const bool exists = stat(path, &status) == 0;
    const bool is_directory = exists && S_ISDIR(status.st_mode);
    if (exists && !is_directory && (destination->is_for_directory || job->has_contents))
        return fail(err, ERROR_REFUSED, "%.1000s is not a directory, and the source is one", path);
    if (!is_directory && job->entries == 1 && !job->has_contents && path[strlen(path) - 1] != '/')
        return open_as_name(job, path, err);
    if (exists && !is_directory)
        return fail(err, ERROR_REFUSED, "%.1000s is not a directory, and there are several files",
                    path);
    if (!exists && make_directory(destination, job, err) != 0)
        return -1;
    if (!exists && job->policy.is_dry_run)
        return 0;
    if (job_hold_target(job, path, err) != 0)
        return -1;
    job->has_new_target = destination->is_new;
    destination->is_open = !job->policy.is_dry_run;
    /* An earlier run may have given it the mode of a read-only source. */
    if (destination->is_open && job->has_contents)
        destination->before = attributes_unprotect(job->fd[JOB_TARGET]);
    return 0;
}

/* After a failure, it removes a new, empty target. */
static void destination_close(struct destination *destination, const struct job *job,
                              bool has_succeeded)
{
    if (!destination->is_open)
        return;
    destination->is_open = false;
    const bool has_source_mode =
        has_succeeded && (destination->is_new || !job->policy.omits_directory_modes);
    if (job->has_contents && !has_source_mode) {
        destination->before.st_mtim.tv_nsec = UTIME_OMIT;
        attributes_restore(job->fd[JOB_TARGET], &destination->before);
    }
    /* As with rsync, a name without a slash becomes no directory if all sources are excluded. */
    const bool was_asked_for =
        job->has_contents || destination->path[strlen(destination->path) - 1] == '/';
    if (destination->is_new && !(has_succeeded && was_asked_for))
        rmdir(destination->path);
}

static int hold_excludes(struct job *job, const char *rules, struct error *err)
{
    if (rules[0] == '\0' || !job->policy.deletes)
        return 0;
    if (job_hold_scratch(job, JOB_EXCLUDES, err) != 0 ||
        dprintf(job->fd[JOB_EXCLUDES], "%s", rules) < 0)
        return fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return 0;
}

int receiver_open(struct receiver *receiver, struct job *job, const struct msg_inventory *inventory,
                  const char *excludes, const char *destination, struct error *err)
{
    char first_directory[PATH_MAX];
    if (inventory->entries > FILE_LIST_MAX_ENTRIES)
        return fail(err, ERROR_REFUSED, "the count of files is over the limit of %d",
                    FILE_LIST_MAX_ENTRIES);
    job->role = ROLE_UNPACK;
    job->entries = inventory->entries;
    job->files = inventory->files;
    job->is_one_file = inventory->is_one_file;
    job->has_holes = inventory->has_holes;
    job->has_contents = inventory->has_contents && destination != NULL;
    job->sends_file_list = true;
    snprintf(first_directory, sizeof(first_directory), "%s", or_empty(inventory->first_directory));
    receiver->is_resumable = !inventory->has_pipe;
    receiver->destination.is_for_directory = first_directory[0] != '\0';
    if (job_hold_scratch(job, JOB_FILE_LIST, err) != 0 || job_hold_lists(job, err) != 0 ||
        hold_excludes(job, or_empty(excludes), err) != 0)
        return -1;
    if (destination != NULL && destination_open(&receiver->destination, job, destination, err) != 0)
        return -1;
    job->is_short_of_room =
        job->size != UNKNOWN_SIZE && file_system_lacks_room(job->fd[JOB_TARGET], job->size);
    const char *name = job->new_name[0] != '\0' ? job->new_name : job->target_name;
    const struct partial_request partial = {
        .names_hash = name[0] != '\0' ? checksum_of_name(name, 0) : inventory->names_hash,
        .resumable = receiver->is_resumable,
        .first_directory = first_directory,
        .directories = inventory->directories};
    return job->policy.is_dry_run ? 0 : partial_dir_open(&receiver->partial, job, &partial, err);
}

int receiver_open_file(struct receiver *receiver, struct job *job, const struct msg_input *input,
                       struct error *err)
{
    const struct partial_request partial = {.names_hash = checksum_of_name(job->target_name, 0)};
    const struct entry entry = {
        .kind = ENTRY_PIPE,
        .mode = (uint32_t)input->mode,
        .flags = input->is_implicit ? ENTRY_IMPLICIT : 0,
        .uid = NO_ID,
        .gid = list_notes_local_group((uint32_t)input->gid, or_empty(input->group)),
        .name = "-"};
    if (file_list_of_pipe(job, &entry, err) != 0)
        return -1;
    return job->role == ROLE_UNPACK ? partial_dir_open(&receiver->partial, job, &partial, err) : 0;
}

int receiver_hold_parent(struct job *job, int root, const char *path,
                         char name[static NAME_MAX + 1], struct error *err)
{
    if (strlen(path) >= PATH_MAX)
        return fail(err, ERROR_REFUSED, "the name has more than %d bytes", PATH_MAX - 1);
    const int parent = safe_path_open_parent(root, path, name, err);
    const char *slash = strrchr(path, '/');
    if (parent < 0)
        return -1;
    if (slash != NULL)
        text_append(job->output_label, sizeof(job->output_label), "%s%.*s",
                    job->output_label[0] == '\0' ? "" : "/", (int)(slash - path), path);
    return job_hold(job, JOB_TARGET, parent, path, err);
}

bool transfer_is_cut_off(const struct error *outcome)
{
    return outcome->kind == ERROR_PEER || outcome->kind == ERROR_INTERRUPTED ||
           outcome->cause == CAUSE_KILLED || outcome->cause == CAUSE_CRASHED;
}

/* After a full disk, above all, nobody wants a hidden file unless they asked for it. */
static enum partial_fate choose_fate(const struct receiver *receiver, const struct policy *policy,
                                     enum stage stage, const struct error *outcome)
{
    if (stage == STAGE_PREPARING)
        return PARTIAL_UNTOUCHED;
    if (stage == STAGE_COMMITTED)
        return PARTIAL_REMOVE;
    const bool may_resume =
        transfer_is_cut_off(outcome) || (policy->resumes && outcome->side == SIDE_PEER);
    return policy->keeps_partial || (receiver->is_resumable && may_resume) ? PARTIAL_KEEP
                                                                           : PARTIAL_REMOVE;
}

bool receiver_close(struct receiver *receiver, const struct job *job, enum stage stage,
                    const struct error *outcome)
{
    const bool is_kept = partial_dir_close(&receiver->partial, job,
                                           choose_fate(receiver, &job->policy, stage, outcome));
    destination_close(&receiver->destination, job, stage == STAGE_COMMITTED);
    if (stage != STAGE_COMMITTED)
        remove_parents(&receiver->destination);
    return is_kept;
}
