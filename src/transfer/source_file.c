#include "src/transfer/source_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/transfer/reader.h"

#define PIECE ((size_t)256 << 10)

static int cannot_read(struct cursor *cursor, struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot read %s: %m", cursor_label(cursor));
}

int source_file_open(struct parent_dirs *sources, struct cursor *cursor, struct error *err)
{
    /* O_NONBLOCK is needed because a FIFO may have replaced the file since the scan. */
    const int fd = parent_dirs_open(sources, cursor, O_RDONLY | O_NONBLOCK, 0);
    return fd < 0 ? cannot_read(cursor, err) : fd;
}

int source_file_read(int fd, struct cursor *cursor, uint8_t *data, size_t length, uint64_t offset,
                     struct error *err)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count = pread(fd, data + done, length - done, (off_t)(offset + done));
        if (count == 0)
            return reader_fail_changed(cursor_label(cursor), err);
        if (count < 0 && errno != EINTR)
            return cannot_read(cursor, err);
        done += (size_t)MAX(count, 0);
    }
    return 0;
}

int source_file_close(int fd, struct cursor *cursor, struct error *err)
{
    /* Files in /proc report a size of 0 although they have content. */
    uint8_t more = 0;
    const bool unchanged = reader_is_unchanged(fd, cursor->entry.size, cursor->entry.modified) &&
                           (cursor->entry.size > 0 || read(fd, &more, 1) == 0);
    close(fd);
    return unchanged ? 0 : reader_fail_changed(cursor_label(cursor), err);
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
    uint8_t piece[PIECE];
    const int fd = source_file_open(dirs, cursor, err);
    if (fd < 0)
        return -1;
    checksum_reset(checksum);
    for (uint64_t at = 0; at < cursor->entry.size && err->kind == ERROR_NONE; at += PIECE) {
        const size_t length = MIN(PIECE, cursor->entry.size - at);
        if (source_file_read(fd, cursor, piece, length, at, err) == 0)
            checksum_add(checksum, piece, length);
    }
    if (is_source)
        source_file_close(fd, cursor, err);
    else
        close(fd);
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
