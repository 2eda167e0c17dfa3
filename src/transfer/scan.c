#include "src/transfer/scan.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/lease.h"
#include "src/fs/walk.h"

enum {
    MAX_SKIP_WARNINGS = 20
};

struct source_path {
    const char *path;
    char *name;
    struct stat status;
    bool is_pipe; /* or anything else that must be read to learn its size */
};

struct scanner {
    struct job *job;
    struct report *report;
    FILE *file_list;
    uint64_t bytes, file_list_bytes, skipped;
    struct stat manifest; /* zeroed unless it is a file that is already there */
};

static bool is_manifest(const struct scanner *scanner, const struct stat *status)
{
    return S_ISREG(scanner->manifest.st_mode) && status->st_dev == scanner->manifest.st_dev &&
           status->st_ino == scanner->manifest.st_ino;
}

static int add(struct scanner *scanner, enum entry_kind kind, size_t depth, const char *name,
               const struct stat *status, const char *link, struct error *err)
{
    struct entry entry = {.kind = kind,
                          .depth = depth,
                          .mode = status->st_mode & 07777,
                          .modified = status->st_mtim,
                          .size = kind == ENTRY_FILE ? (uint64_t)status->st_size : 0};
    if (++scanner->job->entries > FILE_LIST_MAX_ENTRIES)
        return fail(err, ERROR_USAGE,
                    "one send takes up to %d files and directories; send the rest separately, or "
                    "through tar",
                    FILE_LIST_MAX_ENTRIES);
    snprintf(entry.name, sizeof(entry.name), "%s", name);
    scanner->file_list_bytes += file_list_add(scanner->file_list, &entry, link);
    if (scanner->file_list_bytes > FILE_LIST_MAX_BYTES)
        return fail(
            err, ERROR_USAGE,
            "the list of files is over the limit of %s; send the rest separately, or through tar",
            units_size(FILE_LIST_MAX_BYTES).text);
    scanner->job->files += kind == ENTRY_FILE || kind == ENTRY_PIPE;
    scanner->bytes += entry.size;
    return signals_check(err);
}

static int visit_tree(const struct visit *visit, void *context, struct error *err)
{
    struct scanner *scanner = context;
    const mode_t mode = visit->status.st_mode;
    const size_t depth = visit->depth + 1;
    char link[PATH_MAX] = "";
    if (visit->leaving)
        return 0;
    if (depth > FILE_LIST_MAX_DEPTH)
        return fail(err, ERROR_USAGE, "a tree may be %d levels deep, and '%.200s...' is deeper",
                    FILE_LIST_MAX_DEPTH, visit->label);
    if (text_starts(visit->name, PARTIAL_PREFIX)) {
        report_warn(scanner->report, "skipped %s, which is a partial transfer", visit->label);
        return 1;
    }
    if (S_ISLNK(mode) && readlinkat(visit->parent, visit->name, link, sizeof(link) - 1) < 0)
        return fail(err, ERROR_SYSTEM, "cannot read %.1000s: %m", visit->label);
    if (is_manifest(scanner, &visit->status)) {
        report_warn(scanner->report, "skipped %s, which is the manifest", visit->label);
    } else if (S_ISREG(mode)) {
        return add(scanner, ENTRY_FILE, depth, visit->name, &visit->status, link, err);
    } else if (S_ISDIR(mode) || S_ISLNK(mode)) {
        return add(scanner, S_ISDIR(mode) ? ENTRY_DIRECTORY : ENTRY_SYMLINK, depth, visit->name,
                   &visit->status, link, err);
    } else if (scanner->skipped++ < MAX_SKIP_WARNINGS) {
        report_warn(scanner->report, "skipped %s, which is a %s", visit->label,
                    S_ISFIFO(mode)   ? "FIFO"
                    : S_ISSOCK(mode) ? "socket"
                                     : "device");
    }
    return 0;
}

static int add_source(struct scanner *scanner, const struct source_path *source, struct error *err)
{
    const bool is_tree = S_ISDIR(source->status.st_mode);
    if (is_manifest(scanner, &source->status))
        return fail(err, ERROR_USAGE, "%s is both a source and the manifest", source->path);
    if (source->is_pipe)
        return add(scanner, ENTRY_PIPE, 0, source->name, &source->status, "", err);
    if (add(scanner, is_tree ? ENTRY_DIRECTORY : ENTRY_FILE, 0, source->name, &source->status,
            source->path, err) != 0)
        return -1;
    return is_tree ? walk(open(source->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), source->path,
                          visit_tree, scanner, err)
                   : 0;
}

static int examine(struct source_path *source, struct error *err)
{
    source->is_pipe = true;
    if (job_names_descriptor(source->path)) {
        stat(strcmp(source->path, "-") == 0 ? "/dev/stdin" : source->path, &source->status);
        return 0;
    }
    const int fd = open(source->path, O_PATH | O_CLOEXEC);
    const bool found = fd >= 0 && fstat(fd, &source->status) == 0 &&
                       faccessat(AT_FDCWD, source->path, R_OK, AT_EACCESS) == 0;
    if (found)
        source->is_pipe =
            !S_ISDIR(source->status.st_mode) && !fd_has_true_size(fd, &source->status);
    else
        error_set(err, ERROR_SYSTEM, "cannot read %s: %m", source->path);
    if (fd >= 0)
        close(fd);
    return found ? 0 : -1;
}

