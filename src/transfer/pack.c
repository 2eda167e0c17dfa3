#include "src/transfer/pack.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/transfer/io.h"
#include "src/transfer/lists.h"
#include "src/transfer/range.h"

bool page_map_has(const struct page_map *map, uint64_t offset)
{
    const size_t page = offset % FILE_LIST_BLOCK / BLOCK_PAGE_SIZE;
    return (map->bits[page / 8] >> page % 8 & 1) != 0;
}

struct page_map page_map_of(const uint8_t *block, size_t length)
{
    static const uint8_t zeros[BLOCK_PAGE_SIZE];
    struct page_map map = {0};
    for (size_t page = 0, at = 0; at < length; page++, at += BLOCK_PAGE_SIZE)
        if (memcmp(block + at, zeros, MIN(BLOCK_PAGE_SIZE, length - at)) != 0)
            map.bits[page / 8] |= (uint8_t)(1U << page % 8);
    return map;
}

/* Moves the pages that have data to the front of the block. Returns their length. */
static size_t page_map_compact(const struct page_map *map, uint8_t *block, size_t length)
{
    size_t kept = 0;
    for (size_t at = 0; at < length; at += BLOCK_PAGE_SIZE) {
        const size_t size = page_map_has(map, at) ? MIN(BLOCK_PAGE_SIZE, length - at) : 0;
        if (kept != at)
            memmove(block + kept, block + at, size);
        kept += size;
    }
    return kept;
}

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
    const bool is_served = job_has(cursor->job, JOB_SOURCE);
    if (!is_served && !unfinished_puts_are_noted_on(fd))
        return 0;
    const struct put_record record = {cursor->job, fd, parent_dirs_parent(sources, cursor),
                                      cursor_label(cursor)};
    return unfinished_puts_check(&record, (struct extent){0, UNKNOWN_SIZE}, err);
}

/* Opens the file, to be read in order from `offset` on. Returns the descriptor, or -1. */
static int open_source(struct change_watch *watch, struct parent_dirs *sources,
                       struct cursor *cursor, uint64_t offset, struct error *err)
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

