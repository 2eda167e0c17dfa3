/* Writes what files.c has packed to the listed files, in the partial directory. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/fs/commit.h"
#include "src/fs/metadata.h"
#include "src/fs/partial_tree.h"
#include "src/transfer/blocks.h"
#include "src/transfer/io.h"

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
    fd_close(unpacker->old_fd);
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
