#include "src/fs/file_list.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/text.h"

/*
 * Small files are assigned to stripes in batches of this weight. The weight of a file is its size
 * plus FILE_WEIGHT.
 */
#define BATCH_WEIGHT (2 * FILE_LIST_BLOCK)
#define FILE_WEIGHT (UINT64_C(16) << 10)

/* Any link group, any seal, the name and the link follow the record, without terminators. */
struct record {
    uint64_t size, inode;
    int64_t seconds, changed_ns;
    uint32_t nanoseconds, uid, gid;
    uint16_t mode, kind, depth, name_length, link_length, flags;
};

static size_t seal_size(unsigned flags)
{
    return (flags & ENTRY_SEALED) != 0 ? sizeof(struct digest) : 0;
}

size_t file_list_add(FILE *file_list, const struct entry *entry, const char *link)
{
    const struct record record = {
        .size = entry->size,
        .seconds = entry->modified.tv_sec,
        .nanoseconds = (uint32_t)entry->modified.tv_nsec,
        .changed_ns = entry->changed_ns,
        .inode = entry->inode,
        .uid = entry->uid,
        .gid = entry->gid,
        .mode = (uint16_t)entry->mode,
        .kind = (uint16_t)entry->kind,
        .depth = (uint16_t)entry->depth,
        .name_length = (uint16_t)strlen(entry->name),
        .link_length = (uint16_t)strlen(link),
        .flags = (uint16_t)entry->flags,
    };
    const size_t group_size = (entry->flags & ENTRY_LINKED) != 0 ? sizeof(entry->link_group) : 0;
    fwrite(&record, sizeof(record), 1, file_list);
    fwrite(&entry->link_group, 1, group_size, file_list);
    fwrite(&entry->seal, 1, seal_size(record.flags), file_list);
    fputs(entry->name, file_list);
    fputs(link, file_list);
    return sizeof(record) + group_size + seal_size(record.flags) + record.name_length +
           record.link_length;
}

static uint64_t hash_state(const struct entry *entry)
{
    const uint64_t facts[] = {entry->inode, entry->size, (uint64_t)entry->changed_ns,
                              (uint64_t)entry_time_ns(entry->modified)};
    return checksum_of_bytes(facts, sizeof(facts), 0);
}

uint64_t entry_version(const struct entry *entry)
{
    return (entry->flags & ENTRY_LINKED) != 0 ? entry->link_group : hash_state(entry);
}

uint64_t file_list_limit(const struct job *job)
{
    /* Each entry may bring a note on its owner and one on its group. So may the top. */
    const uint64_t note = sizeof(struct record) + NAME_MAX;
    const uint64_t for_entries = (job->entries + 2) * (3 * note + sizeof(uint32_t) + PATH_MAX);
    /* A source, a skipped file or a receiver may have a note and no entry. */
    const uint64_t spared = job->policy.deletes || job->policy.is_live ? FILE_LIST_MAX_ENTRIES : 0;
    return MIN(FILE_LIST_MAX_BYTES, for_entries + spared * sizeof(struct record));
}

int file_list_append(int fd, const struct entry *entry, struct error *err)
{
    FILE *list = fd_stream(fd_reopen(fd, O_WRONLY | O_APPEND), "a");
    if (list != NULL)
        file_list_add(list, entry, "");
    return stream_finish(list) ? 0 : fail(err, ERROR_SYSTEM, "cannot write the list of files: %m");
}

int file_list_of_pipe(struct job *job, const struct entry *entry, struct error *err)
{
    job->files = job->entries = 1;
    if (job_hold_scratch(job, JOB_FILE_LIST, err) != 0)
        return -1;
    return file_list_append(job->fd[JOB_FILE_LIST], entry, err);
}

bool file_list_allows_name(const char *name)
{
    const size_t length = (size_t)(strchrnul(name, '/') - name);
    const bool is_dots = length <= 2 && strspn(name, ".") == length;
    return name[length] == '\0' && length <= NAME_MAX && !is_dots;
}

