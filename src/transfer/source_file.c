#include "src/transfer/source_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/transfer/unfinished_puts.h"

static int cannot_read(struct cursor *cursor, struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot read %s: %m", cursor_label(cursor));
}

/* O_NONBLOCK is needed because a FIFO may have replaced the file since it was looked at. */
static int open_entry(struct parent_dirs *dirs, struct cursor *cursor, struct error *err)
{
    const int fd = parent_dirs_open(dirs, cursor, O_RDONLY | O_NONBLOCK, 0);
    return fd < 0 ? cannot_read(cursor, err) : fd;
}

/* Looking for a hidden record costs a call to a file server, so only a listener does that. */
static int check_finished(struct parent_dirs *sources, struct cursor *cursor, int fd,
                          struct error *err)
{
    const bool is_served = cursor->job->fd[JOB_SOURCE] != 0;
    if (!is_served && !unfinished_puts_are_noted_on(fd))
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
    const int fd = open_entry(sources, cursor, err);
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) != 0) {
        cannot_read(cursor, err);
    } else if (check_finished(sources, cursor, fd, err) == 0) {
        /* Only the stripes that share a file need it to be as it was at one earlier time. */
        const int64_t changed_ns =
            cursor_is_split(cursor) ? entry->changed_ns : entry_time_ns(status.st_ctim);
        const struct file_version version = {entry->size, entry->modified, changed_ns,
                                             status.st_nlink};
        if (change_watch_begin(watch, fd, version, offset, err) == 0)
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
            return change_watch_fail(cursor_label(cursor), err);
        if (count < 0 && errno != EINTR)
            return cannot_read(cursor, err);
        done += (size_t)MAX(count, 0);
    }
    change_watch_add(watch, data, length);
    return 0;
}

int source_file_close(struct change_watch *watch, struct cursor *cursor, struct error *err)
{
    /* Files in /proc report a size of 0 although they have content. */
    uint8_t more = 0;
    const bool unchanged = change_watch_is_unchanged(watch) &&
                           (cursor->entry.size > 0 || read(watch->fd, &more, 1) == 0);
    close(watch->fd);
    return unchanged ? 0 : change_watch_fail(cursor_label(cursor), err);
}

/* Escapes line breaks as sha256sum does. Each line is one write, so stripes cannot interleave. */
int source_file_add_to_manifest(struct cursor *cursor, struct digest digest, struct error *err)
{
    const int manifest = cursor->job->fd[JOB_MANIFEST];
    if (manifest == 0)
        return 0;
    const char *path = cursor_path(cursor);
    const bool escapes = strpbrk(path, "\n\r") != NULL;
    char *line = malloc(2 * strlen(path) + 2 * sizeof(struct digest_text));
    if (line == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    char *end = line + sprintf(line, "%s%s  ", escapes ? "\\" : "", digest_format(digest).text);
    for (; *path != '\0'; path++) {
        if (escapes && strchr("\n\r\\", *path) != NULL)
            end = stpcpy(end, *path == '\n' ? "\\n" : *path == '\r' ? "\\r" : "\\\\");
        else
            *end++ = *path;
    }
    *end++ = '\n';
    errno = ENOSPC;
    if (write(manifest, line, (size_t)(end - line)) != end - line)
        error_set(err, ERROR_SYSTEM, "cannot write the manifest: %m");
    free(line);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int source_file_digest(struct parent_dirs *dirs, struct cursor *cursor, struct checksum *checksum,
                       bool is_source, struct error *err)
{
    struct change_watch watch = {0};
    const int fd =
        is_source ? source_file_open(&watch, dirs, cursor, 0, err) : open_entry(dirs, cursor, err);
    if (fd < 0)
        return -1;
    checksum_reset(checksum);
    if (change_watch_hash_range(checksum, fd, 0, cursor->entry.size) != 0) {
        if (errno == 0)
            change_watch_fail(cursor_label(cursor), err);
        cannot_read(cursor, err);
    }
    /* A digest of torn data matches no copy, so a second read is not needed. */
    watch.reads_twice = false;
    if (is_source)
        source_file_close(&watch, cursor, err);
    else
        close(fd);
    change_watch_close(&watch);
    return err->kind == ERROR_NONE ? 0 : -1;
}

ssize_t source_file_digest_split(const struct job *job, struct digest *last, struct error *err)
{
    struct parent_dirs sources = parent_dirs_of_sources(job);
    struct checksum checksum = {0};
    struct cursor *cursor = cursor_open(job, err);
    ssize_t count = 0;
    if (cursor != NULL && checksum_open(&checksum, err) == 0) {
        while (err->kind == ERROR_NONE && cursor_next(cursor, err) > 0)
            if (cursor_is_split(cursor) &&
                source_file_digest(&sources, cursor, &checksum, true, err) == 0 &&
                source_file_add_to_manifest(cursor, checksum_digest(&checksum), err) == 0)
                count++;
        *last = checksum_digest(&checksum);
    }
    checksum_close(&checksum);
    parent_dirs_close(&sources);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? count : -1;
}
