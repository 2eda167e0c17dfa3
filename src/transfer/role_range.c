/*
 * Reads or writes a range of a region or a file, in place. Locks keep two writers from mixing their
 * data, and keep a reader from seeing half a put. A writer extends its lock upwards as data
 * arrives, and a reader takes its whole lock at once, so they cannot deadlock.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/fd.h"
#include "src/base/units.h"
#include "src/fs/attributes.h"
#include "src/transfer/reader.h"
#include "src/transfer/roles.h"
#include "src/transfer/writer.h"

enum {
    LOCK_RETRY_MS = 2,
    READ_BACK_PIECE = 256 << 10,
};

struct range {
    const struct job *job;
    int fd;
    const char *label;
    const struct memory *memory;
    uint8_t *on_gpu; /* the start of the region if it is in GPU memory, or NULL */
    uint64_t position, limit;
    struct write_behind behind; /* keeps the data cached, because a put is read back */
    bool written;
};

/* A `length` of 0 means no upper end. If the file system has no locks, this still succeeds. */
static int lock(const struct range *range, short type, uint64_t offset, uint64_t length,
                struct error *err)
{
    const struct flock wanted = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)offset, .l_len = (off_t)length};
    const int64_t deadline = clock_ns() + range->job->timeout;
    while (fcntl(range->fd, F_OFD_SETLK, &wanted) != 0 && (errno == EAGAIN || errno == EACCES)) {
        if (clock_ns() >= deadline)
            return fail(
                err, ERROR_REFUSED,
                "that range of %s has been in use by another for %s; try again, or raise --timeout",
                range->label, units_duration((double)range->job->timeout).text);
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    return 0;
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    (void)loop;
    struct range *range = self;
    const size_t wanted = MIN(buffer->room, range->limit - range->position);
    /* Unlock the part already sent, so that `get | filter | put` works on one range of a region. */
    if (range->job->in_region && range->position > 0)
        lock(range, F_UNLCK, 0, range->position, err);
    ssize_t count = (ssize_t)wanted;
    if (range->on_gpu != NULL) {
        buffer->on_gpu = range->on_gpu + range->position;
        if (memory_copy(range->memory, buffer->data, buffer->on_gpu, wanted, err) != 0)
            return -1;
    } else if ((count = pread(range->fd, buffer->data, wanted, (off_t)range->position)) < 0) {
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", range->label);
    }
    if (count == 0 && wanted > 0)
        return reader_fail_changed(range->label, err);
    range->position += (uint64_t)count;
    buffer->length = (size_t)count;
    buffer->boundary = range->position == range->limit ? BOUNDARY_END : BOUNDARY_NONE;
    return 0;
}

struct file_range {
    struct range range;
    struct stat locked;
};

/* Checks that the file has not changed before the peer is told that the data is complete. */
static int fill_from_file(void *self, struct copy_loop *loop, struct fill_buffer *buffer,
                          struct error *err)
{
    struct file_range *file = self;
    if (fill(&file->range, loop, buffer, err) != 0)
        return -1;
    if (buffer->boundary == BOUNDARY_END &&
        !reader_is_unchanged(file->range.fd, (uint64_t)file->locked.st_size, file->locked.st_mtim))
        return reader_fail_changed(file->range.label, err);
    return 0;
}

/* Locks the whole file: a put anywhere in it would look like a change, and may move its end. */
static int lock_file(struct file_range *file, struct error *err)
{
    struct range *range = &file->range;
    if (lock(range, F_RDLCK, 0, 0, err) != 0)
        return -1;
    fstat(range->fd, &file->locked);
    if (range->limit == UNKNOWN_SIZE)
        range->limit = (uint64_t)file->locked.st_size;
    return range->limit < range->position ? reader_fail_changed(range->label, err) : 0;
}

static int open_range(struct range *range, const struct stripe *stripe, enum job_file file,
                      struct error *err)
{
    const struct job *job = stripe->job;
    void *start = NULL;
    *range = (struct range){.job = job,
                            .fd = job->fd[file],
                            .label = file == JOB_INPUT ? job->input_label : job->output_label,
                            .memory = &stripe->memory,
                            .position = job->offset,
                            .limit = job->limit,
                            .behind.keeps_cached = true};
    if (job->in_region && stripe->memory.gpu != NULL &&
        gpu_import(stripe->memory.gpu, &job->region, &start, err) != 0) {
        error_append(err, "; the process that holds %s may have ended", range->label);
        return -1;
    }
    range->on_gpu = start;
    return 0;
}

