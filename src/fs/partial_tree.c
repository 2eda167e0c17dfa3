#include "src/fs/partial_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/fs/file_system.h"
#include "src/fs/walk.h"

/*
 * This record has the name of the inner directories, and then the path of each one's parent in the
 * target. Each of these ends in a zero byte.
 */
#define INNER_LIST PARTIAL_RECORD_PREFIX "inner"

/*
 * Gives the name, and leaves the list positioned after it. Returns NULL if there is no valid list.
 */
static FILE *open_list(int partial, struct lease_token *inner)
{
    FILE *list = fd_stream(openat(partial, INNER_LIST, O_RDONLY | O_NOFOLLOW | O_CLOEXEC), "r");
    *inner = (struct lease_token){0};
    if (list != NULL && fread(inner->name, 1, sizeof(inner->name) - 1, list) > 0 &&
        text_starts(inner->name, PARTIAL_PREFIX) && file_list_allows_name(inner->name) &&
        fseek(list, (long)strlen(inner->name) + 1, SEEK_SET) == 0)
        return list;
    *inner = (struct lease_token){0};
    if (list != NULL)
        fclose(list);
    return NULL;
}

static bool knows_inner_name(struct partial_tree *tree)
{
    FILE *list = tree->inner.name[0] == '\0' ? open_list(tree->hidden.root, &tree->inner) : NULL;
    if (list != NULL)
        fclose(list);
    return tree->inner.name[0] != '\0';
}

static int open_inner(struct parent_dirs *hidden, size_t level)
{
    struct partial_tree *tree = (struct partial_tree *)hidden;
    if (!knows_inner_name(tree)) {
        errno = ENOTDIR;
        return -1;
    }
    const int final = parent_dirs_directory(&tree->final, hidden->cursor, level + 1);
    return final < 0 ? -1 : fd_open_directory(final, tree->inner.name);
}

void partial_tree_open(struct partial_tree *tree, int partial, int target)
{
    *tree = (struct partial_tree){.hidden = {.root = partial, .redirect = open_inner},
                                  .final.root = target};
}

void partial_tree_close(struct partial_tree *tree)
{
    parent_dirs_close(&tree->hidden);
    parent_dirs_close(&tree->final);
}

static int add_to_list(struct partial_tree *tree, const struct cursor *cursor)
{
    const bool is_first = !knows_inner_name(tree);
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (is_first ? O_TRUNC : O_APPEND);
    FILE *list = fd_stream(openat(tree->hidden.root, INNER_LIST, flags, 0600), "a");
    if (list == NULL)
        return -1;
    if (is_first) {
        tree->inner = lease_unique_name(PARTIAL_INNER_KIND);
        fprintf(list, "%s%c", tree->inner.name, '\0');
    }
    for (size_t level = 0; level < cursor->entry.depth; level++)
        fprintf(list, "%s/", cursor->level[level].entry.name);
    fprintf(list, "%s%c", cursor->entry.name, '\0');
    return stream_finish(list) ? 0 : -1;
}

/*
 * A file that is open over NFS or FUSE stays under another name until it is closed, and keeps its
 * directory until then. An earlier writer that only seemed dead may still add and remove files.
 */
static int remove_name(int parent, const char *name, int flags, const char *label,
                       struct error *err)
{
    if (unlinkat(parent, name, flags) == 0 || errno == ENOENT || errno == ENOTEMPTY ||
        (errno == EBUSY && text_starts(name, ".nfs")))
        return 0;
    return fail(err, ERROR_SYSTEM, "cannot remove %.1000s: %m", label);
}

/* Removes a hidden directory and all that is in it, if there is one of that name. */
static int remove_directory(int parent, const char *name, struct error *err)
{
    const int fd = fd_open_directory(parent, name);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? 0
                   : fail(err, ERROR_SYSTEM, "cannot remove %s: %m", name);
    const int result = partial_tree_prune(fd, 0, NULL, err);
    close(fd);
    return result != 0 ? -1 : remove_name(parent, name, AT_REMOVEDIR, name, err);
}

int partial_tree_remove(int parent, const char *name, struct error *err)
{
    const int directory = fd_enter_directory(parent, name);
    if (directory < 0)
        return remove_name(parent, name, 0, name, err);
    attributes_unprotect(directory);
    close(directory);
    return remove_directory(parent, name, err);
}

int partial_tree_add_inner(struct partial_tree *tree, const struct cursor *cursor, int final,
                           struct error *err)
{
    const int parent = parent_dirs_parent(&tree->hidden, cursor);
    if (parent < 0 || add_to_list(tree, cursor) != 0)
        return -1;
    if (remove_directory(parent, cursor->entry.name, err) != 0)
        return -1;
    const int marker = parent_dirs_open(&tree->hidden, cursor, O_WRONLY | O_CREAT, 0600);
    if (marker < 0 || close(marker) != 0)
        return -1;
    const struct stat before = attributes_unprotect(final);
    const bool exists = mkdirat(final, tree->inner.name, 0700) == 0 || errno == EEXIST;
    attributes_restore(final, &before);
    return exists ? fd_open_directory(final, tree->inner.name) : -1;
}

/* The path may be longer than PATH_MAX, and may not lead through a symlink. */
static int open_beneath(int root, char *path)
{
    int fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (const char *name = NULL; fd >= 0 && (name = strsep(&path, "/")) != NULL;) {
        const int next = file_list_allows_name(name) ? fd_enter_directory(fd, name) : -1;
        close(fd);
        fd = next;
    }
    return fd;
}

typedef int inner_visitor(int parent, const char *name, void *context);

