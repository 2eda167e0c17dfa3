#include "src/transfer/block_list.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/fs/partial_tree.h"
#include "src/transfer/blocks.h"
#include "src/transfer/scratch.h"

/* In the place of a count, from a receiver that does not need the file. */
#define NOT_NEEDED UINT64_MAX

static const char label[] = "the list of what has arrived";

struct block_hasher {
    FILE *list;
    struct cursor *cursor;
    struct partial_tree partial;
    struct checksum checksum;
    uint8_t *block;
};

/* A file that an extent's blocks may come from. */
struct basis {
    int fd;
    uint64_t blocks, data_at;
};

static struct basis open_basis(struct parent_dirs *dirs, const struct cursor *cursor,
                               struct extent extent)
{
    struct basis basis = {.fd = parent_dirs_open(dirs, cursor, O_RDONLY | O_NONBLOCK, 0)};
    struct stat status;
    if (basis.fd < 0 || fstat(basis.fd, &status) != 0 || !S_ISREG(status.st_mode))
        return basis;
    const uint64_t size = (uint64_t)status.st_size;
    const uint64_t had = size > extent.begin ? MIN(size, extent.end) - extent.begin : 0;
    basis.blocks = (had + (size >= extent.end ? FILE_LIST_BLOCK - 1 : 0)) / FILE_LIST_BLOCK;
    return basis;
}

/* For a small file that has changed, sending it is faster than comparing it. */
static bool may_reuse_target(const struct cursor *cursor)
{
    const struct job *job = cursor->job;
    return cursor->entry.kind == ENTRY_FILE && (cursor->entry.flags & ENTRY_SUCCESSOR) == 0 &&
           (job->has_merged_part ||
            (job->selecting.skips_unchanged && cursor->entry.size > FILE_LIST_BLOCK));
}

/* A block that cannot be read is sent again. A hole costs less to send than to read. */
static struct digest digest_block(struct block_hasher *hasher, struct basis *basis, uint64_t begin,
                                  uint64_t end)
{
    const size_t length = end - begin;
    if ((cursor_is_sparse(hasher->cursor) &&
         blocks_are_hole(basis->fd, begin, end, &basis->data_at)) ||
        pread(basis->fd, hasher->block, length, (off_t)begin) != (ssize_t)length)
        return (struct digest){0};
    return checksum_of(&hasher->checksum, hasher->block, length);
}

static void list_extent(struct block_hasher *hasher, struct extent extent)
{
    const struct cursor *cursor = hasher->cursor;
    const bool is_written = entry_is_written(&cursor->entry);
    struct basis partial = {.fd = -1};
    struct basis old = {.fd = -1};
    if (is_written && cursor->job->has_partial_data)
        partial = open_basis(&hasher->partial.hidden, cursor, extent);
    if (is_written && may_reuse_target(cursor))
        old = open_basis(&hasher->partial.final, cursor, extent);
    const struct listed_blocks listed = {is_written ? MAX(partial.blocks, old.blocks) : NOT_NEEDED,
                                         partial.blocks};
    fwrite(&listed, sizeof(listed), 1, hasher->list);
    for (uint64_t i = 0; is_written && i < listed.count; i++) {
        const uint64_t begin = extent.begin + i * FILE_LIST_BLOCK;
        const struct digest digest = digest_block(hasher, i < partial.blocks ? &partial : &old,
                                                  begin, MIN(extent.end, begin + FILE_LIST_BLOCK));
        fwrite(&digest, sizeof(digest), 1, hasher->list);
    }
    if (partial.fd >= 0)
        close(partial.fd);
    if (old.fd >= 0)
        close(old.fd);
}

