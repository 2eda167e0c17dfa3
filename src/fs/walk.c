#include "src/fs/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/fs/file_list.h"
#include "src/fs/file_system.h"
#include "src/fs/lease.h"

void dirfd_stack_truncate(struct dirfd_stack *stack, size_t count)
{
    while (stack->count > count && stack->count > stack->first)
        close(stack->fd[--stack->count % DIRFD_STACK_OPEN]);
    if (stack->count == stack->first)
        stack->first = stack->count = 0;
}

static int deepest(const struct dirfd_stack *stack, int root)
{
    return stack->count == 0 ? root : stack->fd[(stack->count - 1) % DIRFD_STACK_OPEN];
}

int dirfd_stack_get(struct dirfd_stack *stack, int root, size_t depth, dirfd_opener *open_level,
                    void *context)
{
    dirfd_stack_truncate(stack, depth);
    while (stack->count < depth) {
        const int fd = open_level(deepest(stack, root), stack->count, context);
        if (fd < 0)
            return -1;
        if (stack->count - stack->first == DIRFD_STACK_OPEN)
            close(stack->fd[stack->first++ % DIRFD_STACK_OPEN]);
        stack->fd[stack->count++ % DIRFD_STACK_OPEN] = fd;
    }
    return deepest(stack, root);
}

enum {
    MAX_AHEAD = 1024,
    NAMES_PER_ITEM = 8, /* of a thread's work */
};

/* An entry that has been looked at in advance. */
struct sighting {
    const char *name;
    struct stat status;
    int cause; /* of a failure, or 0 */
};

/* A directory is read completely when it is entered, so it need not stay open. */
struct listing {
    struct directory_names names;
    size_t next;
    const char *current;
    size_t path_length;
    bool is_followed;
    struct sighting *ahead; /* from the current entry on */
    size_t ahead_count, ahead_used;
};

struct walker {
    int root;
    size_t count;
    struct listing listings[FILE_LIST_MAX_DEPTH + 2];
    struct dirfd_stack stack;
    inspector *inspect; /* NULL unless it looks ahead */
    const void *context;
    struct thread_pool *pool;
    int parent; /* of the entries that the threads look at */
    char path[PATH_MAX + FILE_LIST_PATH_SIZE + NAME_MAX + 2];
};

static int cannot_read(struct walker *walker, struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot read %s: %m", text_shorten_path(walker->path));
}

/* A walk that only reads takes a directory that has gone for an empty one. */
static int fail_unless_gone(struct walker *walker, struct error *err)
{
    return walker->inspect != NULL && file_system_says_gone(errno) ? 0 : cannot_read(walker, err);
}

static int copy_names(DIR *stream, FILE *names)
{
    for (;;) {
        process_note_step();
        errno = 0;
        const struct dirent *found = readdir(stream);
        if (found == NULL)
            return errno == 0 ? fflush(names) : -1;
        if (file_list_allows_name(found->d_name) &&
            fwrite(found->d_name, strlen(found->d_name) + 1, 1, names) != 1)
            return -1;
    }
}

int walk_read_names(int parent, const char *name, struct directory_names *names)
{
    DIR *stream = fd_list_directory(parent, name);
    FILE *text = stream == NULL ? NULL : open_memstream(&names->text, &names->size);
    const int result = text == NULL ? -1 : copy_names(stream, text);
    const int cause = errno;
    if (text != NULL)
        fclose(text);
    if (stream != NULL)
        closedir(stream);
    errno = cause;
    return result;
}

static int enter(struct walker *walker, int parent, const char *name, struct descent descent,
                 struct error *err)
{
    struct listing *listing = &walker->listings[walker->count++];
    char inside[NAME_MAX + sizeof("/.")];
    *listing =
        (struct listing){.path_length = strlen(walker->path), .is_followed = descent.follows};
    if (descent.only != NULL) {
        const size_t size = listing->names.size = descent.only->size;
        listing->names.text = memcpy(xmalloc(size + 1), or_empty(descent.only->text), size);
        return 0;
    }
    snprintf(inside, sizeof(inside), "%s%s", name, descent.follows ? "/." : "");
    return walk_read_names(parent, inside, &listing->names) != 0 ? fail_unless_gone(walker, err)
                                                                 : 0;
}

static int open_level(int parent, size_t level, void *context)
{
    const struct walker *walker = context;
    const char *name = walker->listings[level].current;
    return walker->listings[level + 1].is_followed
               ? openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC)
               : fd_enter_directory(parent, name);
}

