#include "src/transfer/blocks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/transfer/io.h"

static const char blocks_label[] = "the list of what has arrived";

struct block_hasher {
    FILE *list;
    struct cursor *cursor;
    struct partial_tree partial;
    struct checksum checksum;
    uint8_t *block;
};

/* A file that a share's blocks may come from. */
struct basis {
    int fd;
    uint64_t blocks, data_at;
};

static struct basis open_basis(struct parent_dirs *dirs, const struct cursor *cursor,
                               uint64_t first)
{
    struct basis basis = {.fd = parent_dirs_open(dirs, cursor, O_RDONLY | O_NONBLOCK, 0)};
    struct stat status;
    if (basis.fd < 0 || fstat(basis.fd, &status) != 0 || !S_ISREG(status.st_mode))
        return basis;
    const uint64_t size = (uint64_t)status.st_size;
    for (uint64_t number = first; number < cursor_extent_count(cursor);
         number += cursor->job->stripes) {
        const struct extent extent = cursor_extent(cursor, number);
        if (size < extent.end) {
            basis.blocks += (size - MIN(size, extent.begin)) / FILE_LIST_BLOCK;
            break;
        }
        basis.blocks += howmany(extent.end - extent.begin, FILE_LIST_BLOCK);
    }
    return basis;
}

/* For a small file that has changed, sending it is faster than comparing it. */
static bool may_reuse_target(const struct cursor *cursor)
{
    const struct job *job = cursor->job;
    return cursor->entry.kind == ENTRY_FILE && (cursor->entry.flags & ENTRY_SUCCESSOR) == 0 &&
           (job->has_merged_part ||
            (job->policy.skips_unchanged && cursor->entry.size > FILE_LIST_BLOCK));
}

/* A block that cannot be read is sent again. A hole costs less to send than to read. */
static struct digest digest_block(struct block_hasher *hasher, struct basis *basis, uint64_t begin,
                                  uint64_t end)
{
    const size_t length = end - begin;
    if ((cursor_is_sparse(hasher->cursor) &&
         range_is_hole(basis->fd, begin, end, &basis->data_at)) ||
        pread(basis->fd, hasher->block, length, (off_t)begin) != (ssize_t)length)
        return (struct digest){0};
    return checksum_of(&hasher->checksum, hasher->block, length);
}

static void list_share(struct block_hasher *hasher, uint64_t number)
{
    const struct cursor *cursor = hasher->cursor;
    const bool is_written = entry_is_written(&cursor->entry);
    struct basis partial = {.fd = -1};
    struct basis old = {.fd = -1};
    if (is_written && cursor->job->has_partial_data)
        partial = open_basis(&hasher->partial.hidden, cursor, number);
    if (is_written && may_reuse_target(cursor))
        old = open_basis(&hasher->partial.final, cursor, number);
    const struct listed_blocks listed = {is_written ? MAX(partial.blocks, old.blocks) : NOT_NEEDED,
                                         partial.blocks};
    fwrite(&listed, sizeof(listed), 1, hasher->list);
    struct extent left = cursor_extent(cursor, number);
    for (uint64_t i = 0; is_written && i < listed.count; i++) {
        if (left.begin == left.end)
            left = cursor_extent(cursor, number += cursor->job->stripes);
        const uint64_t begin = left.begin;
        left.begin = MIN(left.end, begin + FILE_LIST_BLOCK);
        const struct digest digest =
            digest_block(hasher, i < partial.blocks ? &partial : &old, begin, left.begin);
        fwrite(&digest, sizeof(digest), 1, hasher->list);
    }
    fd_close(partial.fd);
    fd_close(old.fd);
}

