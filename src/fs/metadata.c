#include "src/fs/metadata.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/fs/file_system.h"

#define SPECIAL_BITS ((mode_t)(S_ISUID | S_ISGID | S_ISVTX))
#define OWN_BITS (SPECIAL_BITS | S_IRWXU)

enum {
    COARSEST_TIME_S = 2 /* FAT's */
};

static struct metadata_losses losses;

/* Of the last mount inside the target on which something could not be set. */
static struct file_system inner_system;

static struct file_system system_of(const struct copy *copy, const struct stat *status)
{
    const struct file_system *outer = &copy->job->target_system;
    return status->st_dev == outer->device         ? *outer
           : status->st_dev == inner_system.device ? inner_system
                                                   : (struct file_system){0};
}

struct copy metadata_copy_in(int parent, const struct cursor *cursor)
{
    return (struct copy){cursor->job, &cursor->entry, parent, cursor->entry.name,
                         .keeps_own = cursor->job->target_name[0] != '\0'};
}

struct entry metadata_top(const struct job *job)
{
    const struct attributes *top = &job->top;
    return (struct entry){ENTRY_DIRECTORY, top->mode, .uid = top->uid, .gid = top->gid,
                          .modified = top->modified};
}

/* Whether the copy gets a mode and owners at all. */
static bool gets_mode(const struct copy *copy, const struct stat *status)
{
    if (system_of(copy, status).lacks_modes)
        return false;
    return copy->is_new || !(S_ISDIR(status->st_mode) && copy->job->policy.omits_directory_modes);
}

static bool gets_time(const struct copy *copy, const struct stat *status)
{
    if (system_of(copy, status).lacks_times)
        return false;
    return copy->entry->kind != ENTRY_PIPE &&
           !(S_ISDIR(status->st_mode) && copy->job->policy.omits_directory_times);
}

static bool parent_passes_group_on(const struct copy *copy, struct stat *parent)
{
    return fstat(copy->parent, parent) == 0 && (parent->st_mode & S_ISGID) != 0;
}

/*
 * The sender names the group only if it was asked to, or if the group has rights of its own. In the
 * second case, a group that the directory gives to its files comes first.
 */
static gid_t wanted_group(const struct copy *copy, const struct stat *status)
{
    const gid_t gid = copy->entry->gid;
    struct stat parent;
    if (gid == NO_ID || gid == status->st_gid || copy->keeps_own)
        return status->st_gid;
    if (!copy->job->policy.keeps_group && parent_passes_group_on(copy, &parent) &&
        parent.st_gid == status->st_gid)
        return status->st_gid;
    return geteuid() == 0 || gid == getegid() || group_member(gid) ? gid : status->st_gid;
}

static uid_t wanted_owner(const struct copy *copy, const struct stat *status)
{
    const uid_t uid = copy->entry->uid;
    const bool differs = copy->job->policy.keeps_owner && uid != NO_ID && uid != status->st_uid;
    return differs && geteuid() == 0 ? uid : status->st_uid;
}

/*
 * Returns the source's permission bits, less those that would reach other people. With an ACL, the
 * bits of the group reach all whom the ACL names. To save a call for most files, a copy that
 * everybody may read is not searched for an ACL that it has been given since.
 */
static mode_t allowed_rights(const struct copy *copy, const struct stat *status)
{
    const mode_t rights = copy->entry->mode & ACCESSPERMS;
    const mode_t common = rights >> 3 & rights & S_IRWXO;
    if (copy->job->policy.exact_modes)
        return rights;
    if (copy->entry->gid != status->st_gid)
        return (rights & S_IRWXU) | common << 3 | common;
    const mode_t granted = copy->keeps_own || (common & S_IROTH) == 0 ? 0 : status->st_mode;
    const mode_t added = rights & S_IRWXG & ~(common << 3 | granted);
    return added != 0 && acl_may_exist(copy->parent, copy->name) ? rights & ~added : rights;
}

/*
 * A program runs with the rights of its owner. So it gets a set-id bit only if it also gets its
 * owner, though a copy that has the bit already keeps it. As with mkdir, a directory keeps its
 * set-group-id bit if its parent has that bit too.
 */
