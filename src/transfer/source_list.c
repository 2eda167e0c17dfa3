#include "src/transfer/source_list.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/fs/file_list.h"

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

const char *source_own_name(const struct source_path *source, char path[static PATH_MAX])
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
                             bool is_listed_from, struct error *err)
{
    struct source_path *source = &list->each[list->count++];
    char real[PATH_MAX];
    source->path = path;
    if (fstatat(root, path, &source->status, is_listed_from ? 0 : AT_SYMLINK_NOFOLLOW) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", path);
    if (is_listed_from && !S_ISDIR(source->status.st_mode))
        return fail(err, ERROR_USAGE, "--files-from takes a directory as its source, not %s", path);
    if (is_listed_from || means_contents(path)) {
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

/* One of several named sources may vanish like any other entry. */
static bool has_vanished(const struct sources *sources, const char *path)
{
    struct stat status;
    return sources->was_listed && sources->count > 1 && !means_contents(path) &&
           lstat(path, &status) != 0 && errno == ENOENT;
}

int source_list_open(struct source_list *list, const struct sources *sources, struct job *job,
                     struct error *err)
{
    *list = (struct source_list){.each = xcalloc(sources->count, sizeof(*list->each))};
    if (sources->listed != NULL && sources->count > 1)
        return fail(err, ERROR_USAGE, "--files-from takes one source, which its paths start in");
    for (size_t i = 0; i < sources->count && sources->follows_rsync; i++)
        if (!has_vanished(sources, sources->paths[i]) &&
            add_as_rsync_does(list, sources->paths[i], parent_dirs_of_sources(job).root,
                              sources->listed != NULL, err) != 0)
            return -1;
    if (sources->follows_rsync)
        return 0;
    if (add_all(list, sources, job, err) != 0)
        return -1;
    qsort(list->each, list->count, sizeof(*list->each), by_name);
    return 0;
}

void source_list_close(const struct source_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->each[i].name);
    free(list->each);
}
