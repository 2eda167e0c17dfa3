#include "src/transfer/consistency.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/transfer/io.h"

enum {
    PIECE = 256 << 10
};

enum writers {
    WRITERS_NONE,
    WRITERS_SOME,
    WRITERS_UNKNOWN, /* the file is another user's, or on a file server */
};

struct file_version file_version_of(const struct stat *status)
{
    return (struct file_version){(uint64_t)status->st_size, status->st_mtim,
                                 entry_time_ns(status->st_ctim), status->st_nlink};
}

/*
 * The kernel refuses a read lease while the file is open or mapped for writing. The lease ends at
 * once, so that it keeps no writer waiting. One that comes in that moment sends a harmless signal.
 */
static enum writers find_writers(int fd)
{
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return fcntl(fd, F_SETLEASE, F_UNLCK) == 0 ? WRITERS_NONE : WRITERS_SOME;
    return errno == EAGAIN && file_system_is_local(fd) ? WRITERS_SOME : WRITERS_UNKNOWN;
}

static bool needs_second_read(int fd, enum writers writers)
{
    return writers == WRITERS_SOME || (writers == WRITERS_UNKNOWN && file_system_hides_writes(fd));
}

bool change_watch_reads_twice(int fd)
{
    return needs_second_read(fd, find_writers(fd));
}

/*
 * A write through a mapping moves the times if its page is clean. So writing the dirty pages back
 * makes the next one show, to this transfer and to later ones. Errors are the writer's to learn.
 */