/* Reads exactly the next `length` bytes. */
static int read_source(struct change_watch *watch, struct cursor *cursor, uint8_t *data,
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

/* Fails if the file has changed since it was listed. */
static int close_source(struct change_watch *watch, struct cursor *cursor, struct error *err)
{
    /* Files in /proc report a size of 0 although they have content. */
    uint8_t more = 0;
    const bool unchanged = change_watch_is_unchanged(watch) &&
                           (cursor->entry.size > 0 || read(watch->fd, &more, 1) == 0);
    close(watch->fd);
    return unchanged ? 0 : change_watch_fail(cursor_label(cursor), err);
}

/* Escapes line breaks as sha256sum does. Each line is one write, so stripes cannot interleave. */
static int add_to_manifest(struct cursor *cursor, struct digest digest, struct error *err)
{
    const int manifest = cursor->job->fd[JOB_MANIFEST];
    if (manifest < 0)
        return 0;
    const char *path = cursor_path(cursor);
    const bool escapes = strpbrk(path, "\n\r") != NULL;
    char *line = xmalloc(2 * strlen(path) + 2 * sizeof(struct digest_text));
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

int pack_digest_file(struct parent_dirs *dirs, struct cursor *cursor, struct checksum *checksum,
                     bool is_source, struct error *err)
{
    struct change_watch watch = {0};
    const int fd =
        is_source ? open_source(&watch, dirs, cursor, 0, err) : open_entry(dirs, cursor, err);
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
        close_source(&watch, cursor, err);
    else
        close(fd);
    change_watch_close(&watch);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* The thread that reads each file that is split, because the stripes' digests cannot be combined.
 */
struct digester {
    const struct job *job;
    bool has_digest;
    struct digest last;
    struct error err;
};

static void *digest_split_files(void *context)
{
    struct digester *digester = context;
    struct error *err = &digester->err;
    struct parent_dirs sources = parent_dirs_of_sources(digester->job);
    struct cursor *cursor = cursor_open(digester->job, err);
    struct checksum checksum = {0};
    checksum_open(&checksum, err);
    while (err->kind == ERROR_NONE && cursor_next(cursor, err) > 0) {
        if (!cursor_is_split(cursor) ||
            pack_digest_file(&sources, cursor, &checksum, true, err) != 0)
            continue;
        digester->last = checksum_digest(&checksum);
        digester->has_digest = true;
        add_to_manifest(cursor, digester->last, err);
    }
    checksum_close(&checksum);
    parent_dirs_close(&sources);
    cursor_close(cursor);
    return NULL;
}

/*
 * To show progress, a chunk is sent once this many bytes are left out, even if it has only flags.
 */
#define MAX_LEFT_OUT_PER_CHUNK (64 * FILE_LIST_BLOCK)

struct packer {
    struct stripe *stripe;
    struct cursor *cursor;
    struct parent_dirs sources;
    bool in_extent, is_pipe;
    struct extent left;
    struct change_watch watch; /* which has the open file */
    struct reader pipe;
    bool digests_files; /* in addition to the copy loop's digest of the whole stripe */
    struct checksum file, block_sum;
    uint64_t plain_until; /* up to here, the extent is read straight into the chunks */
    uint64_t data_at;     /* see range_is_hole() */
    /* A block that is listed or sparse is read here first. Its page map goes right before it. */
    uint64_t blocks_to_compare;
    uint8_t *buffer, *block;
    size_t block_length;
    const uint8_t *unsent;
    size_t unsent_length;
};

/* Whether each file's own digest is needed, for a manifest or for the report. */
static bool wants_file_digests(const struct job *job)
{
    return job_has(job, JOB_MANIFEST) || job_reports_file_checksum(job);
}

/* Returns 0 after the last extent. */
static int open_extent(struct packer *packer, struct error *err)
{
    struct stripe *stripe = packer->stripe;
    const int result = cursor_next_extent(packer->cursor, stripe->index, &packer->left, err);
    if (result <= 0)
        return result;
    packer->in_extent = true;
    packer->is_pipe = packer->cursor->entry.kind == ENTRY_PIPE;
    packer->blocks_to_compare = lists_next_extent(stripe).count;
    packer->plain_until = packer->data_at = 0;
    if (packer->digests_files)
        checksum_reset(&packer->file);
    const struct job *job = stripe->job;
    const int opened = packer->is_pipe
                           ? reader_open(&packer->pipe, job->fd[JOB_INPUT], job->input_label, err)
                           : open_source(&packer->watch, &packer->sources, packer->cursor,
                                         packer->left.begin, err);
    return opened < 0 ? -1 : 1;
}

static int close_extent(struct packer *packer, struct error *err)
{
    packer->in_extent = false;
    if (!packer->is_pipe && close_source(&packer->watch, packer->cursor, err) != 0)
        return -1;
    if (!packer->digests_files || cursor_is_split(packer->cursor))
        return 0;
    packer->stripe->file_digest = checksum_digest(&packer->file);
    packer->stripe->has_file_digest = true;
    return add_to_manifest(packer->cursor, packer->stripe->file_digest, err);
}

static bool is_fully_read(const struct packer *packer)
{
    return packer->is_pipe ? packer->pipe.ended : packer->left.begin == packer->left.end;
}

static void add_to_digest(struct packer *packer, const uint8_t *data, size_t length)
{
    if (packer->digests_files && !cursor_is_split(packer->cursor))
        checksum_add(&packer->file, data, length);
}

static ssize_t read_some(struct packer *packer, uint8_t *data, size_t room, struct error *err)
{
    ssize_t count = (ssize_t)MIN(room, packer->left.end - packer->left.begin);
    if (packer->is_pipe)
        count = reader_read(&packer->pipe, &packer->stripe->loop.waits, data, room, err);
    else if (read_source(&packer->watch, packer->cursor, data, (size_t)count, err) != 0)
        return -1;
    if (count > 0)
        add_to_digest(packer, data, (size_t)count);
    packer->left.begin += (uint64_t)MAX(count, 0);
    return count;
}

/* This and pack_block() return 0 when a pipe has no more data for now. */
static int pack_plainly(struct packer *packer, struct fill_buffer *buffer, struct error *err)
{
    const size_t room =
        MIN(buffer->room - buffer->length, packer->plain_until - packer->left.begin);
    const ssize_t count = read_some(packer, buffer->data + buffer->length, room, err);
    if (count < 0)
        return -1;
    buffer->length += (size_t)count;
    return (size_t)count == room || is_fully_read(packer) ? 1 : 0;
}

static void add_flag(const struct packer *packer, struct fill_buffer *buffer, enum block_flag flag)
{
    buffer->data[buffer->length++] = (uint8_t)flag;
    packer->stripe->flag_bytes++;
}

static void leave_out(const struct packer *packer, uint64_t *total, uint64_t length)
{
    *total += length;
    copy_loop_count(&packer->stripe->loop, length);
}

static struct digest next_listed_digest(struct packer *packer)
{
    if (packer->blocks_to_compare == 0)
        return (struct digest){0};
    packer->blocks_to_compare--;
    return lists_next_digest(packer->stripe);
}

static void pack_hole(struct packer *packer, struct fill_buffer *buffer, size_t length)
{
    static uint8_t zeros[64 << 10];
    for (size_t done = 0; done < length; done += sizeof(zeros)) {
        add_to_digest(packer, zeros, MIN(sizeof(zeros), length - done));
        change_watch_add(&packer->watch, zeros, MIN(sizeof(zeros), length - done));
    }
    next_listed_digest(packer);
    add_flag(packer, buffer, BLOCK_HOLE);
    leave_out(packer, &packer->stripe->holes, length);
    packer->left.begin += length;
}

static void pack_pages(struct packer *packer, struct fill_buffer *buffer, size_t length)
{
    const struct page_map map = page_map_of(packer->block, length);
    const size_t kept = page_map_compact(&map, packer->block, length);
    add_flag(packer, buffer, BLOCK_PAGES);
    leave_out(packer, &packer->stripe->holes, length - kept);
    packer->stripe->flag_bytes += sizeof(map);
    packer->unsent = memcpy(packer->buffer, &map, sizeof(map));
    packer->unsent_length = sizeof(map) + kept;
}

static int pack_block(struct packer *packer, struct fill_buffer *buffer, struct error *err)
{
    const ssize_t count = read_some(packer, packer->block + packer->block_length,
                                    FILE_LIST_BLOCK - packer->block_length, err);
    if (count < 0)
        return -1;
    const size_t length = packer->block_length += (size_t)count;
    if (length < FILE_LIST_BLOCK && !is_fully_read(packer))
        return 0;
    packer->block_length = 0;
    if (length == 0)
        return 1;
    if (packer->blocks_to_compare > 0 &&
        digest_equals(next_listed_digest(packer),
                      checksum_of(&packer->block_sum, packer->block, length))) {
        add_flag(packer, buffer, BLOCK_KEEP);
        leave_out(packer, &packer->stripe->kept, length);
    } else if (cursor_is_sparse(packer->cursor)) {
        pack_pages(packer, buffer, length);
    } else {
        add_flag(packer, buffer, BLOCK_WHOLE);
        packer->unsent = packer->block;
        packer->unsent_length = length;
    }
    return 1;
}

static int begin_block(struct packer *packer, struct fill_buffer *buffer, struct error *err)
{
    const uint64_t begin = packer->left.begin;
    const uint64_t end = MIN(packer->left.end, begin + FILE_LIST_BLOCK);
    const bool is_sparse = cursor_is_sparse(packer->cursor);
    if (is_sparse && range_is_hole(packer->watch.fd, begin, end, &packer->data_at)) {
        pack_hole(packer, buffer, end - begin);
    } else if (is_sparse || packer->blocks_to_compare > 0) {
        return pack_block(packer, buffer, err);
    } else if (blocks_all_have_flags(packer->cursor)) {
        add_flag(packer, buffer, BLOCK_WHOLE);
        packer->plain_until = end;
    } else {
        packer->plain_until = packer->left.end;
    }
    return 1;
}

static void copy_unsent(struct packer *packer, struct fill_buffer *buffer)
{
    const size_t count = MIN(packer->unsent_length, buffer->room - buffer->length);
    memcpy(buffer->data + buffer->length, packer->unsent, count);
    buffer->length += count;
    packer->unsent += count;
    packer->unsent_length -= count;
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    (void)loop;
    struct packer *packer = self;
    const struct stripe *stripe = packer->stripe;
    const uint64_t limit = stripe->kept + stripe->holes + MAX_LEFT_OUT_PER_CHUNK;
    int result = 1;
    while (result > 0 && buffer->length < buffer->room && stripe->kept + stripe->holes < limit) {
        if (!packer->in_extent) {
            result = open_extent(packer, err);
            buffer->boundary = result == 0 ? BOUNDARY_END : BOUNDARY_NONE;
        } else if (packer->unsent_length > 0) {
            copy_unsent(packer, buffer);
        } else if (is_fully_read(packer)) {
            result = close_extent(packer, err) != 0 ? -1 : 1;
        } else if (packer->left.begin < packer->plain_until) {
            result = pack_plainly(packer, buffer, err);
        } else {
            result = begin_block(packer, buffer, err);
        }
    }
    return result < 0 ? -1 : 0;
}

static int pack_share(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    /* In this case the payload is exactly the file, so the copy loop's digest is the file's. */
    const bool verbatim =
        job->is_one_file && !job->policy.resumes && !job->has_holes && !job_has(job, JOB_MANIFEST);
    uint8_t *buffer = xmalloc(sizeof(struct page_map) + FILE_LIST_BLOCK);
    struct packer packer = {.stripe = stripe,
                            .cursor = cursor_open(job, err),
                            .sources = parent_dirs_of_sources(job),
                            .digests_files = wants_file_digests(job) && !verbatim,
                            .buffer = buffer,
                            .block = buffer + sizeof(struct page_map)};
    const struct source source = {fill, &packer};
    if (packer.cursor != NULL && checksum_open(&packer.file, err) == 0 &&
        checksum_open(&packer.block_sum, err) == 0)
        copy_loop_run(&stripe->loop, &source, NULL, err);
    change_watch_close(&packer.watch);
    checksum_close(&packer.file);
    checksum_close(&packer.block_sum);
    parent_dirs_close(&packer.sources);
    cursor_close(packer.cursor);
    free(buffer);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int pack_files(struct stripe *stripe, struct error *err)
{
    /* It must outlive this call, because a failing runner does not join the thread. */
    static struct digester digester;
    pthread_t thread;
    if (stripe->index > 0 || stripe->job->stripes == 1 || !wants_file_digests(stripe->job))
        return pack_share(stripe, err);
    digester.job = stripe->job;
    if (pthread_create(&thread, NULL, digest_split_files, &digester) != 0)
        return fail(err, ERROR_SYSTEM, "cannot start a thread");
    if (pack_share(stripe, err) != 0)
        return -1;
    pthread_join(thread, NULL);
    if (digester.err.kind != ERROR_NONE)
        return error_copy(err, &digester.err);
    if (digester.has_digest) {
        stripe->file_digest = digester.last;
        stripe->has_file_digest = true;
    }
    return 0;
}
