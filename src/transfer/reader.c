#include "src/transfer/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/base/fd.h"

int reader_open(struct reader *reader, int fd, const char *label, struct error *err)
{
    *reader = (struct reader){.fd = fd, .label = label};
    if (fd_finish_opening(fd, O_RDONLY) != 0 || fstat(fd, &reader->opened) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", label);
    reader->is_file = fd_has_true_size(fd, &reader->opened);
    if (S_ISFIFO(reader->opened.st_mode))
        fd_widen_pipe(fd);
    return 0;
}

bool reader_is_unchanged(int fd, uint64_t size, struct timespec modified)
{
    struct stat now;
    return fstat(fd, &now) == 0 && (uint64_t)now.st_size == size &&
           now.st_mtim.tv_sec == modified.tv_sec && now.st_mtim.tv_nsec == modified.tv_nsec;
}

int reader_fail_changed(const char *label, struct error *err)
{
    return fail(err, ERROR_SYSTEM,
                "%s changed while it was being read; send it again when nothing is writing to it",
                label);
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
    if (reader->ended && reader->is_file &&
        !reader_is_unchanged(reader->fd, (uint64_t)reader->opened.st_size, reader->opened.st_mtim))
        return reader_fail_changed(reader->label, err);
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

int reader_send_all(struct copy_loop *loop, int fd, const char *label, struct error *err)
{
    struct reader reader;
    const struct source source = reader_source(&reader);
    return reader_open(&reader, fd, label, err) != 0 ? -1 : copy_loop_run(loop, &source, NULL, err);
}
