#include "src/fs/deletions.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/fs/metadata.h"
#include "src/fs/partial_tree.h"
#include "src/fs/survey.h"

void changes_add(FILE *changes, enum change change, const char *path, bool is_directory)
{
    if (changes != NULL)
        fprintf(changes, "%c%s%s%c", change, path, is_directory ? "/" : "", '\0');
}

/* The walk through one directory that is to be deleted. */
struct removal {
    struct deletions *deletions;
    size_t top_depth;
    struct removed_directory {
        long start; /* of its entry */
        bool stays;
    } level[FILE_LIST_MAX_DEPTH + 2];
};

int deletions_fail_changed(const char *path, struct error *err)
{
    return fail(err, ERROR_UNSETTLED,
                "another writer changed %.1000s on " THIS_END " during the transfer", path);
}

static void add_entry(const struct deletions *deletions, enum entry_kind kind,
                      const struct visit *visit, size_t depth)
{
    struct entry entry = {kind, .flags = ENTRY_LOCAL | (kind == ENTRY_DIRECTORY ? ENTRY_KEPT : 0U),
                          .depth = depth};
    snprintf(entry.name, sizeof(entry.name), "%s", visit->name);
    file_list_add(deletions->entries, &entry, "");
}

static bool is_protected(const struct deletions *deletions, const struct visit *visit)
{
    return text_starts(visit->name, PARTIAL_PREFIX) ||
           hash_set_has(&deletions->skipped, checksum_of_name(visit->label, 0)) ||
           excludes_match(&deletions->excludes, visit->label, S_ISDIR(visit->status.st_mode));
}

int deletions_refuse_source(const struct deletions *deletions, const struct visit *visit,
                            struct error *err)
{
    const struct file_identity identity = file_system_identify(&visit->status, visit->name);
    /* A local snapshot, or a disk made from the same image, also has the same inodes and times. */
    if (!hash_set_has(&deletions->sources, identity.on_machine) &&
        (deletions->is_local || !hash_set_has(&deletions->sources, identity.on_server)))
        return 0;
    return fail(err, ERROR_REFUSED,
                "%.1000s in the destination is a source of this transfer, and --delete would "
                "remove its files; keep it with --exclude, or move it out of the destination",
                visit->label);
}

/*
 * The commit moves a whole directory aside and empties it later, when it can no longer be put back.
 * So whatever would stop that is refused first. A read-only directory of this user's does not.
 */
static int check_removable(const struct deletions *deletions, const struct visit *visit,
                           struct error *err)
{
    static const char *const obstacles[] = {
        [OBSTACLE_MOUNT] = "a mount point",
        [OBSTACLE_IMMUTABLE] = "immutable or append-only",
        [OBSTACLE_STICKY] = "another user's, in a sticky directory",
    };
    const enum obstacle obstacle = attributes_find_obstacle(visit->parent, visit->name);
    if (obstacle != OBSTACLE_NONE)
        return fail(err, ERROR_REFUSED,
                    "%.1000s is %s, so it cannot be deleted; keep it with --exclude", visit->label,
                    obstacles[obstacle]);
    if (S_ISDIR(visit->status.st_mode) && visit->status.st_uid != geteuid() &&
        faccessat(visit->parent, visit->name, W_OK | X_OK, AT_EACCESS) != 0)
        return fail(err, ERROR_SYSTEM, "cannot delete %.1000s: %m", visit->label);
    return deletions_refuse_source(deletions, visit, err);
}

static int enter_removed(struct removal *removal, const struct visit *visit, size_t depth,
                         struct error *err)
{
    const struct deletions *deletions = removal->deletions;
    removal->level[depth + 1] = (struct removed_directory){0};
    if (deletions->entries != NULL) {
        removal->level[depth + 1].start = ftell(deletions->entries);
        add_entry(deletions, ENTRY_DIRECTORY, visit, depth);
    }
    return check_removable(deletions, visit, err);
}

/*
 * A directory is first listed as one that stays, followed by the deletions of its entries. If no
 * entry stays, one deletion of the whole directory overwrites those records.
 */
static int remove_entry(struct removal *removal, const struct visit *visit, size_t depth,
                        struct error *err)
{
    struct deletions *deletions = removal->deletions;
    const bool is_directory = S_ISDIR(visit->status.st_mode);
    const bool stays = is_directory && removal->level[depth + 1].stays;
    const uint64_t fingerprint =
        survey_fingerprint(&visit->status, deletions->is_local, checksum_of_name(visit->label, 0));
    removal->level[depth].stays |= stays;
    if (!is_directory && check_removable(deletions, visit, err) != 0)
        return -1;
    if (deletions->entries == NULL)
        return hash_set_has(&deletions->planned, fingerprint) == stays
                   ? deletions_fail_changed(visit->label, err)
                   : 0;
    if (stays)
        return 0;
    if (is_directory)
        fseek(deletions->entries, removal->level[depth + 1].start, SEEK_SET);
    add_entry(deletions, ENTRY_DELETION, visit, depth);
    changes_add(deletions->changes, CHANGE_DELETE, visit->label, is_directory);
    hash_set_add(&deletions->planned, fingerprint);
    deletions->count++;
    deletions->files += !is_directory;
    return 0;
}

static int visit_inside(const struct visit *visit, void *context, struct error *err)
{
    struct removal *removal = context;
    const size_t depth = removal->top_depth + 1 + visit->depth;
    const bool is_directory = S_ISDIR(visit->status.st_mode);
    if (depth > FILE_LIST_MAX_DEPTH)
        return fail(err, ERROR_SYSTEM, "%.200s... is nested too deeply to delete", visit->label);
    /* An inner directory holds only partial files for its parent, so it is deleted with that. */
    if (text_starts(visit->name, PARTIAL_PREFIX PARTIAL_INNER_KIND))
        return 1;
    if (!visit->leaving && is_protected(removal->deletions, visit)) {
        removal->level[depth].stays = true;
        return 1;
    }
    return is_directory && !visit->leaving ? enter_removed(removal, visit, depth, err)
                                           : remove_entry(removal, visit, depth, err);
}

int deletions_add(struct deletions *deletions, struct visit top, bool spares_excluded,
                  struct error *err)
{
    struct removal removal = {deletions, .top_depth = top.depth};
    if (fstatat(top.parent, top.name, &top.status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? 1
                               : fail(err, ERROR_SYSTEM, "cannot look at %.1000s: %m", top.label);
    const bool is_directory = S_ISDIR(top.status.st_mode);
    if (spares_excluded && is_protected(deletions, &top))
        return 0;
    if (is_directory && enter_removed(&removal, &top, top.depth, err) != 0)
        return -1;
    if (is_directory &&
        walk(fd_open_directory(top.parent, top.name), top.label, visit_inside, &removal, err) != 0)
        return -1;
    if (remove_entry(&removal, &top, top.depth, err) != 0)
        return -1;
    return !removal.level[top.depth].stays;
}

int deletions_check(const struct deletions *planned, struct visit entry, struct error *err)
{
    struct deletions checking = *planned;
    checking.entries = NULL;
    return deletions_add(&checking, entry, false, err) < 0 ? -1 : 0;
}