static int hash_blocks(const struct stripe *stripe, struct error *err)
{
    struct block_hasher hasher = {stripe->blocks, cursor_open(stripe->job, err),
                                  .block = xmalloc(FILE_LIST_BLOCK)};
    uint64_t first = 0;
    partial_tree_open(&hasher.partial, stripe->job->fd[JOB_PARTIAL], stripe->job->fd[JOB_TARGET]);
    int result = hasher.cursor == NULL ? -1 : 1;
    while (result > 0 &&
           (result = cursor_next_share(hasher.cursor, stripe->index, &first, err)) > 0)
        list_share(&hasher, first);
    partial_tree_close(&hasher.partial);
    cursor_close(hasher.cursor);
    checksum_close(&hasher.checksum);
    free(hasher.block);
    return result != 0 ? -1 : scratch_rewind(stripe->blocks, err);
}

/* `next` is empty at the end of a chain, and then nobody after this receiver needs anything. */
static void merge_lists(FILE *merged, FILE *own, FILE *next)
{
    for (struct listed_blocks listed; fread(&listed, sizeof(listed), 1, own) == 1;) {
        const uint64_t next_count = blocks_read_count(next, NOT_NEEDED);
        const uint64_t count = MIN(listed.count, next_count);
        const uint64_t own_digests = listed.count == NOT_NEEDED ? 0 : listed.count;
        const uint64_t next_digests = next_count == NOT_NEEDED ? 0 : next_count;
        fwrite(&count, sizeof(count), 1, merged);
        for (uint64_t i = 0; i < own_digests || (i < next_digests && !feof(next)); i++) {
            struct digest digest = i < own_digests ? blocks_read_digest(own) : (struct digest){0};
            const struct digest other = i < next_digests ? blocks_read_digest(next) : digest;
            if (i >= own_digests)
                digest = other;
            else if (!digest_equals(digest, other))
                digest = (struct digest){0};
            if (i < count)
                fwrite(&digest, sizeof(digest), 1, merged);
        }
    }
}

/* `next` and `merged` are empty scratch files. */
static int pass_blocks_on(struct stripe *stripe, FILE *next, FILE *merged, struct error *err)
{
    if (stripe->loop.onward != NULL &&
        scratch_receive(&stripe->next, fileno(next), FILE_LIST_MAX_BYTES, blocks_label, err) != 0)
        return -1;
    merge_lists(merged, stripe->blocks, next);
    if (scratch_rewind(merged, err) != 0 || scratch_rewind(stripe->blocks, err) != 0)
        return -1;
    return scratch_send(&stripe->loop, fileno(merged), err);
}

static int send_blocks(struct stripe *stripe, struct error *err)
{
    FILE *next = scratch_open(err);
    FILE *merged = scratch_open(err);
    if (err->kind == ERROR_NONE && hash_blocks(stripe, err) == 0)
        pass_blocks_on(stripe, next, merged, err);
    if (next != NULL)
        fclose(next);
    if (merged != NULL)
        fclose(merged);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int agree_on_blocks(struct stripe *stripe, struct error *err)
{
    if (stripe->blocks != NULL)
        fclose(stripe->blocks);
    stripe->blocks = scratch_open(err);
    if (stripe->blocks == NULL)
        return -1;
    if (stripe->job->role == ROLE_UNPACK)
        return send_blocks(stripe, err);
    return scratch_receive(&stripe->loop, fileno(stripe->blocks), FILE_LIST_MAX_BYTES, blocks_label,
                           err);
}

struct listed_blocks next_listed_blocks(const struct stripe *stripe)
{
    if (stripe->blocks == NULL)
        return (struct listed_blocks){0};
    const uint64_t count = blocks_read_count(stripe->blocks, 0);
    return (struct listed_blocks){
        count == NOT_NEEDED ? 0 : count,
        stripe->job->role == ROLE_UNPACK ? blocks_read_count(stripe->blocks, 0) : 0};
}

bool blocks_all_have_flags(const struct cursor *cursor)
{
    return cursor_is_sparse(cursor) ||
           (cursor->job->policy.in_chain && cursor->job->policy.resumes);
}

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

size_t page_map_compact(const struct page_map *map, uint8_t *block, size_t length)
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
