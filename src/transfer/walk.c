#include "src/transfer/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/transfer/catalog.h"

struct walker {
    size_t count;
    struct {
        DIR *stream;
        size_t path_length;
    } open[CATALOG_MAX_DEPTH + 2];
    char path[PATH_MAX + CATALOG_PATH_SIZE + NAME_MAX + 2];
};

static int enter(struct walker *walker, int fd, struct error *err)
{
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (stream == NULL) {
        error_set(err, ERROR_SYSTEM, "cannot read %s: %m", text_shorten_path(walker->path));
        if (fd >= 0)
            close(fd);
        return -1;
    }
    walker->open[walker->count].stream = stream;
    walker->open[walker->count++].path_length = strlen(walker->path);
    return 0;
}

/* Returns 1 with the next thing to visit, or 0 when there is none just now. */
static int step(struct walker *walker, struct visit *visit, struct error *err)
{
    DIR *stream = walker->open[walker->count - 1].stream;
    char *end = walker->path + walker->open[walker->count - 1].path_length;
    *end = '\0';
    errno = 0;
    const struct dirent *found = readdir(stream);
    if (found == NULL && errno != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", text_shorten_path(walker->path));
    if (found != NULL && !catalog_allows_name(found->d_name))
        return 0;
    if (found == NULL) {
        closedir(stream);
        if (--walker->count == 0)
            return 0;
    } else {
        snprintf(end, NAME_MAX + 2, "/%s", found->d_name);
    }
    *visit = (struct visit){.parent = dirfd(walker->open[walker->count - 1].stream),
                            .name = walker->path + walker->open[walker->count - 1].path_length + 1,
                            .label = walker->path,
                            .depth = walker->count - 1,
                            .leaving = found == NULL};
    if (visit->depth > CATALOG_MAX_DEPTH)
        return fail(err, ERROR_SYSTEM, "%s is nested too deeply", text_shorten_path(walker->path));
    if (fstatat(visit->parent, visit->name, &visit->status, AT_SYMLINK_NOFOLLOW) == 0)
        return 1;
    return errno == ENOENT
               ? 0
               : fail(err, ERROR_SYSTEM, "cannot read %s: %m", text_shorten_path(walker->path));
}

int walk(int fd, const char *label, visitor *visit, void *context, struct error *err)
{
    struct walker walker = {0};
    snprintf(walker.path, PATH_MAX, "%s", label);
    for (size_t end = strlen(walker.path); end > 1 && walker.path[end - 1] == '/'; end--)
        walker.path[end - 1] = '\0';
    int result = enter(&walker, fd, err);
    while (result >= 0 && walker.count > 0) {
        struct visit next;
        if ((result = step(&walker, &next, err)) <= 0 || (result = visit(&next, context, err)) != 0)
            continue;
        if (S_ISDIR(next.status.st_mode) && !next.leaving)
            result = enter(
                &walker,
                openat(next.parent, next.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
                err);
    }
    while (walker.count > 0)
        closedir(walker.open[--walker.count].stream);
    return result < 0 ? -1 : 0;
}