static bool read_text(FILE *file, char *text, size_t size, size_t length)
{
    if (length >= size || (length > 0 && fread(text, length, 1, file) != 1))
        return false;
    text[length] = '\0';
    return strlen(text) == length;
}

static int fail_invalid(struct error *err)
{
    return fail(err, ERROR_REFUSED, "the list of files is not valid");
}

ssize_t file_list_read(FILE *file, struct entry *entry, char link[static PATH_MAX],
                       struct error *err)
{
    struct record record;
    const size_t got = fread(&record, 1, sizeof(record), file);
    if (got == 0 && !ferror(file))
        return 0;
    if (got != sizeof(record) || record.kind > NOTE_CLOCK || record.nanoseconds >= NS_PER_S ||
        record.size > INT64_MAX)
        return fail_invalid(err);
    const size_t group_size = (record.flags & ENTRY_LINKED) != 0 ? sizeof(entry->link_group) : 0;
    if ((group_size > 0 && fread(&entry->link_group, group_size, 1, file) != 1) ||
        fread(&entry->seal, 1, seal_size(record.flags), file) != seal_size(record.flags) ||
        !read_text(file, entry->name, sizeof(entry->name), record.name_length) ||
        !read_text(file, link, PATH_MAX, record.link_length))
        return fail_invalid(err);
    entry->kind = (enum entry_kind)record.kind;
    entry->mode = record.mode & ALLPERMS;
    entry->flags = record.flags;
    entry->uid = record.uid;
    entry->gid = record.gid;
    entry->depth = record.depth;
    entry->modified = (struct timespec){.tv_sec = record.seconds, .tv_nsec = record.nanoseconds};
    entry->changed_ns = record.changed_ns;
    entry->inode = record.inode;
    entry->size = record.size;
    return (ssize_t)(sizeof(record) + group_size + seal_size(record.flags) + record.name_length +
                     record.link_length);
}

/* A peer must not be able to have anything deleted, or linked, that was not agreed on. */
static bool is_valid_kind(const struct cursor *cursor, const struct entry *entry)
{
    if (cursor->is_own_list)
        return true;
    if (!cursor->job->policy.changes_kinds)
        return entry->kind <= ENTRY_PIPE && (entry->flags & ~(unsigned)ENTRY_PLAIN_FLAGS) == 0;
    return entry->kind <= ENTRY_HARD_LINK &&
           (entry->flags & ~(unsigned)(ENTRY_PLAIN_FLAGS | ENTRY_SYNC_FLAGS)) == 0;
}

static bool is_valid_entry(const struct cursor *cursor, const struct entry *entry)
{
    const bool single_file = cursor->job->target_name[0] != '\0';
    return is_valid_kind(cursor, entry) &&
           entry->depth <= MIN(cursor->levels, FILE_LIST_MAX_DEPTH) && !cursor->pipe_seen &&
           cursor->count < (single_file ? 1 : FILE_LIST_MAX_ENTRIES) &&
           (!single_file || entry->kind == ENTRY_FILE || entry->kind == ENTRY_PIPE);
}

static int read_ahead(struct cursor *cursor, struct error *err)
{
    struct entry *next = &cursor->next;
    ssize_t size = 0;
    while ((size = file_list_read(cursor->file, next, cursor->next_link, err)) > 0 &&
           next->kind >= NOTE_USER)
        continue;
    cursor->has_next = size > 0;
    if (size <= 0)
        return (int)size;
    if (!is_valid_entry(cursor, next))
        return fail_invalid(err);
    if (!file_list_allows_name(next->name))
        return fail(err, ERROR_REFUSED, "the name '%s' is not allowed", next->name);
    if (cursor->job->target_name[0] != '\0')
        memcpy(next->name, cursor->job->target_name, sizeof(next->name));
    if (cursor->job->new_name[0] != '\0')
        memcpy(next->name, cursor->job->new_name, sizeof(next->name));
    cursor->pipe_seen = next->kind == ENTRY_PIPE;
    return 0;
}

