#include "src/transfer/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/fd.h"

#define WRITE_BEHIND (UINT64_C(16) << 20)
#define MOST_CACHED (2 * WRITE_BEHIND)

int writer_open(struct writer *writer, int fd, const char *label, bool syncs, struct error *err)
{
    struct stat status;
    *writer = (struct writer){.fd = fd, .label = label, .syncs = syncs};
    if (fd_finish_opening(fd, O_WRONLY) != 0 || fstat(fd, &status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", label);
    if (S_ISREG(status.st_mode))
        writer->behind.end = lseek(fd, 0, SEEK_CUR);
    if (S_ISSOCK(status.st_mode))
        writer->kind = WRITER_SOCKET;
    if (!S_ISFIFO(status.st_mode))
        return 0;
    fd_widen_pipe(fd);
    const int own = fd_reopen(fd, O_WRONLY | O_NONBLOCK);
    writer->kind = own >= 0 && dup2(own, fd) >= 0 ? WRITER_PIPE : WRITER_SHARED_PIPE;
    if (own >= 0)
        close(own);
    return 0;
}

/* Fails only for an error of the disk, which a later fsync(2) would then no longer report. */
static int write_behind(int fd, size_t length, struct write_behind *behind)
{
    if (behind == NULL || (behind->unsynced += length) < WRITE_BEHIND)
        return 0;
    behind->unsynced = 0;
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    const off_t end = behind->end - (off_t)MOST_CACHED;
    const off_t begin = MAX(0, end - (off_t)MOST_CACHED);
    if (behind->keeps_cached || end <= 0)
        return 0;
    if (sync_file_range(fd, begin, end - begin, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT))
        return -1;
    posix_fadvise(fd, begin, end - begin, POSIX_FADV_DONTNEED);
    return 0;
}

int writer_write_at(int fd, const uint8_t *data, size_t length, uint64_t offset,
                    struct write_behind *behind)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count = pwrite(fd, data + done, length - done, (off_t)(offset + done));
        if (count == 0)
            errno = ENOSPC;
        if (count <= 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(count, 0);
    }
    if (behind != NULL)
        behind->end = (off_t)(offset + length);
    return write_behind(fd, length, behind);
}

static ssize_t write_some(const struct writer *writer, const uint8_t *data, size_t length)
{
    struct pollfd writable = {.fd = writer->fd, .events = POLLOUT};
    if (writer->kind == WRITER_SOCKET)
        return send(writer->fd, data, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (writer->kind != WRITER_SHARED_PIPE)
        return write(writer->fd, data, length);
    /* A pipe that is writable has room for this much. */
    if (poll(&writable, 1, 0) > 0)
        return write(writer->fd, data, MIN(length, PIPE_BUF));
    errno = EAGAIN;
    return -1;
}

ssize_t writer_write(struct writer *writer, struct waits *waits, const uint8_t *data, size_t length,
                     struct error *err)
{
    const ssize_t count = write_some(writer, data, length);
    if (count == 0)
        errno = ENOSPC;
    if (count <= 0 && errno != EAGAIN && errno != EINTR)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m%s", writer->label,
                    errno == EPIPE ? " (its reader has closed it)" : "");
    if (count <= 0) {
        waits_add(waits, writer->fd, POLLOUT);
        return 0;
    }
    writer->behind.end += count;
    if (writer->kind == WRITER_FILE && writer->syncs &&
        write_behind(writer->fd, (size_t)count, &writer->behind) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", writer->label);
    return count;
}

static ssize_t take(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err)
{
    return writer_write(self, &loop->waits, data, length, err);
}

static int on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    (void)loop;
    const struct writer *writer = self;
    if (boundary == BOUNDARY_END && writer->syncs && fd_sync(writer->fd) != 0)
        return fail(err, ERROR_SYSTEM, "cannot sync %s: %m", writer->label);
    return 1;
}

struct sink writer_sink(struct writer *writer)
{
    return (struct sink){take, on_boundary, writer};
}
