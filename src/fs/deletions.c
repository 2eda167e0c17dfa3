#include "src/fs/deletions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/text.h"
#include "src/fs/changes.h"
#include "src/fs/checksum.h"
#include "src/fs/walk.h"

/* The walk through one directory that is to be deleted. */
struct removal {
    struct deletions *deletions;
    size_t top_depth;
    struct open_directory {
        long start; /* of its entry */
        bool stays;
    } level[FILE_LIST_MAX_DEPTH + 2];
};

static void add_entry(const struct deletions *deletions, enum entry_kind kind,
                      const struct visit *visit, size_t depth)
{
    struct entry entry = {kind, visit->status.st_mode & ALLPERMS, ENTRY_LOCAL, .depth = depth,
                          .modified = visit->status.st_mtim};
    snprintf(entry.name, sizeof(entry.name), "%s", visit->name);
    file_list_add(deletions->entries, &entry, "");
}

static bool is_protected(const struct deletions *deletions, const char *name, const char *path,
                         bool is_directory)
{
    return text_starts(name, PARTIAL_PREFIX) ||
           excludes_match(&deletions->excludes, path, is_directory);
}

/*
 * A directory is first listed as one that stays, followed by the deletions of its entries. If no
 * entry stays, one deletion of the whole directory overwrites those records.
 */
static int remove_at(struct removal *removal, const struct visit *visit, size_t depth,
                     struct error *err)
{
    struct deletions *deletions = removal->deletions;
    struct open_directory *own = &removal->level[depth + 1];
    const bool is_directory = S_ISDIR(visit->status.st_mode);
    if (is_directory && !visit->leaving) {
        /*
         * The commit moves the directory aside and empties it later, too late to report a failure.
         */
        if (visit->status.st_uid != geteuid() &&
            faccessat(visit->parent, visit->name, W_OK | X_OK, AT_EACCESS) != 0)
            return fail(err, ERROR_SYSTEM, "cannot delete %.1000s: %m", visit->label);
        *own = (struct open_directory){ftell(deletions->entries), false};
        add_entry(deletions, ENTRY_DIRECTORY, visit, depth);
        return 0;
    }
    if (is_directory && own->stays) {
        own[-1].stays = true;
        return 0;
    }
    if (is_directory)
        fseek(deletions->entries, own->start, SEEK_SET);
    add_entry(deletions, ENTRY_DELETION, visit, depth);
    changes_add(deletions->changes, CHANGE_DELETE, visit->label, is_directory);
    deletions->count++;
    return 0;
}

static int visit_inside(const struct visit *visit, void *context, struct error *err)
{
    struct removal *removal = context;
    const size_t depth = removal->top_depth + 1 + visit->depth;
    if (depth > FILE_LIST_MAX_DEPTH)
        return fail(err, ERROR_SYSTEM, "%.200s... is nested too deeply to delete", visit->label);
    /* An inner directory holds only partial files for its parent, so it is deleted with that. */
    if (text_starts(visit->name, PARTIAL_PREFIX PARTIAL_INNER_KIND))
        return 1;
    if (visit->leaving || !is_protected(removal->deletions, visit->name, visit->label,
                                        S_ISDIR(visit->status.st_mode)))
        return remove_at(removal, visit, depth, err);
    removal->level[depth].stays = true;
    return 1;
}

static int add(struct deletions *deletions, const struct place *place, bool spares_excluded,
               struct error *err)
{
    struct removal removal = {deletions, .top_depth = place->depth};
    struct visit top = {place->parent, place->name, .label = place->path};
    if (fstatat(place->parent, place->name, &top.status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? 1
                               : fail(err, ERROR_SYSTEM, "cannot look at %.1000s: %m", top.label);
    const bool is_directory = S_ISDIR(top.status.st_mode);
    if (spares_excluded && is_protected(deletions, place->name, place->path, is_directory))
        return 0;
    if (is_directory && (remove_at(&removal, &top, place->depth, err) != 0 ||
                         walk(fd_open_directory(place->parent, place->name), place->path,
                              visit_inside, &removal, err) != 0))
        return -1;
    top.leaving = is_directory;
    remove_at(&removal, &top, place->depth, err);
    return !removal.level[place->depth].stays;
}

int deletions_add(struct deletions *deletions, const struct place *place, struct error *err)
{
    return add(deletions, place, false, err);
}

int deletions_add_unlisted(struct deletions *deletions, int directory, const char *path,
                           size_t depth, const struct hash_set *listed, struct error *err)
{
    DIR *stream = directory == -1 ? NULL : fd_list_directory(directory, ".");
    char *child = stream == NULL ? NULL : malloc(strlen(path) + NAME_MAX + 2);
    while (child != NULL && err->kind == ERROR_NONE) {
        errno = 0;
        const struct dirent *found = readdir(stream);
        if (found == NULL)
            break;
        if (!file_list_allows_name(found->d_name) ||
            hash_set_has(listed, checksum_of_name(found->d_name, 0)))
            continue;
        sprintf(child, "%s%s%s", path, path[0] == '\0' ? "" : "/", found->d_name);
        add(deletions, &(const struct place){directory, found->d_name, child, depth}, true, err);
    }
    if (errno != 0)
        error_set(err, ERROR_SYSTEM, "cannot list %.1000s/ to see what to delete: %m", path);
    free(child);
    if (stream != NULL)
        closedir(stream);
    return err->kind == ERROR_NONE ? 0 : -1;
}
