#include "src/fs/file_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/fd.h"
#include "src/base/text.h"

/*
 * Small files are assigned to stripes in batches of this weight. The weight of a file is its size
 * plus FILE_WEIGHT.
 */
#define BATCH_WEIGHT (2 * FILE_LIST_BLOCK)
#define FILE_WEIGHT (UINT64_C(16) << 10)

/* The name and the link follow the record, without terminators. */
struct record {
    uint64_t size;
    int64_t seconds;
    uint32_t nanoseconds;
    uint16_t mode, kind, depth, name_length, link_length, unused;
};

size_t file_list_add(FILE *file_list, const struct entry *entry, const char *link)
{
    const struct record record = {
        .size = entry->size,
        .seconds = entry->modified.tv_sec,
        .nanoseconds = (uint32_t)entry->modified.tv_nsec,
        .mode = (uint16_t)entry->mode,
        .kind = (uint16_t)entry->kind,
        .depth = (uint16_t)entry->depth,
        .name_length = (uint16_t)strlen(entry->name),
        .link_length = (uint16_t)strlen(link),
    };
    fwrite(&record, sizeof(record), 1, file_list);
    fputs(entry->name, file_list);
    fputs(link, file_list);
    return sizeof(record) + record.name_length + record.link_length;
}

uint64_t file_list_limit(uint64_t entries)
{
    return MIN(FILE_LIST_MAX_BYTES, entries * (sizeof(struct record) + NAME_MAX + PATH_MAX));
}