static int hash_blocks(const struct stripe *stripe, struct error *err)
{
    struct block_hasher hasher = {stripe->blocks, cursor_open(stripe->job, err),
                                  .block = malloc(FILE_LIST_BLOCK)};
    struct extent extent;
    partial_tree_open(&hasher.partial, stripe->job->fd[JOB_PARTIAL], stripe->job->fd[JOB_TARGET]);
    int result = hasher.cursor == NULL || checksum_open(&hasher.checksum, err) != 0 ? -1 : 1;
    if (hasher.block == NULL)
        result = fail(err, ERROR_SYSTEM, "out of memory");
    while (result > 0 &&
           (result = cursor_next_extent(hasher.cursor, stripe->index, &extent, err)) > 0)
        list_extent(&hasher, extent);
    partial_tree_close(&hasher.partial);
    cursor_close(hasher.cursor);
    checksum_close(&hasher.checksum);
    free(hasher.block);
    return result != 0 ? -1 : scratch_rewind(stripe->blocks, err);
}

static uint64_t read_count(FILE *list, uint64_t if_missing)
{
    uint64_t count = 0;
    return fread(&count, sizeof(count), 1, list) == 1 ? count : if_missing;
}

static struct digest read_digest(FILE *list)
{
    struct digest digest;
    return fread(&digest, sizeof(digest), 1, list) == 1 ? digest : (struct digest){0};
}

/* `next` is empty at the end of a chain, and then nobody after this receiver needs anything. */
static void merge_lists(FILE *merged, FILE *own, FILE *next)
{
    for (struct listed_blocks listed; fread(&listed, sizeof(listed), 1, own) == 1;) {
        const uint64_t next_count = read_count(next, NOT_NEEDED);
        const uint64_t count = MIN(listed.count, next_count);
        const uint64_t own_digests = listed.count == NOT_NEEDED ? 0 : listed.count;
        const uint64_t next_digests = next_count == NOT_NEEDED ? 0 : next_count;
        fwrite(&count, sizeof(count), 1, merged);
        for (uint64_t i = 0; i < own_digests || (i < next_digests && !feof(next)); i++) {
            struct digest digest = i < own_digests ? read_digest(own) : (struct digest){0};
            const struct digest other = i < next_digests ? read_digest(next) : digest;
            if (i >= own_digests)
                digest = other;
            else if (!digest_equals(digest, other))
                digest = (struct digest){0};
            if (i < count)
                fwrite(&digest, sizeof(digest), 1, merged);
        }
    }
}

int block_list_send(struct stripe *stripe, struct error *err)
{
    FILE *next = scratch_open(err);
    FILE *merged = scratch_open(err);
    stripe->blocks = scratch_open(err);
    if (err->kind == ERROR_NONE && hash_blocks(stripe, err) == 0 &&
        (stripe->loop.onward == NULL ||
         scratch_receive(&stripe->next, fileno(next), FILE_LIST_MAX_BYTES, label, err) == 0)) {
        merge_lists(merged, stripe->blocks, next);
        if (scratch_rewind(merged, err) == 0 && scratch_rewind(stripe->blocks, err) == 0)
            scratch_send(&stripe->loop, fileno(merged), err);
    }
    if (next != NULL)
        fclose(next);
    if (merged != NULL)
        fclose(merged);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int block_list_receive(struct stripe *stripe, struct error *err)
{
    stripe->blocks = scratch_open(err);
    return stripe->blocks == NULL ? -1
                                  : scratch_receive(&stripe->loop, fileno(stripe->blocks),
                                                    FILE_LIST_MAX_BYTES, label, err);
}

struct listed_blocks block_list_next_extent(const struct stripe *stripe)
{
    if (stripe->blocks == NULL)
        return (struct listed_blocks){0};
    const uint64_t count = read_count(stripe->blocks, 0);
    return (struct listed_blocks){count == NOT_NEEDED ? 0 : count,
                                  stripe->job->role == ROLE_UNPACK ? read_count(stripe->blocks, 0)
                                                                   : 0};
}

struct digest block_list_next_digest(const struct stripe *stripe)
{
    return read_digest(stripe->blocks);
}
