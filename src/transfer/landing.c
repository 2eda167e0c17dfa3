#include "src/transfer/landing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/json.h"
#include "src/base/text.h"
#include "src/transfer/descent.h"
#include "src/transfer/outlet.h"
#include "src/transfer/staging.h"

enum {
    FEW_ENTRIES = 64
};

struct landing {
    const struct job *job;
    struct cursor *cursor;
    struct descent staged, final;
    /* How many directories, from the top down to the entry, the target already has. */
    size_t merging;
    uint64_t checked_serial; /* of the last directory that was found open to renames */
    uint64_t *hashes;
    size_t hash_count;
    uint64_t parents[CATALOG_MAX_DEPTH + 2];
};

typedef int landing_step(struct landing *landing, struct error *err);

bool landing_finishes(const struct cursor *cursor)
{
    return cursor->entry.kind == ENTRY_PIPE || cursor_is_split(cursor) ||
           cursor->job->landing_name[0] != '\0';
}

bool landing_syncs_each(const struct job *job)
{
    return job->syncs && job->entries <= FEW_ENTRIES;
}

static int for_each(struct landing *landing, landing_step *step, struct error *err)
{
    landing->cursor = cursor_open(landing->job, err);
    landing->staged.root = landing->job->fd[JOB_STAGING];
    landing->final.root = landing->job->fd[JOB_TARGET];
    landing->merging = landing->checked_serial = 0;
    int result = landing->cursor == NULL ? -1 : 1;
    while (result > 0 && (result = cursor_next(landing->cursor, err)) > 0)
        result = step(landing, err) != 0 ? -1 : 1;
    descent_close(&landing->staged);
    descent_close(&landing->final);
    cursor_close(landing->cursor);
    return result;
}

static int cannot(struct landing *landing, const char *verb, struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot %s %s: %m", verb, cursor_label(landing->cursor));
}

/* Returns 1 with what is now under the entry's final name, or 0 if nothing is. */
static int find_existing(struct landing *landing, struct stat *existing, struct error *err)
{
    const struct entry *entry = &landing->cursor->entry;
    if (entry->depth > landing->merging)
        return 0;
    const int parent = descent_parent(&landing->final, landing->cursor);
    if (parent >= 0 && fstatat(parent, entry->name, existing, AT_SYMLINK_NOFOLLOW) == 0)
        return 1;
    return parent >= 0 && errno == ENOENT ? 0 : cannot(landing, "look at", err);
}

static int refuse_taken(struct landing *landing, struct error *err)
{
    return fail(err, ERROR_REFUSED, "%s exists, and --no-clobber was given",
                cursor_label(landing->cursor));
}

static bool is_on_one_mount(int left, int right)
{
    struct statx a = {0};
    struct statx b = {0};
#ifdef STATX_MNT_ID
    statx(left, "", AT_EMPTY_PATH, STATX_MNT_ID, &a);
    statx(right, "", AT_EMPTY_PATH, STATX_MNT_ID, &b);
    if (a.stx_mnt_id != b.stx_mnt_id)
        return false;
#else
    statx(left, "", AT_EMPTY_PATH, 0, &a);
    statx(right, "", AT_EMPTY_PATH, 0, &b);
#endif
    return a.stx_dev_major == b.stx_dev_major && a.stx_dev_minor == b.stx_dev_minor;
}

/* A rename that failed half-way through a merge would leave neither the old tree nor the new. */
static int check_rename(struct landing *landing, const struct stat *existing, struct error *err)
{
    struct cursor *cursor = landing->cursor;
    const size_t depth = cursor->entry.depth;
    const uint64_t serial = depth == 0 ? 0 : cursor->level[depth - 1].serial;
    const uid_t user = geteuid();
    const bool of_another = existing != NULL && existing->st_uid != user && user != 0;
    struct stat parent = {0};
    if (depth > landing->merging || (serial == landing->checked_serial && !of_another))
        return 0;
    const int fd = descent_parent(&landing->final, cursor);
    fstat(fd, &parent);
    landing->checked_serial = serial;
    if (!is_on_one_mount(fd, landing->job->fd[JOB_STAGING]))
        return fail(err, ERROR_REFUSED,
                    "%s would land on another file system than the top of its tree; send that part "
                    "by itself, with --as",
                    cursor_label(cursor));
    if (parent.st_uid == user)
        return 0;
    errno = EPERM;
    if ((of_another && (parent.st_mode & S_ISVTX) != 0) ||
        faccessat(fd, ".", W_OK, AT_EACCESS) != 0)
        return cannot(landing, "write", err);
    return 0;
}

