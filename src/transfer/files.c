/* The contents of the listed files go back to back, so that small files share a chunk. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/fs/commit.h"
#include "src/fs/metadata.h"
#include "src/fs/partial_tree.h"
#include "src/fs/split_checksum.h"
#include "src/transfer/io.h"
#include "src/transfer/live.h"
#include "src/transfer/stripe.h"

/*
 * A block that may be left out, in whole or in part, is sent with a flag before it. This applies to
 * each block in the receiver's block list, to all blocks of a sparse file, and to all blocks in a
 * chain that resumes.
 */
enum block_flag {
    BLOCK_KEEP = 'k',  /* the receiver has it */
    BLOCK_WHOLE = 'r', /* all of it follows */
    BLOCK_HOLE = 'h',  /* it is all zeros */
    BLOCK_PAGES = 'p', /* a page map follows, and then the pages that are not all zeros */
};

enum {
    BLOCK_PAGE_SIZE = 4096
};

struct page_map {
    uint8_t bits[FILE_LIST_BLOCK / BLOCK_PAGE_SIZE / 8];
};

/* Goes on to the next share in the list of blocks. Nothing is listed when not resuming. */
static struct listed_blocks next_listed_blocks(const struct stripe *stripe)
{
    if (stripe->blocks == NULL)
        return (struct listed_blocks){0};
    const uint64_t count = blocks_read_count(stripe->blocks, 0);
    return (struct listed_blocks){
        count == NOT_NEEDED ? 0 : count,
        stripe->job->role == ROLE_UNPACK ? blocks_read_count(stripe->blocks, 0) : 0};
}

static bool blocks_all_have_flags(const struct cursor *cursor)
{
    return cursor_is_sparse(cursor) ||
           (cursor->job->policy.in_chain && cursor->job->policy.resumes);
}

/* Whether the page at this offset in the file, or in the block, has data. */
static bool page_map_has(const struct page_map *map, uint64_t offset)
{
    const size_t page = offset % FILE_LIST_BLOCK / BLOCK_PAGE_SIZE;
    return (map->bits[page / 8] >> page % 8 & 1) != 0;
}

static struct page_map page_map_of(const uint8_t *block, size_t length)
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

struct unpacker {
    struct stripe *stripe;
    struct cursor *cursor;
    struct partial_tree partial;
    bool in_file;
    uint64_t number; /* of the extent in that file */
    int fd;          /* -1 if the file is only for other receivers */
    int old_fd;      /* the file that is being replaced, once a block has come from it; else -1 */
    struct extent left;
    struct listed_blocks listed; /* that are still to come */
    uint64_t earlier_size;       /* of what an earlier attempt left */
    struct write_behind behind;
    /* The block whose flag came last. */
    uint64_t block_end;
    bool has_map;
    struct page_map map;
    size_t map_missing; /* bytes */
    /* For the blocks of the old file. */
    uint8_t *block;
    struct checksum block_sum;
};

static int cannot_write(struct unpacker *unpacker, struct error *err)
{
    const int cause = errno;
    error_set(err, ERROR_SYSTEM, "cannot write %s: %m", cursor_label(unpacker->cursor));
    job_advise_on_room(unpacker->stripe->job, cause, err);
    return -1;
}

static int fail_damaged(struct error *err)
{
    return fail(err, ERROR_INTEGRITY, "the data that arrived differs from what was sent");
}