/* For "." and "..", the directory's real name is used. */
static int name_after_path(struct source_path *source, struct error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", source->path);
    const char *name = basename(path);
    if (!file_list_allows_name(name) && realpath(source->path, path) != NULL)
        name = basename(path);
    if (!file_list_allows_name(name))
        return fail(err, ERROR_USAGE, "%s has no name to be stored under; give it one with --as",
                    source->path);
    source->name = strdup(name);
    return source->name == NULL ? fail(err, ERROR_SYSTEM, "out of memory") : 0;
}

/* The receiver validates the name, because only it knows which names it allows. */
static int name_as(struct source_path *source, const char *as, struct job *job, struct error *err)
{
    const char *slash = strrchr(as, '/');
    const char *name = slash == NULL ? as : slash + 1;
    if (name[0] == '\0' || strlen(name) > NAME_MAX || strlen(as) >= PATH_MAX)
        return fail(err, ERROR_USAGE, "--as: '%.300s' must end in a name of 1 to %d bytes", as,
                    NAME_MAX);
    snprintf(job->directory, sizeof(job->directory), "%.*s", (int)(name - as), as);
    source->name = strdup(name);
    return source->name == NULL ? fail(err, ERROR_SYSTEM, "out of memory") : 0;
}

/* Puts the pipe, if there is one, last. */
static int examine_all(const struct sources *sources, struct source_path *list, struct job *job,
                       struct scan_result *scanned, struct error *err)
{
    struct source_path *last = &list[sources->count - 1];
    for (size_t i = 0, count = 0; i < sources->count; i++) {
        struct source_path source = {.path = sources->paths[i]};
        if (examine(&source, err) != 0)
            return -1;
        if (source.is_pipe && scanned->has_pipe)
            return fail(err, ERROR_USAGE, "one send takes one pipe or device, not both %s and %s",
                        last->path, source.path);
        scanned->has_pipe |= source.is_pipe;
        *(source.is_pipe ? last : &list[count++]) = source;
    }
    if (sources->as != NULL && sources->count > 1 &&
        (!scanned->has_pipe || strchr(sources->as, '/') != NULL))
        return fail(err, ERROR_USAGE,
                    "--as names a single source; among several, it can only give the pipe a name "
                    "with no slash");
    scanned->unnamed = sources->as == NULL && job_names_descriptor(last->path);
    if (scanned->unnamed && sources->count > 1)
        return fail(err, ERROR_USAGE, "%s has no name to be stored under; give it one with --as",
                    strcmp(last->path, "-") == 0 ? "stdin" : last->path);
    for (struct source_path *source = list; source <= last; source++) {
        if ((source == last && sources->as != NULL ? name_as(source, sources->as, job, err)
                                                   : name_after_path(source, err)) != 0)
            return -1;
        scanned->names_hash += checksum_of_name(source->name, 0);
    }
    return 0;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct source_path *)left)->name,
                  ((const struct source_path *)right)->name);
}

/* This also sorts the list by name. */
static int refuse_duplicate_names(struct source_path *list, size_t count, struct error *err)
{
    qsort(list, count, sizeof(*list), by_name);
    for (size_t i = 1; i < count; i++)
        if (by_name(&list[i - 1], &list[i]) == 0)
            return fail(err, ERROR_USAGE, "%s and %s would both be stored under the name '%s'",
                        list[i - 1].path, list[i].path, list[i].name);
    return 0;
}

static int write_file_list(struct scanner *scanner, const struct source_path *list, size_t count,
                           struct error *err)
{
    struct job *job = scanner->job;
    const struct source_path *pipe = NULL;
    if (job_hold_scratch(job, JOB_FILE_LIST, err) != 0)
        return -1;
    scanner->file_list = fd_reopen_stream(job->fd[JOB_FILE_LIST], "w");
    if (scanner->file_list == NULL)
        return fail(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    job->size = 0;
    for (size_t i = 0; i < count && err->kind == ERROR_NONE; i++)
        if (list[i].is_pipe)
            pipe = &list[i];
        else
            add_source(scanner, &list[i], err);
    if (pipe != NULL && err->kind == ERROR_NONE) {
        job->size = UNKNOWN_SIZE;
        if (job_read_from(job, pipe->path, err) == 0)
            add_source(scanner, pipe, err);
    }
    if (job->size != UNKNOWN_SIZE)
        job->size += scanner->bytes;
    job->is_one_file = count == 1 && !S_ISDIR(list->status.st_mode);
    const bool write_failed = ferror(scanner->file_list) != 0;
    if (fclose(scanner->file_list) != 0 || write_failed)
        error_set(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    return err->kind == ERROR_NONE ? 0 : -1;
}

int scan_sources(const struct sources *sources, struct job *job, struct scan_result *scanned,
                 struct report *report, struct error *err)
{
    struct scanner scanner = {.job = job, .report = report};
    struct source_path *list = calloc(sources->count, sizeof(*list));
    if (list == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    *scanned = (struct scan_result){0};
    job->role = ROLE_PACK;
    if (sources->manifest != NULL)
        stat(sources->manifest, &scanner.manifest);
    if (examine_all(sources, list, job, scanned, err) == 0 &&
        refuse_duplicate_names(list, sources->count, err) == 0 &&
        write_file_list(&scanner, list, sources->count, err) == 0 && sources->manifest != NULL)
        job_hold(job, JOB_MANIFEST,
                 open(sources->manifest, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666),
                 sources->manifest, err);
    if (scanner.skipped > MAX_SKIP_WARNINGS)
        report_warn(report, "skipped %ju more devices, FIFOs and sockets",
                    (uintmax_t)(scanner.skipped - MAX_SKIP_WARNINGS));
    for (size_t i = 0; i < sources->count; i++)
        free(list[i].name);
    free(list);
    return err->kind == ERROR_NONE ? 0 : -1;
}