static mode_t wanted_special_bits(const struct copy *copy, const struct stat *status)
{
    const struct entry *entry = copy->entry;
    const mode_t own = status->st_mode & SPECIAL_BITS;
    struct stat parent;
    if (S_ISDIR(status->st_mode)) {
        const bool inherits =
            (own & ~entry->mode & S_ISGID) != 0 && parent_passes_group_on(copy, &parent);
        return (entry->mode & SPECIAL_BITS) | (inherits ? S_ISGID : 0);
    }
    const bool has_owners = copy->job->policy.keeps_owner && entry->uid == status->st_uid &&
                            entry->gid == status->st_gid;
    return entry->mode & (has_owners ? SPECIAL_BITS : own | S_ISVTX);
}

/* For the owner and the group that the copy has in `status`. */
static mode_t wanted_mode(const struct copy *copy, const struct stat *status)
{
    if (S_ISLNK(status->st_mode))
        return status->st_mode & ALLPERMS;
    const mode_t allowed = allowed_rights(copy, status);
    /* An output that is a program stays one, for those who may read it. */
    if (copy->keeps_own)
        return status->st_mode & (OWN_BITS | allowed | (allowed & (S_IRGRP | S_IROTH)) >> 2);
    if (copy->entry->kind == ENTRY_PIPE)
        return copy->job->new_file_mode & (allowed | S_IRWXU);
    return allowed | wanted_special_bits(copy, status);
}

bool metadata_is_right(const struct copy *copy, const struct stat *status)
{
    if (gets_time(copy, status) && !attributes_have_time(status, copy->entry->modified))
        return false;
    return !gets_mode(copy, status) || (wanted_owner(copy, status) == status->st_uid &&
                                        wanted_group(copy, status) == status->st_gid &&
                                        wanted_mode(copy, status) == (status->st_mode & ALLPERMS));
}

/* A mode that is right is not set again, which could clear a set-group-id bit. */
static const char *change_mode(int fd, const struct stat *status, mode_t mode)
{
    if ((status->st_mode & ALLPERMS) == mode || attributes_set_mode(fd, mode) == 0)
        return NULL;
    return "set the mode of";
}

/* The rights that the source lacks go first, so that the new group never has them. */
static const char *change_owners(const struct copy *copy, int fd, struct stat *status)
{
    const uid_t uid = wanted_owner(copy, status);
    const gid_t gid = wanted_group(copy, status);
    if (uid == status->st_uid && gid == status->st_gid)
        return NULL;
    const mode_t closed = status->st_mode & (OWN_BITS | (copy->entry->mode & ACCESSPERMS));
    const char *failed = S_ISLNK(status->st_mode) ? NULL : change_mode(fd, status, closed);
    if (failed != NULL)
        return failed;
    /* A group that was not asked for may be refused. The mode is then cut down instead. */
    if (attributes_set_owner(fd, uid, gid) != 0 &&
        (copy->job->policy.keeps_group || uid != status->st_uid))
        return uid != status->st_uid ? "set the owner of" : "set the group of";
    return fstat(fd, status) == 0 ? NULL : "look at";
}

/*
 * Some file systems ignore what they cannot keep. The kernel drops the set-group-id bit for a user
 * outside the group, and a directory's time moves whenever someone uses the directory.
 */
static const char *check_kept(const struct copy *copy, int fd, mode_t mode)
{
    const time_t wanted = copy->entry->modified.tv_sec;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return "look at";
    errno = EOPNOTSUPP;
    if (gets_mode(copy, &status) && ((status.st_mode ^ mode) & ALLPERMS & ~(mode_t)S_ISGID) != 0)
        return "set the mode of";
    errno = ERANGE;
    const bool has_time =
        status.st_mtime <= wanted && (uint64_t)wanted - (uint64_t)status.st_mtime < COARSEST_TIME_S;
    return has_time || S_ISDIR(status.st_mode) || !gets_time(copy, &status) ? NULL
                                                                            : "set the time of";
}