static void clean_pages(int fd, enum writers writers)
{
    if (writers == WRITERS_SOME)
        fdatasync(fd);
    else if (writers == WRITERS_UNKNOWN)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

/* It stays open, since closing it takes milliseconds. Each thread reads one file at a time. */
static _Thread_local int events = -1;

/* On tmpfs, a writer that comes and goes meanwhile leaves no trace but its close. */
static bool listen_for_writers(struct change_watch *watch)
{
    if (events < 0)
        events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    watch->events = events;
    watch->event_id = inotify_add_watch(events, fd_path(watch->fd).text, IN_CLOSE_WRITE);
    return watch->event_id > 0;
}

static bool has_had_writer(struct change_watch *watch)
{
    struct inotify_event event;
    bool has_had = find_writers(watch->fd) == WRITERS_SOME;
    inotify_rm_watch(watch->events, watch->event_id);
    watch->event_id = 0;
    while (read(watch->events, &event, sizeof(event)) == sizeof(event))
        has_had |= (event.mask & IN_CLOSE_WRITE) != 0;
    return has_had;
}

void change_watch_begin(struct change_watch *watch, int fd, struct file_version version,
                        uint64_t offset)
{
    const enum writers writers = version.size == 0 ? WRITERS_NONE : find_writers(fd);
    *watch = (struct change_watch){fd,
                                   version,
                                   offset,
                                   .reads_twice = needs_second_read(fd, writers),
                                   .checksum = watch->checksum,
                                   .events = -1};
    clean_pages(fd, writers);
    if (!watch->reads_twice && version.size > PIECE && file_system_hides_writes(fd))
        watch->reads_twice = !listen_for_writers(watch);
    if (watch->reads_twice)
        checksum_reset(&watch->checksum);
}

void change_watch_add(struct change_watch *watch, const void *data, size_t length)
{
    watch->length += length;
    if (watch->reads_twice || watch->is_sealed)
        checksum_add(&watch->checksum, data, length);
}

int change_watch_hash_range(struct checksum *checksum, int fd, uint64_t offset, uint64_t length)
{
    uint8_t piece[PIECE];
    for (uint64_t done = 0; done < length;) {
        errno = 0;
        const ssize_t count = pread(fd, piece, MIN(PIECE, length - done), (off_t)(offset + done));
        if (count <= 0 && errno != EINTR)
            return -1;
        checksum_add(checksum, piece, (size_t)MAX(count, 0));
        done += (uint64_t)MAX(count, 0);
    }
    return 0;
}

/* If `last` is not 0, the earlier extents of the same share have been read too. */
static bool reads_the_same(struct change_watch *watch, const struct cursor *cursor, uint64_t last)
{
    const struct digest first = checksum_digest(&watch->checksum);
    const uint64_t step = last == 0 ? 1 : cursor->job->stripes;
    checksum_reset(&watch->checksum);
    for (uint64_t number = last % step; number < last; number += step) {
        const struct extent each = cursor_extent(cursor, number);
        if (change_watch_hash_range(&watch->checksum, watch->fd, each.begin,
                                    each.end - each.begin) != 0)
            return false;
    }
    return change_watch_hash_range(&watch->checksum, watch->fd, watch->begin, watch->length) == 0 &&
           digest_equals(first, checksum_digest(&watch->checksum));
}

static bool has_size_and_time(const struct stat *status, uint64_t size, struct timespec modified)
{
    return (uint64_t)status->st_size == size && status->st_mtim.tv_sec == modified.tv_sec &&
           status->st_mtim.tv_nsec == modified.tv_nsec;
}

static bool is_unchanged(struct change_watch *watch, const struct cursor *cursor, uint64_t last)
{
    const struct file_version *version = &watch->version;
    struct stat status;
    if (watch->reads_twice && !reads_the_same(watch, cursor, last))
        return false;
    if (watch->event_id > 0 && has_had_writer(watch))
        return false;
    /* A file that has been linked, deleted or replaced has a new ctime and its old data. */
    return fstat(watch->fd, &status) == 0 &&
           has_size_and_time(&status, version->size, version->modified) &&
           (entry_time_ns(status.st_ctim) == version->changed_ns ||
            status.st_nlink != version->links);
}

bool change_watch_is_unchanged(struct change_watch *watch)
{
    return is_unchanged(watch, NULL, 0);
}

void change_watch_close(struct change_watch *watch)
{
    checksum_close(&watch->checksum);
}

int change_watch_fail(const char *label, struct error *err)
{
    return fail(err, ERROR_SYSTEM,
                "%s changed while it was being read; send it again when nothing is writing to it",
                label);
}

#define ATTRIBUTE "user.ucxtool.unfinished"

enum {
    MAX_RANGES = XATTR_SIZE_MAX / sizeof(struct extent) - 1
};

/* They do not touch each other. In a region or a hidden file, an empty range ends the list. */
struct ranges {
    struct extent each[MAX_RANGES + 2];
    size_t count;
    char file_name[NAME_MAX + 1]; /* of the hidden file, if the record is in one */
};

/* A later file may get the same inode number, but not the same time of birth. */
static int name_hidden_file(const struct put_record *record, struct ranges *ranges)
{
    struct statx status = {0};
    if (statx(record->fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0)
        return -1;
    const uint64_t facts[] = {status.stx_ino, (uint64_t)status.stx_btime.tv_sec,
                              status.stx_btime.tv_nsec};
    snprintf(ranges->file_name, sizeof(ranges->file_name), PARTIAL_PREFIX "put-%016" PRIx64,
             checksum_of_bytes(facts, sizeof(facts), 0));
    return 0;
}

/* This and the next return the size of the record, or -1 with errno. */
static ssize_t read_hidden_file(const struct put_record *record, struct ranges *ranges, size_t room)
{
    if (name_hidden_file(record, ranges) != 0)
        return -1;
    const int fd = openat(record->directory, ranges->file_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -1;
    const ssize_t size = read(fd, ranges->each, room);
    close(fd);
    return size;
}

static ssize_t read_record(const struct put_record *record, struct ranges *ranges)
{
    const size_t room = MAX_RANGES * sizeof(struct extent);
    if (record->job->in_region)
        return pread(record->fd, ranges->each, room, (off_t)record->job->region_size);
    const ssize_t size = fgetxattr(record->fd, ATTRIBUTE, NULL, 0);
    if (size >= 0)
        return fgetxattr(record->fd, ATTRIBUTE, ranges->each, room);
    if (errno == ENODATA)
        return 0;
    return errno == EOPNOTSUPP ? read_hidden_file(record, ranges, room) : -1;
}

static int load_record(const struct put_record *record, struct ranges *ranges, struct error *err)
{
    ranges->file_name[0] = '\0';
    ranges->count = 0;
    const ssize_t size = read_record(record, ranges);
    if (size < 0)
        return fail(err, ERROR_SYSTEM, "cannot tell whether %s has an unfinished put: %m",
                    record->label);
    while (ranges->count < (size_t)size / sizeof(struct extent) &&
           ranges->each[ranges->count].begin < ranges->each[ranges->count].end)
        ranges->count++;
    return 0;
}

static int write_list(int fd, struct ranges *ranges, uint64_t offset)
{
    const size_t size = (ranges->count + 1) * sizeof(struct extent);
    ranges->each[ranges->count] = (struct extent){0};
    errno = ENOSPC;
    return pwrite(fd, ranges->each, size, (off_t)offset) == (ssize_t)size ? 0 : -1;
}

static int write_hidden_file(const struct put_record *record, struct ranges *ranges)
{
    if (ranges->count == 0)
        return unlinkat(record->directory, ranges->file_name, 0) == 0 || errno == ENOENT ? 0 : -1;
    const int fd = openat(record->directory, ranges->file_name,
                          O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return -1;
    const int result = write_list(fd, ranges, 0);
    return close(fd) == 0 ? result : -1;
}

static int write_record(const struct put_record *record, struct ranges *ranges)
{
    errno = E2BIG;
    if (ranges->count > MAX_RANGES)
        return -1;
    if (record->job->in_region)
        return write_list(record->fd, ranges, record->job->region_size);
    if (ranges->file_name[0] != '\0')
        return write_hidden_file(record, ranges);
    if (ranges->count > 0)
        return fsetxattr(record->fd, ATTRIBUTE, ranges->each, ranges->count * sizeof(struct extent),
                         0);
    return fremovexattr(record->fd, ATTRIBUTE) == 0 || errno == ENODATA ? 0 : -1;
}

/* What touches the range is taken out, and comes back as one with it, or as what sticks out. */
static int update_record(const struct put_record *record, struct extent range, bool adds,
                         struct error *err)
{
    struct ranges ranges;
    struct extent whole = range;
    size_t kept = 0;
    if (load_record(record, &ranges, err) != 0)
        return -1;
    for (const struct extent *each = ranges.each; each < ranges.each + ranges.count; each++)
        if (each->end < range.begin || each->begin > range.end)
            ranges.each[kept++] = *each;
        else
            whole = (struct extent){MIN(whole.begin, each->begin), MAX(whole.end, each->end)};
    ranges.count = kept;
    if (adds)
        ranges.each[ranges.count++] = whole;
    if (!adds && whole.begin < range.begin)
        ranges.each[ranges.count++] = (struct extent){whole.begin, range.begin};
    if (!adds && range.end < whole.end)
        ranges.each[ranges.count++] = (struct extent){range.end, whole.end};
    if (write_record(record, &ranges) != 0)
        return fail(err, ERROR_SYSTEM, "cannot record which range of %s is being written: %m",
                    record->label);
    return 0;
}

int unfinished_puts_add(const struct put_record *record, struct extent range, struct error *err)
{
    return update_record(record, range, true, err);
}

int unfinished_puts_remove(const struct put_record *record, struct extent range, struct error *err)
{
    return update_record(record, range, false, err);
}

int unfinished_puts_check(const struct put_record *record, struct extent range, struct error *err)
{
    struct ranges ranges;
    if (load_record(record, &ranges, err) != 0)
        return -1;
    for (const struct extent *each = ranges.each; each < ranges.each + ranges.count; each++)
        if (MAX(each->begin, range.begin) < MIN(each->end, range.end))
            return fail(err, ERROR_REFUSED,
                        "a put into %s did not finish, so its %" PRIu64
                        " bytes from the offset %" PRIu64 " may be part old and part new; put them "
                        "again, or replace all of it",
                        record->label, each->end - each->begin, each->begin);
    return 0;
}

/* It stops at the first short read, or once it is clear that the writer is faster. */
void source_file_seal(int fd, struct entry *entry)
{
    struct checksum checksum = {0};
    struct stat status;
    uint8_t piece[PIECE];
    uint64_t size = 0;
    ssize_t count = PIECE;
    checksum_reset(&checksum);
    while (count == PIECE && size / 2 <= entry->size &&
           (count = pread(fd, piece, PIECE, (off_t)size)) > 0) {
        checksum_add(&checksum, piece, (size_t)count);
        size += (uint64_t)count;
    }
    /* An empty file proves nothing, since each rewrite begins with one. */
    if (count >= 0 && size > 0 && size >= entry->size && fstat(fd, &status) == 0 &&
        (uint64_t)status.st_size >= size && status.st_ino == entry->inode) {
        entry->size = size;
        entry->modified = status.st_mtim;
        entry->changed_ns = entry_time_ns(status.st_ctim);
        entry->seal = checksum_digest(&checksum);
        entry->flags |= ENTRY_SEALED | ENTRY_UNSPLIT;
    }
    checksum_close(&checksum);
}

static int fail_changed(struct change_watch *watch, struct cursor *cursor, struct error *err)
{
    watch->miss = (cursor->entry.flags & ENTRY_SEALED) != 0 ? MISS_REWRITTEN : MISS_CHANGED;
    return change_watch_fail(cursor_label(cursor), err);
}

static int cannot_read(struct change_watch *watch, struct cursor *cursor, struct error *err)
{
    watch->miss = file_system_says_gone(errno) ? MISS_VANISHED : MISS_NONE;
    return fail(err, ERROR_SYSTEM, "cannot read %s: %m", cursor_label(cursor));
}

/* O_NONBLOCK is needed because a FIFO may have replaced the file since it was looked at. */
static int open_entry(struct change_watch *watch, struct parent_dirs *dirs, struct cursor *cursor,
                      struct error *err)
{
    const int fd = parent_dirs_open(dirs, cursor, O_RDONLY | O_NONBLOCK, 0);
    return fd < 0 ? cannot_read(watch, cursor, err) : fd;
}

/* Looking for a hidden record costs a call to a file server, so only a listener does that. */
static int check_finished(struct parent_dirs *sources, struct cursor *cursor, int fd,
                          struct error *err)
{
    const bool is_served = job_has(cursor->job, JOB_SOURCE);
    if (!is_served && fgetxattr(fd, ATTRIBUTE, NULL, 0) < 0)
        return 0;
    const struct put_record record = {cursor->job, fd, parent_dirs_parent(sources, cursor),
                                      cursor_label(cursor)};
    return unfinished_puts_check(&record, (struct extent){0, UNKNOWN_SIZE}, err);
}

int source_file_open(struct change_watch *watch, struct parent_dirs *sources, struct cursor *cursor,
                     uint64_t offset, struct error *err)
{
    const struct entry *entry = &cursor->entry;
    struct stat status;
    const bool is_sealed = (entry->flags & ENTRY_SEALED) != 0;
    const int fd = open_entry(watch, sources, cursor, err);
    watch->fd = -1;
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) != 0) {
        cannot_read(watch, cursor, err);
    } else if (!S_ISREG(status.st_mode) ||
               (!has_size_and_time(&status, entry->size, entry->modified) &&
                !(is_sealed && (uint64_t)status.st_size > entry->size))) {
        fail_changed(watch, cursor, err);
    } else if (check_finished(sources, cursor, fd, err) == 0) {
        /* Only the stripes that share a file need it to be as it was at one earlier time. */
        const int64_t changed_ns =
            cursor_is_split(cursor) ? entry->changed_ns : entry_time_ns(status.st_ctim);
        const struct file_version version = {entry->size, entry->modified, changed_ns,
                                             status.st_nlink};
        change_watch_begin(watch, fd, version, offset);
        watch->opened_size = (uint64_t)status.st_size;
        watch->is_sealed = is_sealed;
        if (is_sealed)
            checksum_reset(&watch->checksum);
        return fd;
    }
    close(fd);
    return -1;
}

int source_file_read(struct change_watch *watch, struct cursor *cursor, uint8_t *data,
                     size_t length, struct error *err)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count = pread(watch->fd, data + done, length - done,
                                    (off_t)(watch->begin + watch->length + done));
        if (count == 0)
            return fail_changed(watch, cursor, err);
        if (count < 0 && errno != EINTR)
            return cannot_read(watch, cursor, err);
        done += (size_t)MAX(count, 0);
    }
    change_watch_add(watch, data, length);
    return 0;
}

