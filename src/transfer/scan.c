#include "src/transfer/scan.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/name_index.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/fs/excludes.h"
#include "src/fs/file_list.h"
#include "src/fs/file_system.h"
#include "src/fs/walk.h"
#include "src/transfer/consistency.h"

enum {
    MAX_SKIP_WARNINGS = 20,
    UNREADABLE_IN_MESSAGE = 4,
    MAX_UNREADABLE = 5000, /* whose names fit in one frame */
    STAT_BLOCK_SIZE = 512,
    SMALLEST_HOLE = 4096,
};

struct source_path {
    const char *path;
    char *name; /* NULL if it stands for its contents */
    struct stat status;
    bool is_pipe; /* or anything else that must be read to learn its size */
};

struct source_list {
    struct source_path *each; /* any pipe is the last */
    size_t count;
    bool has_pipe, is_unnamed;
    uint64_t names_hash;
};

static int cannot_find(const char *path, struct error *err)
{
    const bool is_absent = errno == ENOENT;
    error_set(err, ERROR_SYSTEM, "cannot read %s: %m", path);
    if (is_absent && path[strcspn(path, ":/")] == ':')
        error_hint(err, "for HOST:PATH, as with rsync or scp, use 'ucxtool sync'");
    else if (is_absent && path[strspn(path, "0123456789")] == '\0')
        error_hint(err, "if that is a port or a rate, see ucxtool-equivalents(7)");
    return -1;
}

static int examine(struct source_path *source, struct error *err)
{
    source->is_pipe = true;
    if (job_names_descriptor(source->path)) {
        stat(strcmp(source->path, "-") == 0 ? "/dev/stdin" : source->path, &source->status);
        return 0;
    }
    const int fd = open(source->path, O_PATH | O_CLOEXEC);
    const bool found = fd >= 0 && fstat(fd, &source->status) == 0;
    if (found)
        source->is_pipe =
            !S_ISDIR(source->status.st_mode) && !fd_has_true_size(fd, &source->status);
    else
        cannot_find(source->path, err);
    if (fd >= 0)
        close(fd);
    return found ? 0 : -1;
}

