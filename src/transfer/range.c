/*
 * Reads or writes a range of a region or a file, in place. Locks keep two writers from mixing their
 * data, and keep a reader from seeing half a put. A writer extends its lock upwards as data
 * arrives, and a reader takes its whole lock at once, so they cannot deadlock. The lock of a put
 * ends if the put is cut off, so the put also records its range; see consistency.h.
 *
 * UCX does not check the range of a one-sided access. So a client reaches only a buffer of its own
 * on the listener, and the listener copies each chunk.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/units.h"
#include "src/fs/metadata.h"
#include "src/transfer/io.h"
#include "src/transfer/stripe.h"

/* The lock on this byte, which no file has, guards the record of unfinished puts. */
#define RECORD_LOCK ((uint64_t)INT64_MAX - 1)

enum {
    LOCK_RETRY_MS = 2
};

struct range {
    const struct job *job;
    int fd;
    const char *label;
    const struct memory *memory;
    uint8_t *on_gpu; /* the start of the region if it is in GPU memory, or NULL */
    uint64_t position, limit;
    struct write_behind behind; /* keeps the data cached, because a put is read back */
    uint64_t recorded_end;      /* a put has recorded its range up to here */
    int readable;               /* a put's descriptor for reading a file back */
    struct change_watch watch;  /* over a file that a get reads */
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

typedef int record_use(const struct put_record *record, struct extent range, struct error *err);

static int use_record(const struct range *range, record_use *use, uint64_t end, struct error *err)
{
    const struct job *job = range->job;
    const struct put_record record = {job, range->fd, job->fd[JOB_TARGET], range->label};
    if (lock(range, job->role == ROLE_READ_RANGE ? F_RDLCK : F_WRLCK, RECORD_LOCK, 1, err) != 0 ||
        use(&record, (struct extent){job->offset, end}, err) != 0)
        return -1;
    return lock(range, F_UNLCK, RECORD_LOCK, 1, err);
}

/* Unlocks what has been read, so that `get | filter | put` works on one range of a region. */
static void unlock_read_part(void *self, uint64_t length)
{
    const struct range *range = self;
    /* An unlock does not wait, so it cannot fail. */
    struct error none = {0};
    if (range->job->in_region && length > 0)
        lock(range, F_UNLCK, 0, range->job->offset + length, &none);
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    (void)loop;
    struct range *range = self;
    const size_t wanted = MIN(buffer->room, range->limit - range->position);
    ssize_t count = (ssize_t)wanted;
    if (range->on_gpu != NULL) {
        buffer->on_gpu = range->on_gpu + range->position;
    } else {
        unlock_read_part(range, range->position - range->job->offset);
        count = pread(range->fd, buffer->data, wanted, (off_t)range->position);
    }
    if (count < 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", range->label);
    if (count == 0 && wanted > 0)
        return change_watch_fail(range->label, err);
    range->position += (uint64_t)count;
    buffer->length = (size_t)count;
    buffer->boundary = range->position == range->limit ? BOUNDARY_END : BOUNDARY_NONE;
    if (range->job->in_region)
        return 0;
    /* The peer is told that the data is complete only if the file has not changed. */
    change_watch_add(&range->watch, buffer->data, buffer->length);
    if (buffer->boundary == BOUNDARY_END && !change_watch_is_unchanged(&range->watch))
        return change_watch_fail(range->label, err);
    return 0;
}

/* Locks the whole file: a put anywhere in it would look like a change, and may move its end. */
static int lock_file(struct range *range, struct error *err)
{
    struct stat status;
    if (lock(range, F_RDLCK, 0, 0, err) != 0)
        return -1;
    if (fstat(range->fd, &status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", range->label);
    if (range->limit == UNKNOWN_SIZE)
        range->limit = (uint64_t)status.st_size;
    if (range->limit < range->position)
        return change_watch_fail(range->label, err);
    change_watch_begin(&range->watch, range->fd, file_version_of(&status), range->position);
    return 0;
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

int range_read(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct range range;
    const struct source source = {.fill = fill, .self = &range, .on_copied = unlock_read_part};
    if (open_range(&range, stripe, JOB_INPUT, err) != 0)
        return -1;
    if (!job->in_region && lock_file(&range, err) != 0)
        return -1;
    if (job->in_region && job->size > 0 && lock(&range, F_RDLCK, job->offset, job->size, err) != 0)
        return -1;
    /* A get to the end of a file must also notice a put that was cut off before it got there. */
    const uint64_t end = job->limit == UNKNOWN_SIZE ? UNKNOWN_SIZE : range.limit;
    int result = use_record(&range, unfinished_puts_check, end, err);
    if (result == 0)
        result = copy_loop_run(&stripe->loop, &source, NULL, err);
    change_watch_close(&range.watch);
    return finish_range(&range, result, err);
}

static int sync_range(const struct range *range, struct error *err)
{
    if (job_syncs(range->job) && fd_sync(range->fd) != 0)
        return fail(err, ERROR_SYSTEM, "cannot sync %s: %m", range->label);
    return 0;
}

/* Those who may not read the source lose their rights to the file. The others keep theirs. */
static int restrict_file(const struct range *range, struct error *err)
{
    struct cursor *cursor = cursor_open(range->job, err);
    if (cursor != NULL && cursor_next(cursor, err) > 0) {
        const mode_t readers = cursor->entry.mode & (S_IRGRP | S_IROTH);
        const struct copy copy = {range->job, &cursor->entry, range->job->fd[JOB_TARGET],
                                  range->job->target_name, .keeps_own = true};
        cursor->entry.mode = readers | readers >> 1 | readers >> 2;
        if (metadata_restrict(&copy, range->fd) != NULL)
            error_set(err, ERROR_REFUSED,
                      "%s is open to more people than the source, and its mode cannot be set: %m",
                      range->label);
    }
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Locks and records the next `length` bytes. The first record is on the disk before any data is. */
static int reserve(struct range *range, uint64_t length, struct error *err)
{
    const bool is_first = range->recorded_end == 0;
    if (range->position + length <= range->recorded_end)
        return 0;
    range->recorded_end = range->position + length;
    if (is_first && !range->job->in_region && restrict_file(range, err) != 0)
        return -1;
    if (lock(range, F_WRLCK, range->position, length, err) != 0 ||
        use_record(range, unfinished_puts_add, range->recorded_end, err) != 0)
        return -1;
    return is_first ? sync_range(range, err) : 0;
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
    if (reserve(range, reserved, err) != 0)
        return -1;
    range->written = true;
    if (range->on_gpu != NULL) {
        if (memory_copy(range->memory, range->on_gpu + range->position, loop->delivery.on_gpu,
                        length, err) != 0)
            return -1;
    } else if (writer_write_at(range->fd, data, length, range->position,
                               job_syncs(job) ? &range->behind : NULL) != 0) {
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", range->label);
    }
    range->position += length;
    return (ssize_t)length;
}

/* Locks may be local to one node, so a put on another node may have overwritten this one's data. */
static int read_back(const struct range *range, struct digest expected, struct error *err)
{
    const uint64_t offset = range->job->offset;
    struct checksum checksum = {0};
    checksum_reset(&checksum);
    if (!file_system_is_local(range->readable))
        posix_fadvise(range->readable, (off_t)offset, 0, POSIX_FADV_DONTNEED);
    if (change_watch_hash_range(&checksum, range->readable, offset, range->position - offset) !=
            0 &&
        errno != 0)
        error_set(err, ERROR_SYSTEM, "cannot read %s back: %m", range->label);
    else if (!digest_equals(checksum_digest(&checksum), expected))
        error_set(err, ERROR_REFUSED,
                  "another writer changed that range of %s during the put; put it again",
                  range->label);
    checksum_close(&checksum);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    const struct range *range = self;
    if (boundary != BOUNDARY_END)
        return 1;
    if (sync_range(range, err) != 0)
        return -1;
    if (!range->job->in_region && read_back(range, loop->received.digest, err) != 0)
        return -1;
    if (range->written && (use_record(range, unfinished_puts_remove, range->position, err) != 0 ||
                           sync_range(range, err) != 0))
        return -1;
    return lock(range, F_UNLCK, 0, 0, err) != 0 ? -1 : 1;
}

int range_write(struct stripe *stripe, struct error *err)
{
    struct range range;
    const struct sink sink = {take, on_boundary, &range};
    if (open_range(&range, stripe, JOB_OUTPUT, err) != 0)
        return -1;
    range.readable = fd_reopen(range.fd, O_RDONLY);
    if (range.readable < 0)
        return fail(err, ERROR_SYSTEM, "cannot open %s to read the data back: %m", range.label);
    const int result = copy_loop_run(&stripe->loop, NULL, &sink, err);
    close(range.readable);
    return finish_range(&range, result, err);
}