void source_file_drop(struct change_watch *watch)
{
    if (watch->event_id > 0)
        has_had_writer(watch);
    fd_close(watch->fd);
    watch->fd = -1;
}

/* The start of the file is the same when it is listed, sent and read again, and it never shrinks.
 */
static bool has_only_grown(struct change_watch *watch, const struct entry *entry)
{
    struct stat status;
    return watch->is_sealed && fstat(watch->fd, &status) == 0 &&
           (uint64_t)status.st_size >= MAX(entry->size + 1, watch->opened_size) &&
           reads_the_same(watch, NULL, 0);
}

int source_file_close(struct change_watch *watch, struct cursor *cursor, uint64_t number,
                      struct error *err)
{
    const struct entry *entry = &cursor->entry;
    /* Files in /proc report a size of 0 although they have content. */
    uint8_t more = 0;
    const bool is_whole =
        (!watch->is_sealed || digest_equals(checksum_digest(&watch->checksum), entry->seal)) &&
        (has_only_grown(watch, entry) || (is_unchanged(watch, cursor, number) &&
                                          (entry->size > 0 || read(watch->fd, &more, 1) == 0)));
    source_file_drop(watch);
    return is_whole ? 0 : fail_changed(watch, cursor, err);
}

/* Returns as change_watch_hash_range() does. */
static int hash_data(struct checksum *checksum, int fd, uint64_t size)
{
    static const uint8_t zeros[PIECE];
    uint8_t piece[PIECE];
    uint64_t data_at = 0;
    for (uint64_t at = 0; at < size; at += PIECE) {
        const size_t length = MIN(PIECE, size - at);
        errno = 0;
        if (pread(fd, piece, length, (off_t)at) != (ssize_t)length)
            return -1;
        if (memcmp(piece, zeros, length) != 0) {
            checksum_add(checksum, &at, sizeof(at));
            checksum_add(checksum, piece, length);
        } else if (range_is_hole(fd, at, at + length, &data_at)) {
            at = MAX(at + PIECE, MIN(data_at, size) / PIECE * PIECE) - PIECE;
        }
    }
    return 0;
}

int source_file_digest(struct parent_dirs *dirs, struct cursor *cursor, struct checksum *checksum,
                       bool is_source, struct error *err)
{
    struct change_watch watch = {0};
    const int fd = is_source ? source_file_open(&watch, dirs, cursor, 0, err)
                             : open_entry(&watch, dirs, cursor, err);
    if (fd < 0)
        return -1;
    checksum_reset(checksum);
    if (hash_data(checksum, fd, cursor->entry.size) != 0) {
        if (errno == 0)
            change_watch_fail(cursor_label(cursor), err);
        cannot_read(&watch, cursor, err);
    }
    /* A digest of torn data matches no copy, so a second read is not needed. */
    watch.reads_twice = watch.is_sealed = false;
    if (is_source)
        source_file_close(&watch, cursor, 0, err);
    else
        close(fd);
    change_watch_close(&watch);
    return err->kind == ERROR_NONE ? 0 : -1;
}