static int for_each_inner(int partial, int target, inner_visitor *visit, void *context)
{
    struct lease_token inner;
    FILE *list = open_list(partial, &inner);
    char *path = NULL;
    size_t size = 0;
    int result = 0;
    while (list != NULL && result == 0 && getdelim(&path, &size, '\0', list) > 0) {
        const int parent = open_beneath(target, path);
        if (parent < 0)
            continue;
        result = visit(parent, inner.name, context);
        close(parent);
    }
    free(path);
    if (list != NULL)
        fclose(list);
    return result;
}

static int sync_if_on_new_device(int parent, const char *name, void *context)
{
    dev_t *last = context;
    struct stat status;
    const int fd = fd_open_directory(parent, name);
    if (fd < 0)
        return errno == ENOENT ? 0 : -1;
    int result = fstat(fd, &status);
    if (result == 0 && status.st_dev != *last) {
        *last = status.st_dev;
        result = syncfs(fd);
    }
    close(fd);
    return result;
}

int partial_tree_sync(int partial, int target)
{
    struct stat status;
    if (fstat(partial, &status) != 0 || syncfs(partial) != 0)
        return -1;
    return for_each_inner(partial, target, sync_if_on_new_device, &status.st_dev);
}

uint64_t partial_tree_hash(uint64_t parent, const char *name, bool is_directory)
{
    return checksum_of_name(name, parent) ^ (is_directory ? 1U : 0U);
}

struct pruning {
    const struct hash_set *wanted;
    uint64_t parents[FILE_LIST_MAX_DEPTH + 2];
};

static int prune_one(const struct visit *visit, void *context, struct error *err)
{
    struct pruning *pruning = context;
    const mode_t mode = visit->status.st_mode;
    if (visit->depth == 0 && text_starts(visit->name, PARTIAL_RECORD_PREFIX))
        return 1;
    if (S_ISDIR(mode) && !visit->leaving &&
        attributes_find_obstacle(visit->parent, visit->name) == OBSTACLE_MOUNT) {
        error_set(err, ERROR_SYSTEM, "cannot remove %.1000s, which is a mount point; unmount it",
                  visit->label);
        return 1;
    }
    const uint64_t hash =
        partial_tree_hash(pruning->parents[visit->depth], visit->name, S_ISDIR(mode));
    /* A file with a second hard link may already be in place, and must not be written again. */
    const bool stays = (S_ISDIR(mode) || (S_ISREG(mode) && visit->status.st_nlink == 1)) &&
                       hash_set_has(pruning->wanted, hash);
    /* What was complete may already have its final, read-only mode. */
    const mode_t needed = S_ISDIR(mode) ? 0700 : 0600;
    if ((stays || S_ISDIR(mode)) && (mode & needed) != needed &&
        fchmodat(visit->parent, visit->name, (mode & ALLPERMS) | needed, 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot make %.1000s writable: %m", visit->label);
    if (S_ISDIR(mode) && !visit->leaving)
        pruning->parents[visit->depth + 1] = hash;
    else if (!stays)
        remove_name(visit->parent, visit->name, S_ISDIR(mode) ? AT_REMOVEDIR : 0, visit->label,
                    err);
    return 0;
}

/* It goes on after a name that cannot be removed. */
int partial_tree_prune(int fd, uint64_t hash, const struct hash_set *wanted, struct error *err)
{
    struct pruning pruning = {.wanted = wanted, .parents = {hash}};
    walk(fd_open_directory(fd, "."), PARTIAL_PREFIX "*", prune_one, &pruning, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int remove_inner(int parent, const char *name, void *err)
{
    const struct stat before = attributes_unprotect(parent);
    remove_directory(parent, name, err);
    attributes_restore(parent, &before);
    return 0;
}

/* The record of the inner directories stays while one of them does, so that it is found again. */
static int clear_own_data(int partial, int target, struct error *err)
{
    for_each_inner(partial, target, remove_inner, err);
    if (err->kind == ERROR_NONE)
        remove_name(partial, INNER_LIST, 0, INNER_LIST, err);
    return partial_tree_prune(partial, 0, NULL, err);
}

/* After several crashes, earlier partial directories are nested. Remove the deepest first. */
static bool remove_deepest_earlier(int partial, int target, struct error *err)
{
    int parent = fd_open_directory(partial, ".");
    int fd = parent < 0 ? -1 : fd_open_directory(parent, PARTIAL_EARLIER);
    for (int next = -1; fd >= 0 && (next = fd_open_directory(fd, PARTIAL_EARLIER)) >= 0;
         fd = next) {
        close(parent);
        parent = fd;
    }
    bool removed = false;
    if (fd >= 0 && lease_revoke(fd) && clear_own_data(fd, target, err) == 0) {
        remove_name(fd, PARTIAL_MERGING, 0, PARTIAL_MERGING, err);
        removed = unlinkat(parent, PARTIAL_EARLIER, AT_REMOVEDIR) == 0;
    }
    fd_close(fd);
    fd_close(parent);
    return removed;
}

int partial_tree_remove_earlier(int partial, int target, struct error *err)
{
    while (remove_deepest_earlier(partial, target, err))
        continue;
    return err->kind == ERROR_NONE ? 0 : -1;
}

int partial_tree_clear(int partial, int target, struct error *err)
{
    partial_tree_remove_earlier(partial, target, err);
    return clear_own_data(partial, target, err);
}

bool partial_tree_has_data(int partial)
{
    struct directory_names names = {0};
    const bool is_read = walk_read_names(partial, ".", &names) == 0;
    const bool has_second_name = is_read && names.size > strlen(names.text) + 1;
    free(names.text);
    return has_second_name;
}