static int check_way(struct landing *landing, struct error *err)
{
    struct cursor *cursor = landing->cursor;
    const struct entry *entry = &cursor->entry;
    const bool is_directory = entry->kind == ENTRY_DIRECTORY;
    struct stat existing;
    if (cursor->leaving) {
        landing->merging -= landing->merging > entry->depth;
        return 0;
    }
    if (text_starts(entry->name, STAGING_PREFIX))
        return fail(err, ERROR_REFUSED, "the name '%s' is kept for partial transfers", entry->name);
    const int found = find_existing(landing, &existing, err);
    if (found <= 0)
        return found < 0 ? -1 : check_rename(landing, NULL, err);
    if (is_directory != S_ISDIR(existing.st_mode))
        return fail(err, ERROR_REFUSED, "%s exists, and is %s", cursor_label(cursor),
                    !is_directory               ? "a directory"
                    : S_ISLNK(existing.st_mode) ? "a symlink, which is not followed"
                                                : "not a directory");
    if (!is_directory && landing->job->no_clobber)
        return refuse_taken(landing, err);
    if (!is_directory && !S_ISREG(existing.st_mode) && !S_ISLNK(existing.st_mode))
        return fail(err, ERROR_REFUSED, "%s exists, and is a device, FIFO or socket",
                    cursor_label(cursor));
    landing->merging += is_directory;
    return is_directory ? 0 : check_rename(landing, &existing, err);
}

static int note_wanted(struct landing *landing, struct error *err)
{
    (void)err;
    const struct entry *entry = &landing->cursor->entry;
    if (landing->cursor->leaving || entry->kind == ENTRY_SYMLINK)
        return 0;
    landing->hashes = json_grow(landing->hashes, landing->hash_count, sizeof(uint64_t));
    landing->hashes[landing->hash_count++] = landing->parents[entry->depth + 1] =
        staging_hash(landing->parents[entry->depth], entry->name, entry->kind == ENTRY_DIRECTORY);
    return 0;
}

/* What an earlier attempt left, and this one does not list, must not land. */
static int clear_staging(struct landing *landing, struct error *err)
{
    int result = landing->job->resumes ? for_each(landing, note_wanted, err) : 0;
    if (result == 0 && landing->hash_count > 0)
        qsort(landing->hashes, landing->hash_count, sizeof(uint64_t), staging_compare_hashes);
    if (result == 0)
        result =
            staging_prune(landing->job->fd[JOB_STAGING], landing->hashes, landing->hash_count, err);
    free(landing->hashes);
    return result;
}

static int lay_out(struct landing *landing, struct error *err)
{
    const struct cursor *cursor = landing->cursor;
    const struct entry *entry = &cursor->entry;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->modified};
    if (cursor->leaving || (entry->kind != ENTRY_DIRECTORY && entry->kind != ENTRY_SYMLINK))
        return 0;
    const int parent = descent_parent(&landing->staged, cursor);
    if (parent < 0)
        return cannot(landing, "make", err);
    if (entry->kind == ENTRY_SYMLINK)
        return symlinkat(cursor->link, parent, entry->name) != 0 ||
                       utimensat(parent, entry->name, times, AT_SYMLINK_NOFOLLOW) != 0
                   ? cannot(landing, "make", err)
                   : 0;
    if (mkdirat(parent, entry->name, 0700) == 0 || (errno == EEXIST && landing->job->resumes))
        return 0;
    return cannot(landing, "make", err);
}

int landing_prepare(const struct job *job, struct error *err)
{
    struct landing landing = {.job = job};
    if (for_each(&landing, check_way, err) != 0 || clear_staging(&landing, err) != 0)
        return -1;
    return for_each(&landing, lay_out, err);
}

int landing_set_attributes(int fd, mode_t mode, struct timespec modified)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, modified};
    const bool set = fchmod(fd, mode) == 0 && futimens(fd, times) == 0;
    return set || errno == EPERM || errno == EOPNOTSUPP ? 0 : -1;
}

static int close_synced(const struct landing *landing, int fd, int result)
{
    if (result == 0 && landing_syncs_each(landing->job))
        result = outlet_sync(fd);
    const int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
    return result;
}

/* Like a shell's redirection, a pipe or a named output leaves a file its mode and its owner. */
static int finish_file(struct landing *landing, struct error *err)
{
    const struct entry *entry = &landing->cursor->entry;
    const bool piped = entry->kind == ENTRY_PIPE;
    const struct timespec modified =
        piped ? (struct timespec){.tv_nsec = UTIME_NOW} : entry->modified;
    mode_t mode = piped ? landing->job->new_file_mode : entry->mode;
    struct stat existing;
    const int found = find_existing(landing, &existing, err);
    if (found < 0)
        return -1;
    const int fd = descent_open(&landing->staged, landing->cursor, O_RDONLY, 0);
    if (fd >= 0 && found > 0 && S_ISREG(existing.st_mode) &&
        (piped || landing->job->landing_name[0] != '\0')) {
        mode = existing.st_mode & 0777;
        /* Only root can give a file away. */
        if (fchown(fd, existing.st_uid, existing.st_gid) != 0 &&
            fchown(fd, (uid_t)-1, existing.st_gid) != 0)
            mode &= (mode_t)~070 | (mode & 07) << 3;
    }
    const int result = fd < 0 ? -1 : landing_set_attributes(fd, mode, modified);
    return close_synced(landing, fd, result) != 0 ? cannot(landing, "finish", err) : 0;
}