static void look_at_some(void *context, size_t item)
{
    const struct walker *walker = context;
    const struct listing *listing = &walker->listings[walker->count - 1];
    const size_t start = listing->path_length + 1;
    const bool has_label = start + NAME_MAX < PATH_MAX;
    char label[PATH_MAX];
    memcpy(label, walker->path, has_label ? start : 0);
    for (size_t i = item * NAMES_PER_ITEM;
         i < MIN(listing->ahead_count, (item + 1) * NAMES_PER_ITEM); i++) {
        process_note_step();
        struct sighting *sighting = &listing->ahead[i];
        struct visit visit = {walker->parent, sighting->name, .label = has_label ? label : NULL};
        if (fstatat(visit.parent, visit.name, &visit.status, AT_SYMLINK_NOFOLLOW) != 0) {
            sighting->cause = errno;
            continue;
        }
        if (has_label)
            memcpy(label + start, visit.name, strnlen(visit.name, NAME_MAX) + 1);
        walker->inspect(&visit, walker->context);
        sighting->status = visit.status;
    }
}

static void look_ahead(struct walker *walker, struct listing *listing, int parent)
{
    const char *end = listing->names.text + listing->names.size;
    if (listing->ahead == NULL)
        listing->ahead = xmalloc(MIN(MAX_AHEAD, listing->names.size) * sizeof(struct sighting));
    listing->ahead_count = listing->ahead_used = 0;
    for (const char *name = listing->current; name < end && listing->ahead_count < MAX_AHEAD;
         name += strlen(name) + 1)
        listing->ahead[listing->ahead_count++] = (struct sighting){.name = name};
    walker->parent = parent;
    thread_pool_run(&walker->pool, howmany(listing->ahead_count, NAMES_PER_ITEM), look_at_some,
                    walker);
}

/* Gives the visit its status, or returns -1 with errno. */
static int look_at(struct walker *walker, struct listing *listing, struct visit *visit)
{
    if (walker->inspect == NULL || visit->leaving)
        return fstatat(visit->parent, visit->name, &visit->status, AT_SYMLINK_NOFOLLOW);
    if (listing->ahead_used == listing->ahead_count)
        look_ahead(walker, listing, visit->parent);
    const struct sighting *sighting = &listing->ahead[listing->ahead_used++];
    visit->status = sighting->status;
    errno = sighting->cause;
    return sighting->cause == 0 ? 0 : -1;
}

static void close_listing(const struct listing *listing)
{
    free(listing->names.text);
    free(listing->ahead);
}

/* Returns 1 with the next thing to visit, or 0 when there is none just now. */
static int step(struct walker *walker, struct visit *visit, struct error *err)
{
    struct listing *listing = &walker->listings[walker->count - 1];
    const bool leaving = listing->next == listing->names.size;
    process_note_step();
    if (leaving) {
        close_listing(listing);
        if (--walker->count == 0)
            return 0;
        listing--;
    } else {
        listing->current = listing->names.text + listing->next;
        listing->next += strlen(listing->current) + 1;
    }
    stpcpy(stpcpy(walker->path + listing->path_length, "/"), listing->current);
    *visit = (struct visit){.name = listing->current,
                            .label = walker->path,
                            .path = walker->path + walker->listings[0].path_length + 1,
                            .depth = walker->count - 1,
                            .leaving = leaving};
    if (visit->depth > FILE_LIST_MAX_DEPTH)
        return fail(err, ERROR_SYSTEM, "%s is nested too deeply", text_shorten_path(walker->path));
    visit->parent = dirfd_stack_get(&walker->stack, walker->root, visit->depth, open_level, walker);
    if (visit->parent < 0) {
        listing->next = listing->names.size;
        return fail_unless_gone(walker, err);
    }
    if (look_at(walker, listing, visit) == 0)
        return 1;
    return errno == ENOENT ? 0 : fail_unless_gone(walker, err);
}

int walk(int fd, const char *label, visitor *visit, void *context, struct error *err)
{
    return walk_ahead(fd, label, NULL, NULL, visit, context, err);
}