FILE *file_list_open(int fd, struct error *err)
{
    FILE *file = fd_reopen_stream(fd, "r");
    if (file == NULL)
        error_set(err, ERROR_SYSTEM, "cannot read the list of files: %m");
    return file;
}

static struct cursor *open_list(const struct job *job, enum job_file list, struct error *err)
{
    struct cursor *cursor = xcalloc(1, sizeof(*cursor));
    cursor->job = job;
    cursor->file = file_list_open(job->fd[list], err);
    cursor->is_own_list = list == JOB_FILE_LIST && job_selects(job);
    if (cursor->file != NULL && read_ahead(cursor, err) == 0)
        return cursor;
    cursor_close(cursor);
    return NULL;
}

struct cursor *cursor_open(const struct job *job, struct error *err)
{
    return open_list(job, JOB_FILE_LIST, err);
}

struct cursor *cursor_open_full(const struct job *job, struct error *err)
{
    return open_list(job, job_has(job, JOB_FULL_LIST) ? JOB_FULL_LIST : JOB_FILE_LIST, err);
}

void cursor_close(struct cursor *cursor)
{
    if (cursor != NULL && cursor->file != NULL)
        fclose(cursor->file);
    free(cursor);
}

/* Both ends must find the same weights, so an entry that only the receiver has weighs nothing. */
static void weigh(struct cursor *cursor)
{
    if ((cursor->entry.flags & ENTRY_LOCAL) != 0)
        return;
    cursor->weight += cursor->leaving ? 0 : cursor->next_weight;
    cursor->next_weight = FILE_WEIGHT + MIN(cursor->entry.size, BATCH_WEIGHT);
}

int cursor_next(struct cursor *cursor, struct error *err)
{
    if (cursor == NULL)
        return -1;
    process_note_step();
    cursor->leaving = cursor->levels > (cursor->has_next ? cursor->next.depth : 0);
    if (cursor->leaving) {
        cursor->entry = cursor->level[--cursor->levels].entry;
        cursor->serial = cursor->level[cursor->levels].serial;
        weigh(cursor);
        return 1;
    }
    if (!cursor->has_next)
        return 0;
    cursor->entry = cursor->next;
    cursor->serial = ++cursor->count;
    weigh(cursor);
    memcpy(cursor->link, cursor->next_link, strlen(cursor->next_link) + 1);
    if (cursor->entry.depth == 0)
        memcpy(cursor->origin, cursor->link, strlen(cursor->link) + 1);
    if (cursor->entry.kind == ENTRY_DIRECTORY)
        cursor->level[cursor->levels++] = (struct level){cursor->entry, cursor->count};
    return read_ahead(cursor, err) != 0 ? -1 : 1;
}

int file_list_count(struct job *job, uint64_t *bytes, struct error *err)
{
    struct cursor *cursor = cursor_open(job, err);
    int result = 0;
    *bytes = 0;
    while ((result = cursor_next(cursor, err)) > 0)
        *bytes += (cursor->entry.flags & ENTRY_LOCAL) == 0 ? cursor->entry.size : 0;
    job->entries = cursor == NULL ? 0 : cursor->count;
    cursor_close(cursor);
    return result;
}

