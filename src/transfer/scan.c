#include "src/transfer/scan.h"

#include <errno.h>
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
#include "src/fs/excludes.h"
#include "src/fs/file_list.h"
#include "src/fs/file_system.h"
#include "src/fs/list_notes.h"
#include "src/fs/path_list.h"
#include "src/fs/walk.h"
#include "src/transfer/scan_entry.h"

enum {
    MAX_SKIP_WARNINGS = 20,
    UNREADABLE_IN_MESSAGE = 4,
    MAX_UNREADABLE = 5000, /* whose names fit in one frame */
    UPPER_LEVELS = 3,
};

/* The entry's own path is much faster than one through /proc, but it cannot always be used. */
static void flatten_acl(struct visit *visit, const void *context)
{
    const struct scanner *scanner = context;
    const mode_t mode = visit->status.st_mode;
    const bool has_own_path = !job_has(scanner->job, JOB_SOURCE) && visit->label != NULL;
    visit->status.st_mode = has_own_path ? scan_flat_mode(AT_FDCWD, visit->label, mode)
                                         : scan_flat_mode(visit->parent, visit->name, mode);
}

static void note_unreadable(struct scanner *scanner, const char *label, const char *detail)
{
    char line[1024];
    snprintf(line, sizeof(line), "%.600s%s: %m", label, detail);
    if (++scanner->unreadable <= MAX_UNREADABLE)
        texts_add(RECORD_PUT(&scanner->report->data, unreadable), line);
}

/* The owner's rights are known from the mode, which saves a call for most files. */
static bool check_readable(struct scanner *scanner, const struct found *found)
{
    const mode_t mode = found->status->st_mode;
    const mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((found->status->st_uid == scanner->user && (mode & needed) == needed) ||
        faccessat(found->parent, found->name, S_ISDIR(mode) ? R_OK | X_OK : R_OK, AT_EACCESS) == 0)
        return true;
    if (found->name == scanner->source->path || !file_system_says_gone(errno))
        note_unreadable(scanner, found->label, "");
    return false;
}

static bool is_manifest(const struct scanner *scanner, const struct stat *status)
{
    return S_ISREG(scanner->manifest.st_mode) && status->st_dev == scanner->manifest.st_dev &&
           status->st_ino == scanner->manifest.st_ino;
}

static void skip_special_file(struct scanner *scanner, const struct found *found)
{
    const mode_t mode = found->status->st_mode;
    if (scanner->skipped++ < MAX_SKIP_WARNINGS)
        report_warn(scanner->report, "skipped %s, which is a %s", found->label,
                    S_ISFIFO(mode)   ? "FIFO"
                    : S_ISSOCK(mode) ? "socket"
                                     : "device");
    if (scanner->job->policy.deletes)
        scanner->file_list_bytes += list_notes_add_skipped(scanner->file_list, scanner->path);
}

/*
 * If the symlink is to be followed, it gets the status of its target. `is_passed` has it followed
 * in any case if that is a directory. Returns false if it leads nowhere, and so cannot be sent.
 */
static bool follow_link(struct scanner *scanner, struct found *found, bool is_passed)
{
    const struct policy *policy = &scanner->job->policy;
    char path[PATH_MAX];
    struct stat target;
    const bool follows =
        policy->follows_links || (policy->follows_unsafe_links && scan_read_link(found, path) &&
                                  link_may_lead_out(path, (ptrdiff_t)found->depth));
    const bool exists =
        (follows || is_passed) && fstatat(found->parent, found->name, &target, 0) == 0;
    if (follows && !exists && !excludes_match(&scanner->excludes, scanner->path, false) &&
        !excludes_match(&scanner->excludes, scanner->path, true))
        note_unreadable(scanner, found->label, ", a symlink that leads nowhere");
    if (!exists || !(follows || S_ISDIR(target.st_mode)))
        return !follows;
    *found->status = target;
    found->status->st_mode = scan_flat_mode(found->parent, found->name, target.st_mode);
    found->flags |= ENTRY_FOLLOWED;
    if (policy->deletes && realpath(found->label, path) != NULL)
        scanner->file_list_bytes +=
            list_notes_add_source(scanner->file_list, &target, basename(path));
    return true;
}