static int finish_range(const struct range *range, int result, struct error *err)
{
    if (range->on_gpu != NULL)
        gpu_unimport(range->memory->gpu, range->on_gpu);
    if (result != 0 && range->written)
        job_note_partly_written(err);
    return result != 0 ? -1 : lock(range, F_UNLCK, 0, 0, err);
}

static int move_read(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct file_range file;
    const struct source source = job->in_region ? (struct source){fill, &file.range}
                                                : (struct source){fill_from_file, &file};
    if (open_range(&file.range, stripe, JOB_INPUT, err) != 0 ||
        (!job->in_region && lock_file(&file, err) != 0) ||
        (job->in_region && job->size > 0 &&
         lock(&file.range, F_RDLCK, job->offset, job->size, err) != 0))
        return -1;
    return finish_range(&file.range, copy_loop_run(&stripe->loop, &source, NULL, err), err);
}

static ssize_t take(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err)
{
    struct range *range = self;
    const struct job *job = range->job;
    if (length > range->limit - range->position)
        return fail(err, ERROR_REFUSED,
                    "out of range: the data goes past the end of %s, which has %" PRIu64 " bytes",
                    range->label, range->limit);
    const bool first = range->position == job->offset;
    const uint64_t reserved = first && job->size != UNKNOWN_SIZE ? MAX(job->size, length) : length;
    if (lock(range, F_WRLCK, range->position, reserved, err) != 0)
        return -1;
    range->written = true;
    if (range->on_gpu != NULL) {
        if (memory_copy(range->memory, range->on_gpu + range->position, loop->delivery.on_gpu,
                        length, err) != 0)
            return -1;
    } else if (writer_write_at(range->fd, data, length, range->position,
                               job->syncs ? &range->behind : NULL) != 0) {
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", range->label);
    }
    range->position += length;
    return (ssize_t)length;
}

/* Locks may be local to one node, so a put on another node may have overwritten this one's data. */
static int read_back(const struct range *range, struct digest expected, struct error *err)
{
    uint8_t piece[READ_BACK_PIECE];
    struct checksum checksum = {0};
    const int fd = fd_reopen(range->fd, O_RDONLY);
    /* A write-only file cannot be checked. */
    if (fd < 0 || checksum_open(&checksum, err) != 0)
        goto out;
    if (!attributes_is_local(fd))
        posix_fadvise(fd, (off_t)range->job->offset, 0, POSIX_FADV_DONTNEED);
    ssize_t count = 1;
    for (uint64_t at = range->job->offset; at < range->position && count > 0; at += (uint64_t)count)
        if ((count = pread(fd, piece, MIN(sizeof(piece), range->position - at), (off_t)at)) > 0)
            checksum_add(&checksum, piece, (size_t)count);
    if (count < 0)
        error_set(err, ERROR_SYSTEM, "cannot read %s back: %m", range->label);
    else if (!digest_equals(checksum_digest(&checksum), expected))
        error_set(err, ERROR_REFUSED,
                  "another writer changed that range of %s during the put; put it again",
                  range->label);
out:
    checksum_close(&checksum);
    if (fd >= 0)
        close(fd);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    const struct range *range = self;
    if (boundary != BOUNDARY_END)
        return 1;
    if (range->job->syncs && fd_sync(range->fd) != 0)
        return fail(err, ERROR_SYSTEM, "cannot sync %s: %m", range->label);
    if (!range->job->in_region && read_back(range, loop->received.digest, err) != 0)
        return -1;
    return lock(range, F_UNLCK, 0, 0, err) != 0 ? -1 : 1;
}

static int move_write(struct stripe *stripe, struct error *err)
{
    struct range range;
    const struct sink sink = {take, on_boundary, &range};
    if (open_range(&range, stripe, JOB_OUTPUT, err) != 0)
        return -1;
    return finish_range(&range, copy_loop_run(&stripe->loop, NULL, &sink, err), err);
}

const struct role_steps role_read_range = {.sends = true, .move = move_read};
const struct role_steps role_write_range = {.receives = true, .move = move_write};