int file_list_of_pipe(struct job *job, struct error *err)
{
    const struct entry entry = {.kind = ENTRY_PIPE, .name = "-"};
    if (job_hold_scratch(job, JOB_FILE_LIST, err) != 0)
        return -1;
    FILE *file_list = fd_reopen_stream(job->fd[JOB_FILE_LIST], "w");
    if (file_list != NULL)
        file_list_add(file_list, &entry, "");
    job->files = job->entries = 1;
    if (file_list == NULL || fclose(file_list) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    return 0;
}

bool file_list_allows_name(const char *name)
{
    return name[0] != '\0' && strlen(name) <= NAME_MAX && strchr(name, '/') == NULL &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool read_text(FILE *file, char *text, size_t size, size_t length)
{
    if (length >= size || fread(text, 1, length, file) != length)
        return false;
    text[length] = '\0';
    return strlen(text) == length;
}

static bool is_valid_record(const struct cursor *cursor, const struct record *record)
{
    const bool single_file = cursor->job->target_name[0] != '\0';
    return record->kind <= ENTRY_PIPE &&
           record->depth <= MIN(cursor->levels, FILE_LIST_MAX_DEPTH) &&
           record->nanoseconds < NS_PER_S && record->size <= INT64_MAX && !cursor->pipe_seen &&
           cursor->count < (single_file ? 1 : FILE_LIST_MAX_ENTRIES) &&
           (!single_file || record->kind == ENTRY_FILE || record->kind == ENTRY_PIPE);
}

static int read_ahead(struct cursor *cursor, struct error *err)
{
    struct record record;
    struct entry *next = &cursor->next;
    const size_t got = fread(&record, 1, sizeof(record), cursor->file);
    cursor->has_next = got > 0;
    if (got == 0 && !ferror(cursor->file))
        return 0;
    if (got != sizeof(record) || !is_valid_record(cursor, &record) ||
        !read_text(cursor->file, next->name, sizeof(next->name), record.name_length) ||
        !read_text(cursor->file, cursor->next_link, PATH_MAX, record.link_length))
        return fail(err, ERROR_REFUSED, "the list of files is not valid");
    if (!file_list_allows_name(next->name))
        return fail(err, ERROR_REFUSED, "the name '%s' is not allowed", next->name);
    if (cursor->job->target_name[0] != '\0')
        memcpy(next->name, cursor->job->target_name, sizeof(next->name));
    next->kind = (enum entry_kind)record.kind;
    next->depth = record.depth;
    next->size = record.size;
    next->modified = (struct timespec){.tv_sec = record.seconds, .tv_nsec = record.nanoseconds};
    /* The received file has a different owner, so it must not keep a set-id bit. */
    next->mode = record.mode & (next->kind == ENTRY_DIRECTORY ? 03777U : 0777U);
    cursor->pipe_seen = next->kind == ENTRY_PIPE;
    return 0;
}

struct cursor *cursor_open(const struct job *job, struct error *err)
{
    struct cursor *cursor = calloc(1, sizeof(*cursor));
    if (cursor != NULL) {
        cursor->job = job;
        cursor->file = fd_reopen_stream(job->fd[JOB_FILE_LIST], "r");
    }
    if (cursor == NULL || cursor->file == NULL)
        error_set(err, ERROR_SYSTEM, "cannot read the list of files: %m");
    else if (read_ahead(cursor, err) == 0)
        return cursor;
    cursor_close(cursor);
    return NULL;
}

void cursor_close(struct cursor *cursor)
{
    if (cursor != NULL && cursor->file != NULL)
        fclose(cursor->file);
    free(cursor);
}

int cursor_next(struct cursor *cursor, struct error *err)
{
    cursor->leaving = cursor->levels > (cursor->has_next ? cursor->next.depth : 0);
    if (cursor->leaving) {
        cursor->entry = cursor->level[--cursor->levels].entry;
        cursor->serial = cursor->level[cursor->levels].serial;
        return 1;
    }
    if (!cursor->has_next)
        return 0;
    cursor->weight +=
        cursor->count++ == 0 ? 0 : FILE_WEIGHT + MIN(cursor->entry.size, BATCH_WEIGHT);
    cursor->entry = cursor->next;
    cursor->serial = cursor->count;
    memcpy(cursor->link, cursor->next_link, strlen(cursor->next_link) + 1);
    if (cursor->entry.depth == 0)
        memcpy(cursor->origin, cursor->link, strlen(cursor->link) + 1);
    if (cursor->entry.kind == ENTRY_DIRECTORY)
        cursor->level[cursor->levels++] = (struct level){cursor->entry, cursor->count};
    return read_ahead(cursor, err) != 0 ? -1 : 1;
}

int file_list_first_directory(const struct job *job, char path[static PATH_MAX], struct error *err)
{
    struct cursor *cursor = cursor_open(job, err);
    int result = cursor == NULL ? -1 : 1;
    path[0] = '\0';
    while (result > 0 && (result = cursor_next(cursor, err)) > 0) {
        const bool is_directory = cursor->entry.kind == ENTRY_DIRECTORY;
        /* If the tree contains only directories, the result is the top one. */
        if (is_directory && cursor->serial > 1)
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

const char *cursor_label(struct cursor *cursor)
{
    const struct job *job = cursor->job;
    const int cause = errno;
    if (job->role == ROLE_PACK)
        build_path(cursor, "", cursor->origin[0] == '\0' ? NULL : cursor->origin);
    else
        build_path(cursor, strcmp(job->output_label, ".") == 0 ? "" : job->output_label, NULL);
    errno = cause;
    return text_shorten_path(cursor->path);
}

uint32_t file_list_stripes_for(uint64_t size, uint32_t stripes)
{
    return (uint32_t)MAX(1, MIN(stripes, size / BATCH_WEIGHT));
}

bool cursor_is_split(const struct cursor *cursor)
{
    const uint64_t stripes = cursor->job->stripes;
    return stripes > 1 && cursor->entry.kind == ENTRY_FILE &&
           cursor->entry.size >= stripes * BATCH_WEIGHT;
}

static bool has_share(const struct cursor *cursor, size_t stripe, struct extent *extent)
{
    const struct entry *entry = &cursor->entry;
    const uint64_t stripes = cursor->job->stripes;
    *extent = (struct extent){0, entry->kind == ENTRY_PIPE ? UNKNOWN_SIZE : entry->size};
    if (entry->kind == ENTRY_PIPE)
        return stripe == 0;
    if (!cursor_is_split(cursor))
        return entry->kind == ENTRY_FILE && cursor->weight / BATCH_WEIGHT % stripes == stripe;
    const uint64_t blocks = entry->size / FILE_LIST_BLOCK;
    extent->begin = blocks * stripe / stripes * FILE_LIST_BLOCK;
    if (stripe + 1 < stripes)
        extent->end = blocks * (stripe + 1) / stripes * FILE_LIST_BLOCK;
    return true;
}

int cursor_next_extent(struct cursor *cursor, size_t stripe, struct extent *extent,
                       struct error *err)
{
    int result = 0;
    while ((result = cursor_next(cursor, err)) > 0 && !has_share(cursor, stripe, extent))
        continue;
    return result;
}