static const char *apply(const struct copy *copy, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return "look at";
    const bool has_modes = gets_mode(copy, &status);
    const char *failed = has_modes ? change_owners(copy, fd, &status) : NULL;
    if (failed != NULL)
        return failed;
    const mode_t mode = wanted_mode(copy, &status);
    if (has_modes && (failed = change_mode(fd, &status, mode)) != NULL)
        return failed;
    const mode_t full = copy->keeps_own ? status.st_mode : copy->entry->mode;
    if (has_modes && (copy->keeps_own || copy->entry->kind != ENTRY_PIPE))
        losses.has_narrowed |= (full & ~mode & (S_IRWXG | S_IRWXO)) != 0;
    if (gets_time(copy, &status) && !attributes_have_time(&status, copy->entry->modified) &&
        attributes_set_time(fd, &status, copy->entry->modified) != 0)
        return "set the time of";
    return check_kept(copy, fd, mode);
}

static const char *restrict_rights(const struct copy *copy, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return "look at";
    if (!gets_mode(copy, &status))
        return NULL;
    const mode_t mode = status.st_mode & (OWN_BITS | allowed_rights(copy, &status));
    losses.has_narrowed |= copy->keeps_own && mode != (status.st_mode & ALLPERMS);
    return change_mode(fd, &status, mode);
}

/* After a failure on a mount that has not been probed, it tries again if that lacks something. */
static const char *try_on_any_mount(const char *(*step)(const struct copy *, int),
                                    const struct copy *copy, int fd)
{
    const char *failed = step(copy, fd);
    const int cause = errno;
    struct stat status;
    if (failed != NULL && fstat(fd, &status) == 0 && system_of(copy, &status).device == 0) {
        const int directory = S_ISDIR(status.st_mode) ? fd : copy->parent;
        const struct stat before = attributes_unprotect(directory);
        inner_system = file_system_probe_in(directory);
        attributes_restore(directory, &before);
        losses.lacks_modes |= inner_system.lacks_modes;
        losses.lacks_times |= inner_system.lacks_times;
        if (inner_system.lacks_modes || inner_system.lacks_times)
            return step(copy, fd);
    }
    errno = cause;
    return failed;
}

const char *metadata_apply(const struct copy *copy, int fd)
{
    return try_on_any_mount(apply, copy, fd);
}

const char *metadata_restrict(const struct copy *copy, int fd)
{
    return try_on_any_mount(restrict_rights, copy, fd);
}

struct metadata_losses metadata_losses(const struct job *job)
{
    return (struct metadata_losses){losses.has_narrowed,
                                    losses.lacks_modes || job->target_system.lacks_modes,
                                    losses.lacks_times || job->target_system.lacks_times};
}

/*
 * Only root can give a file away. If the group cannot be kept either, the new group gets no right
 * that all other users lack.
 */
const char *metadata_inherit(const struct copy *copy, int fd, int old)
{
    struct stat status;
    if (fstat(old, &status) != 0)
        return "look at";
    if (!gets_mode(copy, &status))
        return NULL;
    mode_t mode = status.st_mode & ACCESSPERMS;
    if (attributes_set_owner(fd, status.st_uid, status.st_gid) != 0 &&
        attributes_set_owner(fd, NO_ID, status.st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    if (acl_copy(old, fd) != 0)
        return "keep the ACL of";
    return attributes_set_mode(fd, mode) == 0 ? NULL : "set the mode of";
}

const char *metadata_put_back(int fd, const struct attributes *before)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return "look at";
    if (status.st_uid != before->uid || status.st_gid != before->gid) {
        const char *failed = change_mode(fd, &status, status.st_mode & before->mode);
        if (failed != NULL)
            return failed;
        if (attributes_set_owner(fd, before->uid, before->gid) != 0 || fstat(fd, &status) != 0)
            return "set the owner of";
    }
    const char *failed = change_mode(fd, &status, before->mode);
    if (failed != NULL || attributes_have_time(&status, before->modified))
        return failed;
    /* A rename in another user's directory has moved its time, which only that user can set. */
    return attributes_set_time(fd, &status, before->modified) == 0 || S_ISDIR(status.st_mode)
               ? NULL
               : "set the time of";
}