/* Returns 0 after the last file. */
static int open_to_write(struct unpacker *unpacker, struct error *err)
{
    const struct stripe *stripe = unpacker->stripe;
    const struct cursor *cursor = unpacker->cursor;
    const int result = cursor_next_share(unpacker->cursor, stripe->index, &unpacker->number, err);
    if (result <= 0)
        return result;
    const bool may_be_begun = stripe->job->policy.resumes && stripe->job->has_partial_data;
    unpacker->in_file = true;
    unpacker->left = cursor_extent(cursor, unpacker->number);
    unpacker->listed = next_listed_blocks(stripe);
    unpacker->block_end = unpacker->earlier_size = 0;
    unpacker->behind =
        (struct write_behind){.others = cursor_is_split(cursor) ? stripe->job->stripes - 1 : 0};
    if (!entry_is_written(&cursor->entry))
        return 1;
    unpacker->fd = parent_dirs_open(
        &unpacker->partial.hidden, cursor,
        O_WRONLY | O_CREAT | (may_be_begun || cursor_is_split(cursor) ? 0 : O_EXCL), 0600);
    if (unpacker->fd >= 0 && may_be_begun)
        unpacker->earlier_size = (uint64_t)lseek(unpacker->fd, 0, SEEK_END);
    return unpacker->fd < 0 ? cannot_write(unpacker, err) : 1;
}

static int finish_file(struct unpacker *unpacker, int fd, struct error *err)
{
    struct cursor *cursor = unpacker->cursor;
    const struct entry *entry = &cursor->entry;
    /* An earlier attempt may have left a longer file. A hole at the end leaves a shorter one. */
    const bool is_tail = entry->kind == ENTRY_PIPE || unpacker->left.end == entry->size;
    if (is_tail && (unpacker->earlier_size > 0 || cursor_is_sparse(cursor)) &&
        ftruncate(fd, (off_t)unpacker->left.begin) != 0)
        return cannot_write(unpacker, err);
    const struct copy copy =
        metadata_copy_in(parent_dirs_parent(&unpacker->partial.hidden, cursor), cursor);
    survey_mark_new(copy.parent, cursor);
    const char *failed = commit_sets_attributes(cursor) ? NULL : metadata_apply(&copy, fd);
    if (failed != NULL)
        return fail(err, ERROR_SYSTEM, "cannot %s %s: %m", failed, cursor_label(cursor));
    return commit_sync_file(cursor->job, fd) == 0 ? 0 : cannot_write(unpacker, err);
}

static int close_after_writing(struct unpacker *unpacker, struct error *err)
{
    const int fd = unpacker->fd;
    unpacker->in_file = false;
    if (unpacker->old_fd >= 0)
        close(unpacker->old_fd);
    unpacker->fd = unpacker->old_fd = -1;
    if (fd < 0)
        return 0;
    const int result = finish_file(unpacker, fd, err);
    return close(fd) != 0 ? cannot_write(unpacker, err) : result;
}

/* Closes and skips complete extents. Returns 1 at an extent that expects more data. */
static int find_incomplete_extent(struct unpacker *unpacker, struct error *err)
{
    int result = 1;
    while (result > 0 && (!unpacker->in_file || unpacker->left.begin == unpacker->left.end)) {
        if (!unpacker->in_file) {
            result = open_to_write(unpacker, err);
        } else if (cursor_share_goes_on(unpacker->cursor, unpacker->number)) {
            unpacker->number += unpacker->stripe->job->stripes;
            unpacker->left = cursor_extent(unpacker->cursor, unpacker->number);
        } else if (close_after_writing(unpacker, err) != 0) {
            return -1;
        }
    }
    return result;
}

static int write_at(struct unpacker *unpacker, const uint8_t *data, size_t length, uint64_t offset,
                    struct error *err)
{
    struct write_behind *behind = job_syncs(unpacker->stripe->job) ? &unpacker->behind : NULL;
    if (writer_write_at(unpacker->fd, data, length, offset, behind) != 0)
        return cannot_write(unpacker, err);
    return 0;
}

/* Skips bytes that the sender has left out. */
static void advance(struct unpacker *unpacker, uint64_t *total, uint64_t length)
{
    unpacker->left.begin += length;
    *total += unpacker->fd < 0 ? 0 : length;
    copy_loop_count_left_out(&unpacker->stripe->loop, length);
}