/* Returns its name without --as, which points into `path`. For "." and "..", it is the real one. */
static const char *source_own_name(const struct source_path *source, char path[static PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s", source->path);
    const char *name = basename(path);
    return file_list_allows_name(name) || realpath(source->path, path) == NULL ? name
                                                                               : basename(path);
}

static int name_after_path(struct source_path *source, struct error *err)
{
    char path[PATH_MAX];
    const char *name = source_own_name(source, path);
    if (!file_list_allows_name(name))
        return fail(err, ERROR_USAGE, "%s has no name to be stored under; give it one with --as",
                    source->path);
    source->name = xstrdup(name);
    return 0;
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
    source->name = xstrdup(name);
    return 0;
}

static bool means_contents(const char *path)
{
    const char *slash = strrchr(path, '/');
    return !file_list_allows_name(slash == NULL ? path : slash + 1);
}

/* A directory's contents change from run to run, so the hash uses the directory's own name. */
static int add_as_rsync_does(struct source_list *list, const char *path, int root,
                             struct error *err)
{
    struct source_path *source = &list->each[list->count++];
    char real[PATH_MAX];
    source->path = path;
    if (fstatat(root, path, &source->status, AT_SYMLINK_NOFOLLOW) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", path);
    if (means_contents(path)) {
        list->names_hash += checksum_of_name(
            root == AT_FDCWD && realpath(path, real) != NULL ? basename(real) : path, 1);
        return 0;
    }
    if (name_after_path(source, err) != 0)
        return -1;
    list->names_hash += checksum_of_name(source->name, 0);
    return 0;
}

static int add_all(struct source_list *list, const struct sources *sources, struct job *job,
                   struct error *err)
{
    struct source_path *last = &list->each[sources->count - 1];
    list->count = sources->count;
    for (size_t i = 0, count = 0; i < sources->count; i++) {
        struct source_path source = {.path = sources->paths[i]};
        if (examine(&source, err) != 0)
            return -1;
        if (source.is_pipe && list->has_pipe)
            return fail(err, ERROR_USAGE, "one send takes one pipe or device, not both %s and %s",
                        last->path, source.path);
        list->has_pipe |= source.is_pipe;
        *(source.is_pipe ? last : &list->each[count++]) = source;
    }
    if (sources->as != NULL && sources->count > 1 &&
        (!list->has_pipe || strchr(sources->as, '/') != NULL))
        return fail(err, ERROR_USAGE,
                    "--as names a single source; among several, it can only give the pipe a name "
                    "with no slash");
    list->is_unnamed = sources->as == NULL && job_names_descriptor(last->path);
    if (list->is_unnamed && sources->count > 1)
        return fail(err, ERROR_USAGE, "%s has no name to be stored under; give it one with --as",
                    strcmp(last->path, "-") == 0 ? "stdin" : last->path);
    for (struct source_path *source = list->each; source <= last; source++) {
        if ((source == last && sources->as != NULL ? name_as(source, sources->as, job, err)
                                                   : name_after_path(source, err)) != 0)
            return -1;
        list->names_hash += checksum_of_name(source->name, 0);
    }
    return 0;
}

static int by_name(const void *left, const void *right)
{
    const struct source_path *a = left;
    const struct source_path *b = right;
    return a->is_pipe != b->is_pipe ? a->is_pipe - b->is_pipe : strcmp(a->name, b->name);
}

/* Paths are relative to JOB_SOURCE, if the job has one. Close the list even if this fails. */
static int source_list_open(struct source_list *list, const struct sources *sources,
                            struct job *job, struct error *err)
{
    *list = (struct source_list){.each = xcalloc(sources->count, sizeof(*list->each))};
    for (size_t i = 0; i < sources->count && sources->follows_rsync; i++)
        if (add_as_rsync_does(list, sources->paths[i], parent_dirs_of_sources(job).root, err) != 0)
            return -1;
    if (sources->follows_rsync)
        return 0;
    if (add_all(list, sources, job, err) != 0)
        return -1;
    qsort(list->each, list->count, sizeof(*list->each), by_name);
    return 0;
}

static void source_list_close(const struct source_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->each[i].name);
    free(list->each);
}

struct scanner {
    const struct sources *sources;
    struct job *job;
    struct scan_result *scanned;
    struct report *report;
    const struct scan_heartbeat *heartbeat;
    uid_t user;
    FILE *file_list;
    uint64_t bytes, file_list_bytes, skipped, unreadable;
    struct stat manifest; /* zeroed unless it is a file that is already there */
    struct excludes excludes;
    struct noted_ids noted_ids;
    struct entry top_note; /* its size is the least number of files in a source of contents */
    uint64_t non_directories;
    dev_t last_device; /* of a large file, and whether that is local */
    bool is_local;
    struct name_index top_names, inodes;
    const char **top_sources; /* by the number of the name */
    const struct source_path *source;
    const char *top; /* the name of the current source that patterns see, or NULL for contents */
    char own_path[PATH_MAX];
    char path[PATH_MAX + FILE_LIST_PATH_SIZE]; /* from the top of the transfer */
};

/* A file of the sources. */
struct found {
    int parent;
    const char *name;        /* in `parent` */
    const char *stored_name; /* that it is sent under */
    const char *label;
    size_t depth;
    const struct stat *status;
};

static int add_entry(struct scanner *scanner, const struct entry *entry, const char *link,
                     struct error *err)
{
    if (++scanner->job->entries > FILE_LIST_MAX_ENTRIES)
        return fail(err, ERROR_USAGE,
                    "one send takes up to %d files and directories; send the rest separately, or "
                    "through tar",
                    FILE_LIST_MAX_ENTRIES);
    scanner->file_list_bytes += file_list_add(scanner->file_list, entry, link);
    if (scanner->file_list_bytes > FILE_LIST_MAX_BYTES)
        return fail(
            err, ERROR_USAGE,
            "the list of files is over the limit of %s; send the rest separately, or through tar",
            units_size(FILE_LIST_MAX_BYTES).text);
    scanner->job->files += entry->kind != ENTRY_DIRECTORY && entry->kind != ENTRY_SYMLINK;
    scanner->non_directories += entry->kind != ENTRY_DIRECTORY;
    scanner->job->has_holes |= (entry->flags & ENTRY_SPARSE) != 0;
    scanner->bytes += entry->size;
    return 0;
}

/* Stripes read their parts at different times, so they cannot tell that all are of one moment. */
static bool may_change_unseen(struct scanner *scanner, const struct found *found)
{
    if (found->status->st_dev == scanner->last_device && !scanner->is_local)
        return false;
    const int fd = openat(found->parent, found->name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return false;
    scanner->last_device = found->status->st_dev;
    scanner->is_local = file_system_is_local(fd);
    const bool may_change = change_watch_reads_twice(fd);
    close(fd);
    return may_change;
}

static void describe_file(struct scanner *scanner, const struct found *found, struct entry *entry)
{
    const struct stat *status = found->status;
    if (scanner->job->policy.keeps_hard_links && status->st_nlink > 1) {
        const size_t groups = scanner->inodes.count;
        char key[48];
        snprintf(key, sizeof(key), "%jx %jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
        entry->flags |= ENTRY_LINKED;
        entry->link_group = (uint32_t)name_index_get(&scanner->inodes, key).number;
        entry->kind = entry->link_group < groups ? ENTRY_HARD_LINK : ENTRY_FILE;
    }
    if (entry->kind != ENTRY_FILE)
        return;
    entry->size = (uint64_t)status->st_size;
    /* A small file may be stored in its inode, and then has no blocks. */
    if (status->st_size >= (off_t)status->st_blocks * STAT_BLOCK_SIZE + SMALLEST_HOLE)
        entry->flags |= ENTRY_SPARSE;
    if (entry->size > FILE_LIST_BLOCK && may_change_unseen(scanner, found))
        entry->flags |= ENTRY_UNSPLIT;
}

/* Cuts the mode down to what a copy without the ACL may have. `parent` may be AT_FDCWD. */
static mode_t flat_mode(int parent, const char *name, mode_t mode)
{
    if (S_ISLNK(mode) || (mode & (S_IRWXG | S_IRWXO)) == 0)
        return mode;
    return acl_flatten(parent == AT_FDCWD ? name : fd_path_in(parent, name).text, mode);
}

/* The entry's own path is much faster than one through /proc, but it cannot always be used. */
static void flatten_acl(struct visit *visit, const void *context)
{
    const struct scanner *scanner = context;
    const mode_t mode = visit->status.st_mode;
    const bool has_own_path = !job_has(scanner->job, JOB_SOURCE) && visit->label != NULL;
    visit->status.st_mode = has_own_path ? flat_mode(AT_FDCWD, visit->label, mode)
                                         : flat_mode(visit->parent, visit->name, mode);
}

static struct entry describe(struct scanner *scanner, enum entry_kind kind,
                             const struct found *found)
{
    struct entry entry = {kind, .depth = found->depth, .modified = found->status->st_mtim,
                          .changed_ns = entry_time_ns(found->status->st_ctim),
                          .inode = found->status->st_ino};
    entry.mode =
        kind == ENTRY_PIPE ? job_input_mode(scanner->job) : found->status->st_mode & ALLPERMS;
    entry.flags = (scanner->sources->is_implicit ? ENTRY_IMPLICIT : 0U) |
                  (found->status == &scanner->source->status ? ENTRY_NAMED : 0U);
    scanner->file_list_bytes += list_notes_name_owners(scanner->file_list, &scanner->noted_ids,
                                                       scanner->job, found->status, &entry);
    return entry;
}

static int refuse_taken_name(struct scanner *scanner, const struct found *found, struct error *err)
{
    const size_t count = scanner->top_names.count;
    const size_t number = name_index_get(&scanner->top_names, found->stored_name).number;
    if (number < count)
        return fail(err, ERROR_USAGE, "%s and %s would both be stored under the name '%s'",
                    scanner->top_sources[number], found->label, found->stored_name);
    scanner->top_sources = array_grow(scanner->top_sources, count, sizeof(char *));
    scanner->top_sources[count] = scanner->source->path;
    return 0;
}

static int add(struct scanner *scanner, enum entry_kind kind, const struct found *found,
               struct error *err)
{
    struct entry entry = describe(scanner, kind, found);
    char target[PATH_MAX];
    const char *link = found->depth == 0 && kind != ENTRY_PIPE ? found->label : "";
    if (kind == ENTRY_SYMLINK) {
        const ssize_t length = readlinkat(found->parent, found->name, target, sizeof(target) - 1);
        if (length < 0)
            return fail(err, ERROR_SYSTEM, "cannot read %.1000s: %m", found->label);
        target[length] = '\0';
        link = target;
    }
    if (found->depth == 0 && scanner->sources->count > 1 &&
        refuse_taken_name(scanner, found, err) != 0)
        return -1;
    if (kind == ENTRY_FILE)
        describe_file(scanner, found, &entry);
    snprintf(entry.name, sizeof(entry.name), "%s", found->stored_name);
    return add_entry(scanner, &entry, link, err);
}

/* The owner's rights are known from the mode, which saves a call for most files. */
static bool check_readable(struct scanner *scanner, const struct found *found)
{
    const mode_t mode = found->status->st_mode;
    const mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((found->status->st_uid == scanner->user && (mode & needed) == needed) ||
        faccessat(found->parent, found->name, S_ISDIR(mode) ? R_OK | X_OK : R_OK, AT_EACCESS) == 0)
        return true;
    char line[1024];
    snprintf(line, sizeof(line), "%.600s: %m", found->label);
    if (++scanner->unreadable <= MAX_UNREADABLE)
        texts_add(RECORD_PUT(&scanner->report->data, unreadable), line);
    return false;
}

static bool is_manifest(const struct scanner *scanner, const struct stat *status)
{
    return S_ISREG(scanner->manifest.st_mode) && status->st_dev == scanner->manifest.st_dev &&
           status->st_ino == scanner->manifest.st_ino;
}

static void skip_special_file(struct scanner *scanner, const struct found *found, struct error *err)
{
    const mode_t mode = found->status->st_mode;
    if (scanner->skipped++ < MAX_SKIP_WARNINGS)
        report_warn(scanner->report, "skipped %s, which is a %s", found->label,
                    S_ISFIFO(mode)   ? "FIFO"
                    : S_ISSOCK(mode) ? "socket"
                                     : "device");
    if (scanner->job->policy.deletes)
        excludes_add_path(&scanner->scanned->skipped, scanner->path, err);
}

/* Returns 0 for a directory whose entries are to follow, 1 for anything else, or -1. */
static int consider(struct scanner *scanner, const struct found *found, struct error *err)
{
    const mode_t mode = found->status->st_mode;
    if (scanner->heartbeat != NULL)
        scanner->heartbeat->send(scanner->heartbeat->context);
    if (signals_check(err) != 0)
        return -1;
    if (excludes_match(&scanner->excludes, scanner->path, S_ISDIR(mode)))
        return 1;
    if (is_manifest(scanner, found->status)) {
        report_warn(scanner->report, "skipped %s, which is the manifest", found->label);
    } else if (S_ISLNK(mode)) {
        add(scanner, ENTRY_SYMLINK, found, err);
    } else if (S_ISREG(mode) || S_ISDIR(mode)) {
        if (check_readable(scanner, found) &&
            add(scanner, S_ISDIR(mode) ? ENTRY_DIRECTORY : ENTRY_FILE, found, err) == 0)
            return !S_ISDIR(mode);
    } else {
        skip_special_file(scanner, found, err);
    }
    return err->kind == ERROR_NONE ? 1 : -1;
}

static int visit_tree(const struct visit *visit, void *context, struct error *err)
{
    struct scanner *scanner = context;
    const char *top = scanner->top;
    const struct found found = {
        visit->parent, visit->name, visit->name, visit->label, visit->depth + (top != NULL),
        &visit->status};
    if (visit->leaving)
        return 0;
    if (found.depth > FILE_LIST_MAX_DEPTH)
        return fail(err, ERROR_USAGE, "a tree may be %d levels deep, and '%.200s...' is deeper",
                    FILE_LIST_MAX_DEPTH, visit->label);
    if (text_starts(visit->name, PARTIAL_PREFIX)) {
        report_warn(scanner->report, "skipped %s, which is a partial transfer", visit->label);
        return 1;
    }
    if (scanner->excludes.count > 0 || !S_ISREG(visit->status.st_mode))
        snprintf(scanner->path, sizeof(scanner->path), "%s%s%s", or_empty(top),
                 top == NULL ? "" : "/", visit->path);
    return consider(scanner, &found, err);
}

static int add_source(struct scanner *scanner, const struct source_path *source, struct error *err)
{
    const int root = parent_dirs_of_sources(scanner->job).root;
    const struct found found = {root, source->path, source->name, source->path, 0, &source->status};
    scanner->top =
        scanner->sources->as != NULL ? source_own_name(source, scanner->own_path) : source->name;
    if (is_manifest(scanner, &source->status))
        return fail(err, ERROR_USAGE, "%s is both a source and the manifest", source->path);
    if (source->is_pipe)
        return job_read_from(scanner->job, source->path, err) != 0
                   ? -1
                   : add(scanner, ENTRY_PIPE, &found, err);
    snprintf(scanner->path, sizeof(scanner->path), "%s", or_empty(scanner->top));
    const int result =
        source->name == NULL ? !check_readable(scanner, &found) : consider(scanner, &found, err);
    if (result != 0)
        return result < 0 ? -1 : 0;
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (root == AT_FDCWD ? 0 : O_NOFOLLOW);
    return walk_ahead(openat(root, source->path, flags), source->path, flatten_acl, visit_tree,
                      scanner, err);
}

/* The destination gets the owner, mode and time of the first such source, less the rights that a
 * later one withholds. */
static int add_contents(struct scanner *scanner, const struct source_path *source,
                        struct error *err)
{
    const struct found found = {parent_dirs_of_sources(scanner->job).root,
                                source->path,
                                "",
                                source->path,
                                0,
                                &source->status};
    const uint64_t before = scanner->non_directories;
    if (!scanner->job->has_contents) {
        scanner->top_note = describe(scanner, NOTE_TOP, &found);
        scanner->top_note.size = INT64_MAX;
    }
    scanner->job->has_contents = true;
    scanner->top_note.mode &= source->status.st_mode | ~(mode_t)(S_IRWXG | S_IRWXO);
    const int result = add_source(scanner, source, err);
    scanner->top_note.size = MIN(scanner->top_note.size, scanner->non_directories - before);
    return result;
}

static int write_file_list(struct scanner *scanner, const struct source_list *list,
                           struct error *err)
{
    struct job *job = scanner->job;
    struct scan_result *scanned = scanner->scanned;
    const enum job_file file = job_selects(job) ? JOB_FULL_LIST : JOB_FILE_LIST;
    if (job_hold_scratch(job, file, err) != 0 || job_hold_scratch(job, JOB_SUMS, err) != 0)
        return -1;
    scanner->file_list = fd_reopen_stream(job->fd[file], "w");
    if (scanner->file_list == NULL)
        return fail(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    job->size = list->has_pipe ? UNKNOWN_SIZE : 0;
    for (size_t i = 0; i < list->count && job->policy.deletes; i++)
        scanner->file_list_bytes += list_notes_add_source(scanner->file_list, &list->each[i].status,
                                                          or_empty(list->each[i].name));
    for (size_t i = 0; i < list->count && err->kind == ERROR_NONE; i++) {
        struct source_path *source = &list->each[i];
        scanner->source = source;
        source->status.st_mode =
            flat_mode(parent_dirs_of_sources(job).root, source->path, source->status.st_mode);
        (source->name == NULL ? add_contents : add_source)(scanner, source, err);
    }
    if (job->has_contents)
        file_list_add(scanner->file_list, &scanner->top_note, "");
    if (job->size != UNKNOWN_SIZE)
        job->size += scanner->bytes;
    job->is_one_file = list->count == 1 && job->files == 1 && !S_ISDIR(list->each->status.st_mode);
    const bool write_failed = ferror(scanner->file_list) != 0;
    if (fclose(scanner->file_list) != 0 || write_failed)
        error_set(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    return err->kind == ERROR_NONE ? file_list_first_directory(job, scanned->first_directory, err)
                                   : -1;
}

int scan_sources(const struct sources *sources, struct job *job, struct scan_result *scanned,
                 struct report *report, const struct scan_heartbeat *heartbeat, struct error *err)
{
    struct scanner scanner = {sources,
                              job,
                              scanned,
                              report,
                              heartbeat,
                              geteuid(),
                              .excludes = excludes_open(sources->excludes)};
    struct source_list list;
    job->role = ROLE_PACK;
    *scanned = (struct scan_result){0};
    if (sources->manifest != NULL)
        stat(sources->manifest, &scanner.manifest);
    source_list_open(&list, sources, job, err);
    if (err->kind == ERROR_NONE && write_file_list(&scanner, &list, err) == 0 &&
        sources->manifest != NULL && scanner.unreadable == 0)
        job_hold(job, JOB_MANIFEST,
                 open(sources->manifest, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666),
                 sources->manifest, err);
    if (scanner.skipped > MAX_SKIP_WARNINGS)
        report_warn(report, "skipped %ju more devices, FIFOs and sockets",
                    (uintmax_t)(scanner.skipped - MAX_SKIP_WARNINGS));
    if (scanner.unreadable > MAX_UNREADABLE)
        report_warn(report, "%ju more sources cannot be read",
                    (uintmax_t)(scanner.unreadable - MAX_UNREADABLE));
    scanned->inventory = (struct msg_inventory){.entries = job->entries,
                                                .files = job->files,
                                                .names_hash = list.names_hash,
                                                .is_one_file = job->is_one_file,
                                                .has_pipe = list.has_pipe,
                                                .is_unnamed = list.is_unnamed,
                                                .has_holes = job->has_holes,
                                                .has_contents = job->has_contents,
                                                .directory = job->directory,
                                                .first_directory = scanned->first_directory,
                                                .skipped = scanned->skipped};
    source_list_close(&list);
    excludes_close(&scanner.excludes);
    list_notes_close(&scanner.noted_ids);
    name_index_close(&scanner.top_names);
    name_index_close(&scanner.inodes);
    free(scanner.top_sources);
    return err->kind == ERROR_NONE ? 0 : -1;
}

struct msg_input scan_input(const struct job *job)
{
    const mode_t mode = job_input_mode(job);
    struct stat status;
    if (!list_notes_group_matters(mode) || fstat(job->fd[JOB_INPUT], &status) != 0)
        return (struct msg_input){.mode = mode, .gid = NO_ID, .group = ""};
    return (struct msg_input){
        .mode = mode, .gid = status.st_gid, .group = list_notes_group_name(status.st_gid)};
}

int scan_check_readable(const struct report *report, struct error *err)
{
    const struct texts *unreadable = &report->data.unreadable;
    if (err->kind != ERROR_NONE)
        return -1;
    if (unreadable->count == 0)
        return 0;
    error_set(err, ERROR_SYSTEM, "cannot read ");
    FOR_EACH (line, unreadable)
        if (unreadable->count > UNREADABLE_IN_MESSAGE)
            say("cannot read %s", *line);
        else
            error_append(err, "%s%.330s", line == unreadable->each ? "" : ", or ", *line);
    if (unreadable->count > UNREADABLE_IN_MESSAGE)
        error_append(err, "%zu of the sources, such as %s", unreadable->count, unreadable->each[0]);
    error_hint(err, "nothing was sent; to go on without %s, give --exclude",
               unreadable->count == 1 ? "it" : "them");
    return -1;
}
