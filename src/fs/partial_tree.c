#include "src/fs/partial_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/text.h"
#include "src/fs/attributes.h"
#include "src/fs/checksum.h"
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
    return fclose(list);
}

/* Removes a directory and all that is in it. */
static void remove_directory(int parent, const char *name)
{
    const int fd = fd_open_directory(parent, name);
    if (fd < 0)
        return;
    partial_tree_prune(fd, 0, NULL, &(struct error){0});
    close(fd);
    unlinkat(parent, name, AT_REMOVEDIR);
}

int partial_tree_add_inner(struct partial_tree *tree, const struct cursor *cursor, int final)
{
    const int parent = parent_dirs_parent(&tree->hidden, cursor);
    if (parent < 0 || add_to_list(tree, cursor) != 0)
        return -1;
    remove_directory(parent, cursor->entry.name);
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
    int result = 0;
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_dev != *last) {
        *last = status.st_dev;
        result = syncfs(fd);
    }
    if (fd >= 0)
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

static int by_value(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void hash_set_sort(struct hash_set *set)
{
    if (set->count > 0)
        qsort(set->hashes, set->count, sizeof(uint64_t), by_value);
}

bool hash_set_has(const struct hash_set *set, uint64_t hash)
{
    return set != NULL && set->count > 0 &&
           bsearch(&hash, set->hashes, set->count, sizeof(hash), by_value) != NULL;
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
    else if (!stays && unlinkat(visit->parent, visit->name, S_ISDIR(mode) ? AT_REMOVEDIR : 0) != 0)
        error_set(err, ERROR_SYSTEM, "cannot remove %.1000s: %m", visit->label);
    return 0;
}

/* Continues if a name cannot be removed, such as that of a file that is open over NFS. */
int partial_tree_prune(int fd, uint64_t hash, const struct hash_set *wanted, struct error *err)
{
    struct pruning pruning = {.wanted = wanted, .parents = {hash}};
    walk(fd_open_directory(fd, "."), PARTIAL_PREFIX "*", prune_one, &pruning, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int remove_inner(int parent, const char *name, void *context)
{
    (void)context;
    const struct stat before = attributes_unprotect(parent);
    remove_directory(parent, name);
    attributes_restore(parent, &before);
    return 0;
}

static int clear_own_data(int partial, int target, struct error *err)
{
    for_each_inner(partial, target, remove_inner, NULL);
    unlinkat(partial, INNER_LIST, 0);
    return partial_tree_prune(partial, 0, NULL, err);
}

/* After several crashes, earlier partial directories are nested. Remove the deepest first. */
static bool remove_deepest_earlier(int partial, int target)
{
    int parent = fd_open_directory(partial, ".");
    int fd = parent < 0 ? -1 : fd_open_directory(parent, PARTIAL_EARLIER);
    for (int next = -1; fd >= 0 && (next = fd_open_directory(fd, PARTIAL_EARLIER)) >= 0;
         fd = next) {
        close(parent);
        parent = fd;
    }
    bool removed = false;
    if (fd >= 0 && lease_revoke(fd)) {
        clear_own_data(fd, target, &(struct error){0});
        unlinkat(fd, PARTIAL_MERGING, 0);
        removed = unlinkat(parent, PARTIAL_EARLIER, AT_REMOVEDIR) == 0;
    }
    if (fd >= 0)
        close(fd);
    if (parent >= 0)
        close(parent);
    return removed;
}

void partial_tree_remove_earlier(int partial, int target)
{
    while (remove_deepest_earlier(partial, target))
        continue;
}

int partial_tree_clear(int partial, int target, struct error *err)
{
    partial_tree_remove_earlier(partial, target);
    return clear_own_data(partial, target, err);
}

static int count_name(const struct visit *visit, void *context, struct error *err)
{
    (void)visit, (void)err;
    return ++*(size_t *)context > 1 ? -1 : 1;
}

bool partial_tree_has_data(int partial)
{
    size_t count = 0;
    walk(fd_open_directory(partial, "."), "", count_name, &count, &(struct error){0});
    return count > 1;
}