/* Returns where the pages from `at` on stop having data, or stop lacking it. */
static uint64_t end_of_run(const struct page_map *map, uint64_t at, uint64_t end, bool has_data)
{
    while (at < end && page_map_has(map, at) == has_data)
        at = MIN(end, (at / BLOCK_PAGE_SIZE + 1) * BLOCK_PAGE_SIZE);
    return at;
}

static void skip_holes(struct unpacker *unpacker)
{
    const uint64_t at = unpacker->left.begin;
    if (unpacker->has_map && unpacker->map_missing == 0)
        advance(unpacker, &unpacker->stripe->holes,
                end_of_run(&unpacker->map, at, unpacker->block_end, false) - at);
}

/* An earlier attempt may have left data where the block now has holes. */
static int clear_block(struct unpacker *unpacker, size_t length, struct error *err)
{
    static uint8_t zeros[FILE_LIST_BLOCK];
    const uint64_t at = unpacker->left.begin;
    if (at >= unpacker->earlier_size ||
        fallocate(unpacker->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at,
                  (off_t)length) == 0)
        return 0;
    return write_at(unpacker, zeros, length, at, err);
}

/* The old file is checked again as it is copied, since it may have changed after it was listed. */
static int copy_old_block(struct unpacker *unpacker, size_t length, struct digest listed,
                          struct error *err)
{
    const uint64_t begin = unpacker->left.begin;
    const uint8_t *block = unpacker->block;
    if (unpacker->old_fd < 0)
        unpacker->old_fd =
            parent_dirs_open(&unpacker->partial.final, unpacker->cursor, O_RDONLY | O_NONBLOCK, 0);
    const bool is_shared = file_system_share_range(unpacker->old_fd, unpacker->fd, begin, length);
    if (pread(unpacker->old_fd, unpacker->block, length, (off_t)begin) != (ssize_t)length ||
        !digest_equals(listed, checksum_of(&unpacker->block_sum, block, length)))
        return fail(err, ERROR_SYSTEM,
                    "%s changed on " THIS_END
                    " while it was being replaced; try again when nothing is writing to it",
                    cursor_label(unpacker->cursor));
    if (is_shared)
        return 0;
    if (!cursor_is_sparse(unpacker->cursor))
        return write_at(unpacker, block, length, begin, err);
    const struct page_map map = page_map_of(block, length);
    int result = clear_block(unpacker, length, err);
    for (uint64_t at = 0, end = 0; result == 0 && at < length; at = end) {
        at = end_of_run(&map, at, length, false);
        end = end_of_run(&map, at, length, true);
        result = write_at(unpacker, block + at, end - at, begin + at, err);
    }
    return result;
}

static int take_flag(struct unpacker *unpacker, uint8_t flag, struct error *err)
{
    struct listed_blocks *listed = &unpacker->listed;
    const size_t length = MIN(FILE_LIST_BLOCK, unpacker->left.end - unpacker->left.begin);
    const bool is_listed = listed->count > 0;
    const bool is_in_old_file = unpacker->fd >= 0 && listed->in_partial == 0;
    const struct digest digest =
        is_listed ? blocks_read_digest(unpacker->stripe->blocks) : (struct digest){0};
    listed->count -= is_listed;
    listed->in_partial -= listed->in_partial > 0;
    unpacker->block_end = unpacker->left.begin + length;
    unpacker->has_map = flag == BLOCK_HOLE || flag == BLOCK_PAGES;
    if (flag == BLOCK_KEEP && (is_listed || unpacker->fd < 0)) {
        if (is_in_old_file && copy_old_block(unpacker, length, digest, err) != 0)
            return -1;
        advance(unpacker, &unpacker->stripe->kept, length);
        return 0;
    }
    if (!unpacker->has_map || !cursor_is_sparse(unpacker->cursor))
        return flag == BLOCK_WHOLE ? 0 : fail_damaged(err);
    unpacker->map = (struct page_map){0};
    unpacker->map_missing = flag == BLOCK_PAGES ? sizeof(unpacker->map) : 0;
    return clear_block(unpacker, length, err);
}