int file_list_rewrite_ids(int fd, off_t at, const struct entry *entry, struct error *err)
{
    const uint32_t ids[] = {entry->uid, entry->gid};
    if (pwrite(fd, ids, sizeof(ids), at + (off_t)offsetof(struct record, uid)) != sizeof(ids))
        return fail(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    return 0;
}

int file_list_leave_out(const struct job *job, const bool *is_left_out, uint64_t count,
                        struct error *err)
{
    const int fd = job->fd[JOB_FULL_LIST];
    struct entry entry;
    char link[PATH_MAX];
    FILE *file = file_list_open(fd, err);
    if (file == NULL)
        return -1;
    size_t top = SIZE_MAX; /* the depth of the directory that is being left out */
    uint64_t serial = 0;
    ssize_t size = 0;
    for (off_t at = 0; (size = file_list_read(file, &entry, link, err)) > 0; at += size) {
        const uint16_t flags = (uint16_t)(entry.flags | ENTRY_LEFT_OUT);
        if (entry.kind >= NOTE_USER)
            continue;
        serial++;
        if (entry.depth <= top)
            top = serial <= count && is_left_out[serial] ? entry.depth : SIZE_MAX;
        if (top != SIZE_MAX &&
            pwrite(fd, &flags, sizeof(flags), at + (off_t)offsetof(struct record, flags)) < 0)
            error_set(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    }
    fclose(file);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int file_list_first_directory(const struct job *job, char path[static PATH_MAX], struct error *err)
{
    struct cursor *cursor = cursor_open_full(job, err);
    int result = 1;
    path[0] = '\0';
    while (result > 0 && (result = cursor_next(cursor, err)) > 0) {
        const bool is_directory = cursor->entry.kind == ENTRY_DIRECTORY;
        /* If the tree contains only directories, the result is the top one. */
        if (is_directory && (cursor->serial > 1 || cursor->leaving))
            continue;
        path[0] = '\0';
        for (size_t level = 0; level < cursor->levels; level++)
            text_append(path, PATH_MAX, "%s/", cursor->level[level].entry.name);
        result = is_directory;
    }
    cursor_close(cursor);
    return result;
}

/* If `top` is not NULL, it replaces the name at depth 0. */
static const char *build_path(struct cursor *cursor, const char *prefix, const char *top)
{
    size_t used = 0;
    for (size_t depth = 0; depth <= cursor->entry.depth && used < sizeof(cursor->path); depth++) {
        const char *name =
            depth == cursor->entry.depth ? cursor->entry.name : cursor->level[depth].entry.name;
        const char *before = depth == 0 ? prefix : "";
        const bool slash = depth == 0 ? prefix[0] != '\0' && prefix[strlen(prefix) - 1] != '/'
                                      : cursor->path[used - 1] != '/';
        used += (size_t)snprintf(cursor->path + used, sizeof(cursor->path) - used, "%s%s%s", before,
                                 slash ? "/" : "", depth == 0 && top != NULL ? top : name);
    }
    return cursor->path;
}

const char *cursor_path(struct cursor *cursor)
{
    return build_path(cursor, cursor->job->directory, NULL);
}

uint64_t cursor_signature(struct cursor *cursor)
{
    return checksum_of_name(cursor_path(cursor), hash_state(&cursor->entry));
}

const char *cursor_label(struct cursor *cursor)
{
    const struct job *job = cursor->job;
    const int cause = errno;
    if (job->role == ROLE_PACK)
        build_path(cursor, "",
                   cursor->origin[0] == '\0' || job_has(job, JOB_SOURCE) ? NULL : cursor->origin);
    else
        build_path(cursor, strcmp(job->output_label, ".") == 0 ? "" : job->output_label, NULL);
    errno = cause;
    return text_shorten_path(cursor->path);
}

uint32_t file_list_most_stripes(const struct job *job, uint32_t asked)
{
    const uint64_t weight =
        (job->size == UNKNOWN_SIZE ? 0 : job->size) + job->entries * FILE_WEIGHT;
    const uint64_t most = asked > 0 ? asked : MIN(JOB_MAX_STRIPES, weight / BATCH_WEIGHT);
    return (uint32_t)MAX(1, job->is_one_file ? MIN(most, job->size / BATCH_WEIGHT) : most);
}

bool cursor_is_sparse(const struct cursor *cursor)
{
    return cursor->job->has_holes && cursor->entry.kind == ENTRY_FILE &&
           (cursor->entry.flags & ENTRY_SPARSE) != 0;
}

bool cursor_is_split(const struct cursor *cursor)
{
    const uint64_t stripes = cursor->job->stripes;
    return stripes > 1 && cursor->entry.kind == ENTRY_FILE &&
           (cursor->entry.flags & ENTRY_UNSPLIT) == 0 &&
           cursor->entry.size >= stripes * BATCH_WEIGHT;
}

uint64_t cursor_extent_count(const struct cursor *cursor)
{
    const uint64_t stripes = cursor->job->stripes;
    const uint64_t blocks = cursor->entry.size / FILE_LIST_BLOCK;
    return cursor_is_split(cursor) ? howmany(blocks, stripes * EXTENT_BLOCKS) * stripes : 1;
}

struct extent cursor_extent(const struct cursor *cursor, uint64_t number)
{
    const uint64_t size = cursor->entry.kind == ENTRY_PIPE ? UNKNOWN_SIZE : cursor->entry.size;
    const uint64_t count = cursor_extent_count(cursor);
    const uint64_t each = size / FILE_LIST_BLOCK / count;
    const uint64_t longer = size / FILE_LIST_BLOCK % count; /* extents, which come first */
    const uint64_t begin = (number * each + MIN(number, longer)) * FILE_LIST_BLOCK;
    const uint64_t end = begin + (each + (number < longer)) * FILE_LIST_BLOCK;
    return (struct extent){begin, number + 1 == count ? size : end};
}

static bool has_share(const struct cursor *cursor, size_t stripe)
{
    const struct entry *entry = &cursor->entry;
    if ((entry->flags & ENTRY_LOCAL) != 0)
        return false;
    if (entry->kind != ENTRY_FILE)
        return entry->kind == ENTRY_PIPE && stripe == 0;
    return cursor_is_split(cursor) ||
           cursor->weight / BATCH_WEIGHT % cursor->job->stripes == stripe;
}

int cursor_next_share(struct cursor *cursor, size_t stripe, uint64_t *number, struct error *err)
{
    int result = 0;
    while ((result = cursor_next(cursor, err)) > 0 && !has_share(cursor, stripe))
        continue;
    *number = result > 0 && cursor_is_split(cursor) ? stripe : 0;
    return result;
}

static int open_in(int parent, const struct cursor *cursor, const struct entry *entry, int flags,
                   mode_t mode)
{
    flags |= O_CLOEXEC | O_NOCTTY;
    if (parent == AT_FDCWD)
        return open(cursor->origin, flags, mode);
    const bool follows = cursor->job->role == ROLE_PACK && (entry->flags & ENTRY_FOLLOWED) != 0;
    return openat(parent, entry->name, flags | (follows ? 0 : O_NOFOLLOW), mode);
}

static int open_level(int parent, size_t level, void *context)
{
    struct parent_dirs *dirs = context;
    const struct cursor *cursor = dirs->cursor;
    const int fd = open_in(parent, cursor, &cursor->level[level].entry, O_PATH | O_DIRECTORY, 0);
    dirs->serial[level] = cursor->level[level].serial;
    return fd < 0 && errno == ENOTDIR && dirs->redirect != NULL ? dirs->redirect(dirs, level) : fd;
}

int parent_dirs_directory(struct parent_dirs *dirs, const struct cursor *cursor, size_t depth)
{
    size_t valid = MIN(dirs->stack.count, depth);
    while (valid > 0 && dirs->serial[valid - 1] != cursor->level[valid - 1].serial)
        valid--;
    dirfd_stack_truncate(&dirs->stack, valid);
    dirs->cursor = cursor;
    return dirfd_stack_get(&dirs->stack, dirs->root, depth, open_level, dirs);
}

int parent_dirs_parent(struct parent_dirs *dirs, const struct cursor *cursor)
{
    return parent_dirs_directory(dirs, cursor, cursor->entry.depth);
}

int parent_dirs_open(struct parent_dirs *dirs, const struct cursor *cursor, int flags, mode_t mode)
{
    const int parent = parent_dirs_parent(dirs, cursor);
    return parent == -1 ? -1 : open_in(parent, cursor, &cursor->entry, flags, mode);
}

void parent_dirs_close(struct parent_dirs *dirs)
{
    dirfd_stack_truncate(&dirs->stack, 0);
}
