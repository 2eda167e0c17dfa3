/* The contents of the listed files go back to back, so that small files share a chunk. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/fs/split_checksum.h"
#include "src/transfer/blocks.h"
#include "src/transfer/io.h"
#include "src/transfer/live.h"
#include "src/transfer/stripe.h"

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

_Static_assert((EXTENT_BLOCKS + 1) * FILE_LIST_BLOCK <= SPLIT_CHECKSUM_MAX_EXTENT,
               "the sums of an extent must fit their slot");

/* A stripe that is too far ahead of another looks again after this time. */
#define WAIT_FOR_STRIPES_NS (500 * NS_PER_US)

/*
 * To show progress, a chunk is sent once this many bytes are left out, even if it has only flags.
 */
#define MAX_LEFT_OUT_PER_CHUNK (64 * FILE_LIST_BLOCK)

struct packer {
    struct stripe *stripe;
    struct cursor *cursor;
    struct parent_dirs sources;
    bool in_file, in_extent, is_pipe;
    bool has_sent_share; /* so the receiver awaits no more of this file */
    uint64_t number;     /* of the extent in its file */
    struct extent left;
    struct change_watch watch; /* which has the open file */
    struct reader pipe;
    bool digests_files; /* in addition to the copy loop's digest of the whole stripe */
    struct checksum file, block_sum;
    bool sums; /* the file is split, so its digest comes from `split` */
    struct split_checksum split;
    uint64_t earlier_extents; /* of all split files before this one */
    int timer;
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

/* Returns 0 after the last file. */
static int open_to_read(struct packer *packer, struct error *err)
{
    struct stripe *stripe = packer->stripe;
    const struct job *job = stripe->job;
    const int result = cursor_next_share(packer->cursor, stripe->index, &packer->number, err);
    if (result <= 0)
        return result;
    packer->in_file = true;
    packer->has_sent_share = packer->cursor->entry.size == 0;
    packer->is_pipe = packer->cursor->entry.kind == ENTRY_PIPE;
    packer->blocks_to_compare = next_listed_blocks(stripe).count;
    packer->plain_until = packer->data_at = 0;
    packer->sums = packer->digests_files && cursor_is_split(packer->cursor);
    if (packer->digests_files)
        checksum_reset(&packer->file);
    if (packer->sums && packer->timer < 0 &&
        ((packer->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
         split_checksum_open(&packer->split, job->fd[JOB_SUMS], job->stripes) != 0))
        return fail(err, ERROR_SYSTEM, "cannot share memory for the checksum: %m");
    const int opened = packer->is_pipe ? reader_open(&packer->pipe, job, err)
                                       : source_file_open(&packer->watch, &packer->sources,
                                                          packer->cursor, 0, err);
    return opened < 0 ? -1 : 1;
}

/* Blocking here would count as work on files, and so hide a stall of the stripe that is behind. */
static int wait_for_stripes(const struct packer *packer)
{
    const struct itimerspec soon = {.it_value.tv_nsec = WAIT_FOR_STRIPES_NS};
    timerfd_settime(packer->timer, 0, &soon, NULL);
    waits_add(&packer->stripe->loop.waits, packer->timer, POLLIN);
    return 0;
}

/* This and end_extent() return 0 while they wait for another stripe. */
static int begin_extent(struct packer *packer)
{
    const struct extent extent = cursor_extent(packer->cursor, packer->number);
    if (packer->sums &&
        !split_checksum_begin(&packer->split, packer->earlier_extents + packer->number,
                              extent.end - extent.begin, extent.end == packer->cursor->entry.size))
        return wait_for_stripes(packer);
    packer->in_extent = true;
    packer->left = extent;
    source_file_seek(&packer->watch, extent.begin);
    return 1;
}

static int end_extent(struct packer *packer, struct error *err)
{
    struct stripe *stripe = packer->stripe;
    struct cursor *cursor = packer->cursor;
    const bool is_last = packer->number + 1 == cursor_extent_count(cursor);
    if (packer->sums && !is_last)
        split_checksum_end(&packer->split);
    else if (packer->sums && !split_checksum_finish(&packer->split, &stripe->file_digest))
        return wait_for_stripes(packer);
    packer->in_extent = false;
    packer->in_file = cursor_share_goes_on(cursor, packer->number);
    if (packer->in_file) {
        packer->number += stripe->job->stripes;
        return 1;
    }
    packer->has_sent_share = true;
    packer->earlier_extents += packer->sums ? cursor_extent_count(cursor) : 0;
    if (!packer->is_pipe && source_file_close(&packer->watch, cursor, packer->number, err) != 0)
        return -1;
    if (!packer->digests_files || !is_last)
        return 1;
    if (!packer->sums)
        stripe->file_digest = checksum_digest(&packer->file);
    stripe->has_file_digest = true;
    return add_to_manifest(cursor, stripe->file_digest, err) != 0 ? -1 : 1;
}

static bool is_fully_read(const struct packer *packer)
{
    return packer->is_pipe ? packer->pipe.ended : packer->left.begin == packer->left.end;
}

static void add_to_digest(struct packer *packer, const uint8_t *data, size_t length)
{
    if (packer->sums)
        split_checksum_add(&packer->split, data, length);
    else if (packer->digests_files)
        checksum_add(&packer->file, data, length);
}

static ssize_t read_some(struct packer *packer, uint8_t *data, size_t room, struct error *err)
{
    ssize_t count = (ssize_t)MIN(room, packer->left.end - packer->left.begin);
    if (packer->is_pipe)
        count = reader_read(&packer->pipe, &packer->stripe->loop.waits, data, room, err);
    else if (source_file_read(&packer->watch, packer->cursor, data, (size_t)count, err) != 0)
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
    copy_loop_count_left_out(&packer->stripe->loop, length);
}

static struct digest next_listed_digest(struct packer *packer)
{
    if (packer->blocks_to_compare == 0)
        return (struct digest){0};
    packer->blocks_to_compare--;
    return blocks_read_digest(packer->stripe->blocks);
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

/* Turns a miss into a note. A boundary tells the receiver that the rest of the file is not coming.
 */
static int give_up_file(struct packer *packer, struct fill_buffer *buffer, struct error *err)
{
    const enum miss miss = packer->watch.miss;
    if (miss == MISS_NONE || !packer->stripe->job->policy.is_live)
        return -1;
    *err = (struct error){0};
    source_file_drop(&packer->watch);
    while (packer->blocks_to_compare > 0)
        next_listed_digest(packer);
    buffer->boundary = packer->has_sent_share ? BOUNDARY_NONE : BOUNDARY_MESSAGE;
    packer->in_file = packer->in_extent = false;
    packer->watch.miss = MISS_NONE;
    packer->stripe->misses++;
    return live_note_miss(packer->cursor, miss, err) != 0 ? -1 : packer->has_sent_share;
}

static int pack_chunk(void *self, struct copy_loop *loop, struct fill_buffer *buffer,
                      struct error *err)
{
    (void)loop;
    struct packer *packer = self;
    const struct stripe *stripe = packer->stripe;
    const uint64_t limit = stripe->kept + stripe->holes + MAX_LEFT_OUT_PER_CHUNK;
    int result = 1;
    while (result > 0 && buffer->length < buffer->room && stripe->kept + stripe->holes < limit) {
        if (!packer->in_file) {
            result = open_to_read(packer, err);
            buffer->boundary = result == 0 ? BOUNDARY_END : BOUNDARY_NONE;
        } else if (!packer->in_extent) {
            result = begin_extent(packer);
        } else if (packer->unsent_length > 0) {
            copy_unsent(packer, buffer);
        } else if (is_fully_read(packer)) {
            result = end_extent(packer, err);
        } else if (packer->left.begin < packer->plain_until) {
            result = pack_plainly(packer, buffer, err);
        } else {
            result = begin_block(packer, buffer, err);
        }
        if (result < 0)
            result = give_up_file(packer, buffer, err);
    }
    return result < 0 ? -1 : 0;
}

/* Sends the stripe's share, and adds each file to the manifest if there is one. */
int files_pack(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    /* In this case the payload is exactly the file, so the copy loop's digest is the file's. */
    const bool verbatim = job->is_one_file && job->stripes == 1 && !job->policy.resumes &&
                          !job->has_holes && !job_has(job, JOB_MANIFEST);
    uint8_t *buffer = xmalloc(sizeof(struct page_map) + FILE_LIST_BLOCK);
    struct packer packer = {.stripe = stripe,
                            .cursor = cursor_open(job, err),
                            .sources = parent_dirs_of_sources(job),
                            .digests_files = wants_file_digests(job) && !verbatim,
                            .timer = -1,
                            .buffer = buffer,
                            .block = buffer + sizeof(struct page_map)};
    const struct source source = {pack_chunk, &packer,
                                  .skips_digest = !verbatim || !job_reports_file_checksum(job)};
    if (packer.cursor != NULL)
        copy_loop_run(&stripe->loop, &source, NULL, err);
    change_watch_close(&packer.watch);
    checksum_close(&packer.file);
    split_checksum_close(&packer.split);
    fd_close(packer.timer);
    checksum_close(&packer.block_sum);
    parent_dirs_close(&packer.sources);
    cursor_close(packer.cursor);
    free(buffer);
    return err->kind == ERROR_NONE ? 0 : -1;
}