static ssize_t take_data(struct unpacker *unpacker, const uint8_t *data, size_t length,
                         struct error *err)
{
    struct extent *left = &unpacker->left;
    const bool in_block = left->begin < unpacker->block_end;
    const uint64_t end = !in_block ? left->end
                         : unpacker->has_map
                             ? end_of_run(&unpacker->map, left->begin, unpacker->block_end, true)
                             : unpacker->block_end;
    const size_t count = MIN(length, end - left->begin);
    if (unpacker->fd >= 0 && write_at(unpacker, data, count, left->begin, err) != 0)
        return -1;
    unpacker->stripe->written += unpacker->fd < 0 ? 0 : count;
    left->begin += count;
    return (ssize_t)count;
}

static ssize_t unpack_chunk(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                            struct error *err)
{
    (void)loop;
    struct unpacker *unpacker = self;
    ssize_t count = 1;
    if (find_incomplete_extent(unpacker, err) <= 0)
        return fail(err, ERROR_INTEGRITY, "more data arrived than the listed files contain");
    if (unpacker->map_missing > 0) {
        count = (ssize_t)MIN(length, unpacker->map_missing);
        memcpy(unpacker->map.bits + sizeof(unpacker->map) - unpacker->map_missing, data,
               (size_t)count);
        unpacker->map_missing -= (size_t)count;
    } else if (unpacker->left.begin >= unpacker->block_end &&
               (unpacker->listed.count > 0 || blocks_all_have_flags(unpacker->cursor))) {
        count = take_flag(unpacker, data[0], err) != 0 ? -1 : 1;
    } else {
        count = take_data(unpacker, data, length, err);
    }
    skip_holes(unpacker);
    return count;
}

/* What has arrived of it stays, for the next round to use or to remove. */
static int drop_file(struct unpacker *unpacker, struct error *err)
{
    if (!unpacker->stripe->job->policy.is_live || find_incomplete_extent(unpacker, err) <= 0)
        return fail_damaged(err);
    for (; unpacker->listed.count > 0; unpacker->listed.count--)
        blocks_read_digest(unpacker->stripe->blocks);
    return close_after_writing(unpacker, err) != 0 ? -1 : 1;
}

static int unpack_end(void *self, struct copy_loop *loop, enum boundary boundary, struct error *err)
{
    (void)loop;
    struct unpacker *unpacker = self;
    if (boundary != BOUNDARY_END)
        return drop_file(unpacker, err);
    const int found = find_incomplete_extent(unpacker, err);
    if (found > 0 && unpacker->left.end != UNKNOWN_SIZE)
        return fail(err, ERROR_INTEGRITY, "%s arrived incomplete", cursor_label(unpacker->cursor));
    return found < 0 || (found > 0 && close_after_writing(unpacker, err) != 0) ? -1 : 1;
}

/* Splits what arrives into the listed files, in the partial directory. */
int files_unpack(struct stripe *stripe, struct error *err)
{
    struct unpacker unpacker = {stripe, cursor_open(stripe->job, err), .fd = -1, .old_fd = -1,
                                .block = xmalloc(FILE_LIST_BLOCK)};
    const struct sink sink = {unpack_chunk, unpack_end, &unpacker};
    partial_tree_open(&unpacker.partial, stripe->job->fd[JOB_PARTIAL], stripe->job->fd[JOB_TARGET]);
    if (unpacker.cursor != NULL)
        copy_loop_run(&stripe->loop, NULL, &sink, err);
    checksum_close(&unpacker.block_sum);
    partial_tree_close(&unpacker.partial);
    cursor_close(unpacker.cursor);
    free(unpacker.block);
    return err->kind == ERROR_NONE ? 0 : -1;
}
