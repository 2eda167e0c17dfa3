#include "src/transfer/scan_entry.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/transfer/live.h"

enum {
    STAT_BLOCK_SIZE = 512,
    SMALLEST_HOLE = 4096,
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
    scanner->scanned->has_links |= entry->kind == ENTRY_SYMLINK;
    scanner->bytes += entry->kind == ENTRY_HARD_LINK ? 0 : entry->size;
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
    entry->size = (uint64_t)status->st_size;
    if (entry->kind != ENTRY_FILE)
        return;
    /* A small file may be stored in its inode, and then has no blocks. */
    if (status->st_size >= (off_t)status->st_blocks * STAT_BLOCK_SIZE + SMALLEST_HOLE)
        entry->flags |= ENTRY_SPARSE;
    if (entry->size > FILE_LIST_BLOCK && may_change_unseen(scanner, found))
        entry->flags |= ENTRY_UNSPLIT;
    if (scanner->sources->live != NULL)
        live_seal(scanner->sources->live, found->parent, found->name, entry);
}

mode_t scan_flat_mode(int parent, const char *name, mode_t mode)
{
    if (S_ISLNK(mode) || (mode & (S_IRWXG | S_IRWXO)) == 0)
        return mode;
    return acl_flatten(parent == AT_FDCWD ? name : fd_path_in(parent, name).text, mode);
}

struct entry scan_describe(struct scanner *scanner, enum entry_kind kind, const struct found *found)
{
    struct entry entry = {kind, .depth = found->depth, .modified = found->status->st_mtim,
                          .changed_ns = entry_time_ns(found->status->st_ctim),
                          .inode = found->status->st_ino};
    entry.mode =
        kind == ENTRY_PIPE ? job_input_mode(scanner->job) : found->status->st_mode & ALLPERMS;
    entry.flags = found->flags | (scanner->sources->is_implicit ? ENTRY_IMPLICIT : 0U) |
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

bool scan_read_link(const struct found *found, char target[static PATH_MAX])
{
    const ssize_t length = readlinkat(found->parent, found->name, target, PATH_MAX - 1);
    target[MAX(length, 0)] = '\0';
    return length >= 0;
}

bool link_may_lead_out(const char *target, ptrdiff_t depth)
{
    bool has_descended = false;
    for (const char *name = target; *name != '\0'; name += strspn(name, "/")) {
        const size_t length = strcspn(name, "/");
        const bool ascends = length == 2 && text_starts(name, "..");
        if (length == 0 || (ascends && (has_descended || --depth < 0)))
            return true;
        has_descended |= !ascends;
        name += length;
    }
    return depth < 0;
}

/* A symlink that dangles here already is no news. One source has no others for it to lead to. */
static void note_if_leaving(struct scanner *scanner, const struct found *found, const char *target)
{
    const bool is_alone = scanner->top != NULL && scanner->sources->count == 1;
    if (scanner->job->policy.changes_kinds &&
        link_may_lead_out(target, (ptrdiff_t)found->depth - is_alone) &&
        faccessat(found->parent, found->name, F_OK, AT_EACCESS) == 0 &&
        scanner->leaving_links++ == 0)
        snprintf(scanner->leaving_link, sizeof(scanner->leaving_link), "%.120s -> %.120s",
                 found->label, target);
}

int scan_add(struct scanner *scanner, enum entry_kind kind, const struct found *found,
             struct error *err)
{
    struct entry entry = scan_describe(scanner, kind, found);
    char target[PATH_MAX];
    const char *link = found->depth == 0 && kind != ENTRY_PIPE ? found->label : "";
    if (kind == ENTRY_SYMLINK) {
        const bool is_read = scan_read_link(found, target);
        if (!is_read && file_system_says_gone(errno))
            return 0;
        if (!is_read)
            return fail(err, ERROR_SYSTEM, "cannot read %.1000s: %m", found->label);
        note_if_leaving(scanner, found, target);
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
