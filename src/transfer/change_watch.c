#include "src/transfer/change_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/fs/file_list.h"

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
    watch->event_id = inotify_add_watch(events, fd_path(watch->fd).text, IN_CLOSE_WRITE);
    return watch->event_id > 0;
}

static bool has_had_writer(const struct change_watch *watch)
{
    struct inotify_event event;
    bool has_had = find_writers(watch->fd) == WRITERS_SOME;
    inotify_rm_watch(events, watch->event_id);
    while (read(events, &event, sizeof(event)) == sizeof(event))
        has_had |= (event.mask & IN_CLOSE_WRITE) != 0;
    return has_had;
}

int change_watch_begin(struct change_watch *watch, int fd, struct file_version version,
                       uint64_t offset, struct error *err)
{
    const enum writers writers = version.size == 0 ? WRITERS_NONE : find_writers(fd);
    *watch = (struct change_watch){
        fd, version, offset, 0, needs_second_read(fd, writers), watch->checksum, 0};
    clean_pages(fd, writers);
    if (!watch->reads_twice && version.size > PIECE && file_system_hides_writes(fd))
        watch->reads_twice = !listen_for_writers(watch);
    if (!watch->reads_twice)
        return 0;
    if (watch->checksum.state == NULL)
        return checksum_open(&watch->checksum, err);
    checksum_reset(&watch->checksum);
    return 0;
}

void change_watch_add(struct change_watch *watch, const void *data, size_t length)
{
    watch->length += length;
    if (watch->reads_twice)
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

static bool reads_the_same(struct change_watch *watch)
{
    const struct digest first = checksum_digest(&watch->checksum);
    checksum_reset(&watch->checksum);
    return change_watch_hash_range(&watch->checksum, watch->fd, watch->begin, watch->length) == 0 &&
           digest_equals(first, checksum_digest(&watch->checksum));
}

bool change_watch_is_unchanged(struct change_watch *watch)
{
    const struct file_version *version = &watch->version;
    struct stat status;
    if (watch->reads_twice && !reads_the_same(watch))
        return false;
    if (watch->event_id > 0 && has_had_writer(watch))
        return false;
    /* A file that has been linked, deleted or replaced has a new ctime and its old data. */
    return fstat(watch->fd, &status) == 0 && (uint64_t)status.st_size == version->size &&
           status.st_mtim.tv_sec == version->modified.tv_sec &&
           status.st_mtim.tv_nsec == version->modified.tv_nsec &&
           (entry_time_ns(status.st_ctim) == version->changed_ns ||
            status.st_nlink != version->links);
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
