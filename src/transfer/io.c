#include "src/transfer/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/units.h"

bool range_is_hole(int fd, uint64_t begin, uint64_t end, uint64_t *data_at)
{
    if (*data_at <= begin) {
        const off_t found = lseek(fd, (off_t)begin, SEEK_DATA);
        *data_at = found >= 0 ? (uint64_t)found : errno == ENXIO ? UINT64_MAX : begin;
    }
    return *data_at >= end;
}

int reader_open(struct reader *reader, const struct job *job, struct error *err)
{
    const int fd = job->fd[JOB_INPUT];
    struct stat status;
    *reader = (struct reader){.fd = fd, .label = job->input_label};
    if (fd_finish_opening(fd, O_RDONLY) != 0 || fstat(fd, &status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", reader->label);
    if (S_ISFIFO(status.st_mode))
        fd_widen_pipe(fd);
    reader->is_file = reader->is_watched = fd_has_true_size(fd, &status);
    if (reader->is_watched)
        change_watch_begin(&reader->watch, fd, file_version_of(&status),
                           (uint64_t)lseek(fd, 0, SEEK_CUR));
    return 0;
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

int reader_fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    struct reader *reader = self;
    const ssize_t count = reader_read(reader, &loop->waits, buffer->data, buffer->room, err);
    if (count < 0)
        return -1;
    buffer->length = (size_t)count;
    buffer->boundary = reader->ended ? BOUNDARY_END : BOUNDARY_NONE;
    return 0;
}

#define WRITE_BEHIND (UINT64_C(16) << 20)
#define MOST_CACHED (2 * WRITE_BEHIND)

int writer_open(struct writer *writer, const struct job *job, struct error *err)
{
    const int fd = job->fd[JOB_OUTPUT];
    struct stat status;
    *writer = (struct writer){.fd = fd, .label = job->output_label, .syncs = job_syncs(job)};
    if (fd_finish_opening(fd, O_WRONLY) != 0 || fstat(fd, &status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", writer->label);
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
    const off_t cached = (off_t)MOST_CACHED * (behind->others + 1);
    const off_t end = behind->end - cached;
    const off_t begin = MAX(0, end - cached);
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

ssize_t writer_take(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err)
{
    return writer_write(self, &loop->waits, data, length, err);
}

int writer_on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    (void)loop;
    const struct writer *writer = self;
    if (boundary == BOUNDARY_END && writer->syncs && fd_sync(writer->fd) != 0)
        return fail(err, ERROR_SYSTEM, "cannot sync %s: %m", writer->label);
    return 1;
}

FILE *scratch_open(struct error *err)
{
    FILE *file = fd_stream(memfd_create("ucxtool-scratch", MFD_CLOEXEC), "w+");
    if (file == NULL)
        error_set(err, ERROR_SYSTEM, "cannot open a scratch file: %m");
    return file;
}

int scratch_rewind(FILE *file, struct error *err)
{
    if (fflush(file) != 0 || ferror(file) || fseek(file, 0, SEEK_SET) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return 0;
}

int scratch_empty(int fd, struct error *err)
{
    if (ftruncate(fd, 0) != 0)
        error_set(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return err->kind == ERROR_NONE ? 0 : -1;
}

int scratch_send(struct copy_loop *loop, int fd, struct error *err)
{
    struct reader reader = {fd, "a scratch file", .is_file = true};
    const struct source source = {reader_fill, &reader, .skips_digest = true};
    lseek(fd, 0, SEEK_SET);
    return copy_loop_run(loop, &source, NULL, err);
}

struct scratch {
    int fd;
    uint64_t size, limit;
    const char *label;
};

static ssize_t take_scratch(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                            struct error *err)
{
    (void)loop;
    struct scratch *scratch = self;
    if (length > scratch->limit - scratch->size)
        return fail(err, ERROR_REFUSED, "%s is over the limit of %s", scratch->label,
                    units_size(scratch->limit).text);
    if (writer_write_at(scratch->fd, data, length, scratch->size, NULL) != 0)
        return fail(err, ERROR_SYSTEM, "cannot store %s: %m", scratch->label);
    scratch->size += length;
    return (ssize_t)length;
}

int scratch_receive(struct copy_loop *loop, int fd, uint64_t limit, const char *label,
                    struct error *err)
{
    const uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
    struct scratch scratch = {fd, size, size + limit, label};
    const struct sink sink = {take_scratch, NULL, &scratch};
    const int result = copy_loop_run(loop, NULL, &sink, err);
    lseek(fd, 0, SEEK_SET);
    return result;
}

int scratch_send_array(struct copy_loop *loop, const void *array, size_t size, struct error *err)
{
    FILE *file = scratch_open(err);
    if (file == NULL)
        return -1;
    fwrite(array, 1, size, file);
    const int result = scratch_rewind(file, err) != 0 ? -1 : scratch_send(loop, fileno(file), err);
    fclose(file);
    return result;
}

int scratch_receive_array(struct copy_loop *loop, void *array, size_t size, const char *label,
                          struct error *err)
{
    FILE *file = scratch_open(err);
    if (file == NULL)
        return -1;
    if (scratch_receive(loop, fileno(file), size, label, err) == 0 &&
        fread(array, 1, size, file) != size)
        error_set(err, ERROR_REFUSED, "%s is too short", label);
    fclose(file);
    return err->kind == ERROR_NONE ? 0 : -1;
}