static int move_into_place(struct landing *landing, struct error *err)
{
    const struct entry *entry = &landing->cursor->entry;
    const int from = descent_parent(&landing->staged, landing->cursor);
    const int to = descent_parent(&landing->final, landing->cursor);
    if (from < 0 || to < 0)
        return cannot(landing, "write", err);
    const bool exclusive = landing->job->no_clobber && entry->kind != ENTRY_DIRECTORY;
    int result = renameat2(from, entry->name, to, entry->name, exclusive ? RENAME_NOREPLACE : 0);
    /* NFS has no such flag. The staged name goes with the rest. */
    if (result != 0 && errno == EINVAL && exclusive)
        result = linkat(from, entry->name, to, entry->name, 0);
    if (result != 0 && errno == EEXIST && exclusive)
        return refuse_taken(landing, err);
    return result != 0 ? cannot(landing, "write", err) : 0;
}

static int enter_directory(struct landing *landing, struct error *err)
{
    struct stat existing;
    const int found = find_existing(landing, &existing, err);
    if (found <= 0)
        return found;
    landing->merging++;
    /* An earlier copy of a read-only directory is opened up until it is left. */
    const int fd = (existing.st_mode & 0700) == 0700
                       ? -1
                       : descent_open(&landing->final, landing->cursor, O_RDONLY | O_DIRECTORY, 0);
    if (fd >= 0) {
        fchmod(fd, (existing.st_mode & 07777) | 0700);
        close(fd);
    }
    return 0;
}

static int leave_directory(struct landing *landing, struct error *err)
{
    const struct entry *entry = &landing->cursor->entry;
    const bool merged = landing->merging > entry->depth;
    landing->merging -= merged;
    const int fd = descent_open(merged ? &landing->final : &landing->staged, landing->cursor,
                                O_RDONLY | O_DIRECTORY, 0);
    int result = fd < 0 ? -1 : 0;
    if (result == 0 && !merged && entry->depth == landing->merging) {
        /* Only a directory that its owner may write to can be moved. */
        result = landing_set_attributes(fd, entry->mode | 0700, entry->modified);
        if (result == 0 && landing_syncs_each(landing->job))
            result = outlet_sync(fd);
        if (result == 0)
            result = move_into_place(landing, err);
    }
    if (result == 0)
        result = landing_set_attributes(fd, entry->mode, entry->modified);
    return close_synced(landing, fd, result) != 0 ? cannot(landing, "finish", err) : 0;
}

static int land(struct landing *landing, struct error *err)
{
    const struct cursor *cursor = landing->cursor;
    if (cursor->entry.kind == ENTRY_DIRECTORY)
        return cursor->leaving ? leave_directory(landing, err) : enter_directory(landing, err);
    if (cursor->entry.kind != ENTRY_SYMLINK && landing_finishes(cursor) &&
        finish_file(landing, err) != 0)
        return -1;
    return cursor->entry.depth == landing->merging ? move_into_place(landing, err) : 0;
}

static int cannot_sync(struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot sync the files to disk: %m");
}

static int sync_target(const struct job *job, struct error *err)
{
    /* A drop box may be written to and not read. */
    const int target = landing_syncs_each(job)
                           ? openat(job->fd[JOB_TARGET], ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                           : -1;
    const int result = (target >= 0 ? outlet_sync(target) : syncfs(job->fd[JOB_STAGING])) != 0
                           ? cannot_sync(err)
                           : 0;
    if (target >= 0)
        close(target);
    return result;
}

static int land_all(struct landing *landing, atomic_int *grace, struct error *err)
{
    int expected = GRACE_NONE;
    if (!atomic_compare_exchange_strong(grace, &expected, GRACE_CLAIMED))
        return fail(err, ERROR_INTERRUPTED, "interrupted");
    const int result = for_each(landing, land, err);
    *grace = GRACE_NONE;
    if (result != 0 && landing->job->entries > 1)
        error_append(err, "; some other files may have landed");
    return result;
}

int landing_commit(const struct job *job, atomic_int *grace, struct error *err)
{
    struct landing landing = {.job = job};
    int turn = -1;
    if (job->syncs && !landing_syncs_each(job) && syncfs(job->fd[JOB_STAGING]) != 0)
        return cannot_sync(err);
    /* Two trees that land on one name must do so one after the other. One rename needs no turn. */
    if ((job->entries == 1 || staging_take_turn(job, &turn, err) == 0) &&
        for_each(&landing, check_way, err) == 0)
        land_all(&landing, grace, err);
    staging_end_turn(job, turn);
    if (err->kind != ERROR_NONE || (job->syncs && sync_target(job, err) != 0))
        return -1;
    return staging_prune(job->fd[JOB_STAGING], NULL, 0, err);
}
