#include "src/transfer/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/base/fd.h"

int reader_open(struct reader *reader, int fd, const char *label, struct error *err)
{
    struct stat status;
    *reader = (struct reader){.fd = fd, .label = label};
    if (fd_finish_opening(fd, O_RDONLY) != 0 || fstat(fd, &status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", label);
    if (S_ISFIFO(status.st_mode))
        fd_widen_pipe(fd);
    reader->is_file = reader->is_watched = fd_has_true_size(fd, &status);
    return reader->is_watched ? change_watch_begin(&reader->watch, fd, file_version_of(&status),
                                                   (uint64_t)lseek(fd, 0, SEEK_CUR), err)
                              : 0;
}

/* The descriptor may be shared with other processes, so it cannot be made non-blocking. */
static bool is_readable(const struct reader *reader)
{
    struct pollfd readable = {.fd = reader->fd, .events = POLLIN};
    return reader->is_file || poll(&readable, 1, 0) > 0;
}

ssize_t reader_read(struct reader *reader, struct waits *waits, uint8_t *data, size_t room,
                    struct error *err)
{
    size_t length = 0;
    while (length < room && !reader->ended && is_readable(reader)) {
        const ssize_t count = read(reader->fd, data + length, room - length);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (count < 0)
            return fail(err, ERROR_SYSTEM, "cannot read %s: %m", reader->label);
        length += (size_t)count;
        reader->ended = count == 0;
    }
    change_watch_add(&reader->watch, data, length);
    if (reader->ended && reader->is_watched) {
        const bool is_unchanged = change_watch_is_unchanged(&reader->watch);
        change_watch_close(&reader->watch);
        reader->watch.reads_twice = reader->is_watched = false;
        if (!is_unchanged)
            return change_watch_fail(reader->label, err);
    }
    if (length < room && !reader->ended)
        waits_add(waits, reader->fd, POLLIN);
    return (ssize_t)length;
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    struct reader *reader = self;
    const ssize_t count = reader_read(reader, &loop->waits, buffer->data, buffer->room, err);
    if (count < 0)
        return -1;
    buffer->length = (size_t)count;
    buffer->boundary = reader->ended ? BOUNDARY_END : BOUNDARY_NONE;
    return 0;
}

struct source reader_source(struct reader *reader)
{
    return (struct source){fill, reader};
}