int walk_ahead(int fd, const char *label, const struct directory_names *only, inspector *inspect,
               visitor *visit, void *context, struct error *err)
{
    struct walker walker = {.root = fd, .inspect = inspect, .context = context};
    snprintf(walker.path, PATH_MAX, "%s", label);
    for (size_t end = strlen(walker.path); end > 1 && walker.path[end - 1] == '/'; end--)
        walker.path[end - 1] = '\0';
    int result = fd < 0 ? cannot_read(&walker, err)
                        : enter(&walker, fd, ".", (struct descent){.only = only}, err);
    while (result >= 0 && walker.count > 0) {
        struct visit next;
        result = step(&walker, &next, err);
        if (result <= 0)
            continue;
        struct descent descent = {0};
        next.descent = &descent;
        result = visit(&next, context, err);
        if (result == 0 && (S_ISDIR(next.status.st_mode) || descent.follows) && !next.leaving)
            result = enter(&walker, next.parent, next.name, descent, err);
    }
    while (walker.count > 0)
        close_listing(&walker.listings[--walker.count]);
    thread_pool_close(walker.pool);
    dirfd_stack_truncate(&walker.stack, 0);
    fd_close(fd);
    return result < 0 ? -1 : 0;
}

static int not_allowed(const char *path, const char *reason, struct error *err)
{
    return fail(err, ERROR_REFUSED, "'%.600s' is not allowed: %s", path, reason);
}

static int cannot_open(const char *path, struct error *err)
{
    const bool refused =
        errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == EPERM || errno == ELOOP;
    return fail(err, refused ? ERROR_REFUSED : ERROR_SYSTEM, "cannot open '%.600s': %m", path);
}

static int open_subdirectory(int parent, const char *name, const char *path, struct error *err)
{
    struct stat status;
    const int fd = fd_enter_directory(parent, name);
    if (fd >= 0)
        return fd;
    if (errno == ENOENT)
        return fail(err, ERROR_REFUSED, "cannot open '%.600s': there is no directory '%s'", path,
                    name);
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
        return not_allowed(path, "it leads through a symlink, and symlinks are not followed", err);
    return cannot_open(path, err);
}

int safe_path_open_parent(int root, const char *path, char name[static NAME_MAX + 1],
                          struct error *err)
{
    if (path[0] == '/')
        return not_allowed(path, "names are relative to the listener's --dir, or to --peer-dir",
                           err);
    int parent = open_subdirectory(root, ".", path, err);
    for (const char *at = path, *end = path; parent >= 0; at = end + 1) {
        end = strchrnul(at, '/');
        snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - at), at);
        int next = -1;
        if (end - at > NAME_MAX)
            not_allowed(path, "a part of it is too long", err);
        else if (strcmp(name, "..") == 0)
            not_allowed(path, "'..' could lead outside the listener's --dir, or --peer-dir", err);
        else if (text_starts(name, PARTIAL_PREFIX))
            not_allowed(path, "that name is reserved for partial transfers", err);
        else if (*end == '\0')
            return parent;
        else
            next = open_subdirectory(parent, name[0] == '\0' ? "." : name, path, err);
        close(parent);
        parent = next;
    }
    return -1;
}

static int check_kind(mode_t mode, const char *path, struct error *err)
{
    if (S_ISLNK(mode))
        return not_allowed(path, "it is a symlink, and symlinks are not followed", err);
    if (!S_ISREG(mode))
        return fail(err, ERROR_REFUSED, "'%.600s' is %s; put and get take single files%s", path,
                    S_ISDIR(mode) ? "a directory" : "a device, FIFO or socket",
                    S_ISDIR(mode) ? ", unless get is given --dir" : "");
    return 0;
}

int safe_path_check_file(int parent, const char *name, const char *path, struct error *err)
{
    struct stat status;
    if (fstatat(parent, name[0] == '\0' ? "." : name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? 0 : cannot_open(path, err);
    return check_kind(status.st_mode, path, err) != 0 ? -1 : 1;
}

int safe_path_open_file(int parent, const char *name, int flags, const char *path,
                        struct error *err)
{
    struct stat status = {0};
    /* Opening a device can have side effects, so check the type before opening and again after. */
    const int found = safe_path_check_file(parent, name, path, err);
    if (found < 0)
        return -1;
    if (found == 0)
        return fail(err, ERROR_REFUSED, "there is no region or file '%.600s'", path);
    const int fd = openat(parent, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return cannot_open(path, err);
    fstat(fd, &status);
    if (check_kind(status.st_mode, path, err) == 0)
        return fd;
    close(fd);
    return -1;
}
