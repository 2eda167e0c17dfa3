#include "src/fs/finish_hidden.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/fs/commit.h"
#include "src/fs/partial_dir.h"

/* Under ssh, cron or CI, a forgotten FILE leaves stdin empty. */
static int refuse_emptying(const struct merge_plan *plan, int fd, const struct stat *old,
                           struct error *err)
{
    struct stat status;
    if ((plan->cursor->entry.flags & ENTRY_IMPLICIT) == 0 || old->st_size == 0)
        return 0;
    if (fstat(fd, &status) != 0)
        return merge_plan_cannot(plan, "look at", err);
    return status.st_size > 0
               ? 0
               : fail(err, ERROR_REFUSED,
                      "no file was named and stdin is empty, so %s would lose its data; name the "
                      "file to send, or give - for stdin if that is meant",
                      cursor_label(plan->cursor));
}

/* A pipe or a named output takes over from the file that it replaces, as a shell's > does. */
static int inherit_from_old(struct merge_plan *plan, struct copy *copy, int fd, struct error *err)
{
    struct stat status;
    const int old = parent_dirs_open(&plan->final, plan->cursor, O_PATH, 0);
    if (old < 0)
        return errno == ENOENT ? 0 : merge_plan_cannot(plan, "look at", err);
    const char *failed = fstat(old, &status) == 0 ? NULL : "look at";
    if (failed == NULL && refuse_emptying(plan, fd, &status, err) == 0 && S_ISREG(status.st_mode)) {
        copy->keeps_own = true;
        failed = metadata_inherit(copy, fd, old);
    }
    if (failed != NULL)
        merge_plan_cannot(plan, failed, err);
    close(old);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int finish_hidden_entry(struct merge_plan *plan, const struct planned *planned, int fd,
                               struct error *err)
{
    struct entry entry = plan->cursor->entry;
    struct copy copy = {plan->job, &entry, parent_dirs_parent(&plan->partial.hidden, plan->cursor),
                        .name = entry.name, .is_new = true};
    const bool is_output = entry.kind == ENTRY_PIPE || plan->job->target_name[0] != '\0';
    if (is_output && planned->action == ACTION_REPLACE &&
        inherit_from_old(plan, &copy, fd, err) != 0)
        return -1;
    /* Only a directory that its owner may write to can be renamed. */
    if (entry.kind == ENTRY_DIRECTORY && planned->action == ACTION_ADD)
        entry.mode |= S_IRWXU;
    const char *failed = metadata_apply(&copy, fd);
    if (failed != NULL)
        return merge_plan_cannot(plan, failed, err);
    return entry.kind == ENTRY_SYMLINK || commit_sync_file(plan->job, fd) == 0
               ? 0
               : merge_plan_cannot(plan, "finish", err);
}

/*
 * The first file of a link group gets a name in the partial directory, to which the others are
 * linked. A group may have no others, so a failure of the first is only noted in `*cause`.
 */
static int link_in_group(struct merge_plan *plan, int *cause, struct error *err)
{
    const struct entry *entry = &plan->cursor->entry;
    const int partial = plan->job->fd[JOB_PARTIAL];
    const int parent = parent_dirs_parent(
        (entry->flags & ENTRY_STAYS) != 0 ? &plan->final : &plan->partial.hidden, plan->cursor);
    char name[PARTIAL_NAME_SIZE];
    snprintf(name, sizeof(name), PARTIAL_PREFIX "link-%u", entry->link_group);
    if (entry->kind != ENTRY_HARD_LINK || (entry->flags & ENTRY_STAYS) != 0) {
        *cause = linkat(parent, entry->name, partial, name, 0) == 0 ? *cause : errno;
        return 0;
    }
    if (linkat(partial, name, parent, entry->name, 0) == 0)
        return 0;
    errno = errno == ENOENT && *cause != 0 ? *cause : errno;
    return merge_plan_cannot(plan, "make the hard link", err);
}

int finish_hidden(struct merge_plan *plan, struct planned *planned, void *link_failure,
                  struct error *err)
{
    const struct entry *entry = &plan->cursor->entry;
    if ((entry->flags & ENTRY_LINKED) != 0 && link_in_group(plan, link_failure, err) != 0)
        return -1;
    const bool is_symlink = entry->kind == ENTRY_SYMLINK && (entry->flags & ENTRY_STAYS) == 0;
    const bool is_new_directory = plan->cursor->leaving && planned->action != ACTION_MERGE &&
                                  (entry->flags & ENTRY_KEPT) == 0;
    if (!is_symlink && !is_new_directory &&
        !(entry_is_written(entry) && commit_sets_attributes(plan->cursor)))
        return 0;
    const int fd =
        parent_dirs_open(&plan->partial.hidden, plan->cursor, is_symlink ? O_PATH : O_RDONLY, 0);
    if (fd < 0)
        return merge_plan_cannot(plan, "finish", err);
    const int result = finish_hidden_entry(plan, planned, fd, err);
    close(fd);
    return result;
}