static void find_destination(struct scanner *scanner)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", scanner->sources->destination);
    for (char *slash = NULL;
         stat(path, &scanner->destination) != 0 && (slash = strrchr(path, '/')) != NULL;
         *slash = '\0')
        snprintf(scanner->missing, sizeof(scanner->missing), "%s", slash + 1);
}

/* Each run would copy the destination into itself once more. */
static int refuse_nesting(const struct scanner *scanner, const struct found *found,
                          struct error *err)
{
    const bool is_top = scanner->path[0] == '\0';
    const bool exists = scanner->missing[0] == '\0';
    if (found->status->st_ino != scanner->destination.st_ino ||
        found->status->st_dev != scanner->destination.st_dev || (is_top && exists))
        return 0;
    char *path = xasprintf("%s%s%s", scanner->path, is_top || exists ? "" : "/", scanner->missing);
    if (!excludes_match(&scanner->excludes, path, true))
        error_set(err, ERROR_REFUSED,
                  "the destination is inside the sources, so it would be copied into itself; "
                  "choose another, or give --exclude '/%.600s'",
                  path);
    free(path);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void note_directory(struct scanner *scanner)
{
    char *directories = scanner->scanned->directories;
    const size_t length = strlen(scanner->path);
    if (scanner->directories_length + length + 1 >= sizeof(scanner->scanned->directories))
        return;
    *(char *)mempcpy(directories + scanner->directories_length, scanner->path, length) = '\n';
    scanner->directories_length += length + 1;
}

/* `below` is the depth of the directory's entries. */
static int enter_directory(struct scanner *scanner, const struct found *found, size_t below,
                           struct error *err)
{
    const struct policy *policy = &scanner->job->policy;
    const struct stat *status = found->status;
    scanner->level[below] = (struct scanned_directory){0};
    if (policy->changes_kinds && below <= UPPER_LEVELS)
        note_directory(scanner);
    if ((found->flags & ENTRY_SHALLOW) != 0)
        return 0;
    scanner->level[below] = (struct scanned_directory){status->st_dev, status->st_ino, true};
    if (scanner->sources->listed != NULL && !policy->recurses)
        return 0;
    for (size_t i = 0; i < below && (policy->follows_links || policy->follows_unsafe_links); i++)
        if (scanner->level[i].inode == status->st_ino && scanner->level[i].device == status->st_dev)
            return fail(err, ERROR_SYSTEM,
                        "%.1000s leads back to a directory that holds it, so following symlinks "
                        "would never end; leave the symlink out with --exclude",
                        found->label);
    return refuse_nesting(scanner, found, err);
}

/*
 * Whether the entry is to be sent. As with rsync, no pattern excludes a directory on the way to a
 * listed path. A directory whose other entries are not wanted is marked as shallow.
 */
static bool is_wanted(const struct scanner *scanner, struct found *found,
                      const struct listed_path *listed)
{
    const bool is_directory = S_ISDIR(found->status->st_mode);
    const bool is_chosen =
        (listed == NULL || listed->is_named || scanner->level[found->depth].is_whole) &&
        !excludes_match(&scanner->excludes, scanner->path, is_directory);
    const bool has_entries = scanner->sources->listed == NULL || scanner->job->policy.recurses ||
                             (listed != NULL && listed->has_slash);
    found->flags |= is_directory && !(is_chosen && has_entries) ? ENTRY_SHALLOW : 0U;
    return is_chosen || (is_directory && listed != NULL && listed->below.size > 0);
}

/* Returns 0 for a directory whose entries are to follow, 1 for anything else, or -1. */
static int consider(struct scanner *scanner, struct found *found, const struct listed_path *listed,
                    struct error *err)
{
    const bool is_passed = listed != NULL && (listed->has_slash || listed->below.size > 0);
    if (scanner->heartbeat != NULL)
        scanner->heartbeat->send(scanner->heartbeat->context);
    if (signals_check(err) != 0)
        return -1;
    if (S_ISLNK(found->status->st_mode) && !follow_link(scanner, found, is_passed))
        return 1;
    if (!is_wanted(scanner, found, listed))
        return 1;
    const mode_t mode = found->status->st_mode;
    if (is_manifest(scanner, found->status)) {
        report_warn(scanner->report, "skipped %s, which is the manifest", found->label);
    } else if (S_ISLNK(mode)) {
        scan_add(scanner, ENTRY_SYMLINK, found, err);
    } else if (S_ISREG(mode) || S_ISDIR(mode)) {
        if (((found->flags & ENTRY_SHALLOW) != 0 || check_readable(scanner, found)) &&
            scan_add(scanner, S_ISDIR(mode) ? ENTRY_DIRECTORY : ENTRY_FILE, found, err) == 0)
            return S_ISDIR(mode) ? enter_directory(scanner, found, found->depth + 1, err) : 1;
    } else {
        skip_special_file(scanner, found);
    }
    return err->kind == ERROR_NONE ? 1 : -1;
}

static int visit_tree(const struct visit *visit, void *context, struct error *err)
{
    struct scanner *scanner = context;
    const char *top = scanner->top;
    struct stat status = visit->status;
    struct found found = {
        visit->parent,    visit->name, visit->name, visit->label, visit->depth + (top != NULL),
        .status = &status};
    scanner->open_directories -= visit->leaving;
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
    struct listed_path *listed = path_list_find(&scanner->listed, visit->path);
    if (listed != NULL)
        listed->is_found = true;
    const int result = consider(scanner, &found, listed, err);
    static const struct directory_names none;
    visit->descent->follows = (found.flags & ENTRY_FOLLOWED) != 0;
    if ((found.flags & ENTRY_SHALLOW) != 0)
        visit->descent->only = listed != NULL ? &listed->below : &none;
    scanner->open_directories += result == 0;
    return result;
}

/* With --files-from, the top has all its entries sent only if "." is listed. */
static uint32_t flags_of_top(const struct scanner *scanner)
{
    return scanner->listed.each != NULL && !scanner->listed.each->has_slash ? ENTRY_SHALLOW : 0U;
}

/* A path that is missing stays in the list, so that it is named. */
static bool is_excluded_path(const char *path, bool has_slash, void *context)
{
    const struct scanner *scanner = context;
    const bool follows = has_slash || scanner->job->policy.follows_links;
    struct stat status;
    if (!excludes_match(&scanner->excludes, path, true) &&
        !excludes_match(&scanner->excludes, path, false))
        return false;
    char *full = xasprintf("%s/%s", scanner->sources->paths[0], path);
    const bool exists = (follows && stat(full, &status) == 0) || lstat(full, &status) == 0;
    free(full);
    return exists && excludes_match(&scanner->excludes, path, S_ISDIR(status.st_mode));
}

static void note_missing_paths(struct scanner *scanner)
{
    for (size_t i = 0; i < scanner->listed.index.count; i++) {
        const struct listed_path *listed = &scanner->listed.each[i];
        if (listed->is_found || !listed->is_named)
            continue;
        const char *top = scanner->source->path;
        const bool has_space = strchr(" \t", listed->path[0]) != NULL ||
                               strchr(" \t", listed->path[strlen(listed->path) - 1]) != NULL;
        char *label =
            xasprintf("%s%s%s", top, top[strlen(top) - 1] == '/' ? "" : "/", listed->path);
        errno = ENOENT;
        note_unreadable(scanner, label,
                        has_space ? ", whose line in --files-from begins or ends with white space"
                                  : ", which --files-from names");
        free(label);
    }
}

static int add_source(struct scanner *scanner, struct source_path *source, struct error *err)
{
    const int root = parent_dirs_of_sources(scanner->job).root;
    struct found found = {root, source->path,    source->name,         source->path,
                          0,    &source->status, flags_of_top(scanner)};
    scanner->top =
        scanner->sources->as != NULL ? source_own_name(source, scanner->own_path) : source->name;
    if (is_manifest(scanner, &source->status))
        return fail(err, ERROR_USAGE, "%s is both a source and the manifest", source->path);
    if (source->is_pipe)
        return job_read_from(scanner->job, source->path, err) != 0
                   ? -1
                   : scan_add(scanner, ENTRY_PIPE, &found, err);
    snprintf(scanner->path, sizeof(scanner->path), "%s", or_empty(scanner->top));
    scanner->level[0] = (struct scanned_directory){0};
    const int result = source->name != NULL              ? consider(scanner, &found, NULL, err)
                       : check_readable(scanner, &found) ? enter_directory(scanner, &found, 0, err)
                                                         : 1;
    if (result != 0)
        return result < 0 ? -1 : 0;
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (root == AT_FDCWD ? 0 : O_NOFOLLOW);
    return walk_ahead(openat(root, source->path, flags), source->path,
                      (found.flags & ENTRY_SHALLOW) != 0 ? &scanner->listed.each->below : NULL,
                      flatten_acl, visit_tree, scanner, err);
}

/* The destination gets the owner, mode and time of the first such source, less the rights that a
 * later one withholds. */
static int add_contents(struct scanner *scanner, struct source_path *source, struct error *err)
{
    const struct found found = {parent_dirs_of_sources(scanner->job).root,
                                source->path,
                                "",
                                source->path,
                                0,
                                &source->status,
                                flags_of_top(scanner)};
    const uint64_t before = scanner->non_directories;
    if (!scanner->job->has_contents) {
        scanner->top_note = scan_describe(scanner, NOTE_TOP, &found);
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
    /* The runners may have the files of an earlier list open. */
    if (!job_has(job, file) && job_hold_scratch(job, file, err) != 0)
        return -1;
    job->entries = job->files = 0;
    job->has_contents = false;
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
            scan_flat_mode(parent_dirs_of_sources(job).root, source->path, source->status.st_mode);
        if (job->policy.is_live)
            scanner->file_list_bytes +=
                list_notes_add_origin(scanner->file_list, source->path, source->name);
        const bool has_top = scanner->listed.each == NULL || scanner->listed.each->is_named;
        (source->name == NULL && has_top ? add_contents : add_source)(scanner, source, err);
    }
    if (err->kind == ERROR_NONE && !scanner->sources->was_listed)
        note_missing_paths(scanner);
    if (job->has_contents)
        file_list_add(scanner->file_list, &scanner->top_note, "");
    scanned->has_lost_directory = scanner->open_directories > 0;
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
    if (sources->destination != NULL)
        find_destination(&scanner);
    if (source_list_open(&list, sources, job, err) == 0 && sources->listed != NULL)
        path_list_open(&scanner.listed, sources->listed, is_excluded_path, &scanner, err);
    if (err->kind == ERROR_NONE && write_file_list(&scanner, &list, err) == 0 &&
        sources->manifest != NULL && scanner.unreadable == 0)
        job_hold(job, JOB_MANIFEST,
                 open(sources->manifest, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666),
                 sources->manifest, err);
    if (scanner.skipped > MAX_SKIP_WARNINGS)
        report_warn(report, "skipped %ju more devices, FIFOs and sockets",
                    (uintmax_t)(scanner.skipped - MAX_SKIP_WARNINGS));
    if (scanner.leaving_links > 0)
        report_warn(report,
                    "kept symlinks that lead out of the sources and may dangle in the copy, "
                    "such as %s (%ju in all); -L copies what they lead to",
                    scanner.leaving_link, (uintmax_t)scanner.leaving_links);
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
                                                .directories = scanned->directories};
    source_list_close(&list);
    excludes_close(&scanner.excludes);
    path_list_close(&scanner.listed);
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
