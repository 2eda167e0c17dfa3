#include "src/transfer/packer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/transfer/block_list.h"
#include "src/transfer/blocks.h"
#include "src/transfer/reader.h"
#include "src/transfer/source_file.h"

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
    uint64_t data_at;     /* see blocks_are_hole() */
    /* A block that is listed or sparse is read here first. Its page map goes right before it. */
    uint64_t blocks_to_compare;
    uint8_t *buffer, *block;
    size_t block_length;
    const uint8_t *unsent;
    size_t unsent_length;
};

bool packer_wants_file_digests(const struct job *job)
{
    return job->fd[JOB_MANIFEST] != 0 || job_reports_file_checksum(job);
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
    packer->blocks_to_compare = block_list_next_extent(stripe).count;
    packer->plain_until = packer->data_at = 0;
    if (packer->digests_files)
        checksum_reset(&packer->file);
    if (packer->is_pipe)
        return reader_open(&packer->pipe, stripe->job->fd[JOB_INPUT], stripe->job->input_label,
                           err) != 0
                   ? -1
                   : 1;
    return source_file_open(&packer->watch, &packer->sources, packer->cursor, packer->left.begin,
                            err) < 0
               ? -1
               : 1;
}

static int close_extent(struct packer *packer, struct error *err)
{
    packer->in_extent = false;
    if (!packer->is_pipe && source_file_close(&packer->watch, packer->cursor, err) != 0)
        return -1;
    if (!packer->digests_files || cursor_is_split(packer->cursor))
        return 0;
    packer->stripe->file_digest = checksum_digest(&packer->file);
    packer->stripe->has_file_digest = true;
    return source_file_add_to_manifest(packer->cursor, packer->stripe->file_digest, err);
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
    copy_loop_count(&packer->stripe->loop, length);
}

static struct digest next_listed_digest(struct packer *packer)
{
    if (packer->blocks_to_compare == 0)
        return (struct digest){0};
    packer->blocks_to_compare--;
    return block_list_next_digest(packer->stripe);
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
    if (is_sparse && blocks_are_hole(packer->watch.fd, begin, end, &packer->data_at)) {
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

int packer_run(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    /* In this case the payload is exactly the file, so the copy loop's digest is the file's. */
    const bool verbatim =
        job->is_one_file && !job->resumes && !job->has_holes && job->fd[JOB_MANIFEST] == 0;
    uint8_t *buffer = malloc(sizeof(struct page_map) + FILE_LIST_BLOCK);
    struct packer packer = {.stripe = stripe,
                            .cursor = cursor_open(job, err),
                            .sources = parent_dirs_of_sources(job),
                            .digests_files = packer_wants_file_digests(job) && !verbatim,
                            .buffer = buffer,
                            .block = buffer == NULL ? NULL : buffer + sizeof(struct page_map)};
    const struct source source = {fill, &packer};
    if (buffer == NULL)
        error_set(err, ERROR_SYSTEM, "out of memory");
    else if (packer.cursor != NULL && checksum_open(&packer.file, err) == 0 &&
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
