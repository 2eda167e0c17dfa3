/*
 * Sends the contents of the listed files back to back, so that small files share a chunk.
 *
 * A block that may be left out, in whole or in part, is sent with a flag before it. This applies to
 * each block in the receiver's block list, to all blocks of a sparse file, and to all blocks in a
 * chain that resumes.
 */
#ifndef SRC_TRANSFER_PACK_H
#define SRC_TRANSFER_PACK_H

#include "src/fs/parent_dirs.h"
#include "src/transfer/stripe.h"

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

static inline bool blocks_all_have_flags(const struct cursor *cursor)
{
    return cursor_is_sparse(cursor) ||
           (cursor->job->policy.in_chain && cursor->job->policy.resumes);
}

/* Whether the page at this offset in the file, or in the block, has data. */
bool page_map_has(const struct page_map *map, uint64_t offset);

struct page_map page_map_of(const uint8_t *block, size_t length);

/* Reads the whole file into `checksum`. Only a source must be as it is listed. */
int pack_digest_file(struct parent_dirs *dirs, struct cursor *cursor, struct checksum *checksum,
                     bool is_source, struct error *err);

int pack_files(struct stripe *stripe, struct error *err);

#endif
