/*
 * A block that may be left out, in whole or in part, is sent with a flag before it. This applies to
 * each block in the receiver's block list, to all blocks of a sparse file, and to all blocks in a
 * chain that resumes.
 */
#ifndef SRC_TRANSFER_BLOCKS_H
#define SRC_TRANSFER_BLOCKS_H

#include "src/fs/file_list.h"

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
    return cursor_is_sparse(cursor) || (cursor->job->in_chain && cursor->job->resumes);
}

/* Whether the page at this offset in the file, or in the block, has data. */
bool page_map_has(const struct page_map *map, uint64_t offset);

struct page_map page_map_of(const uint8_t *block, size_t length);

/* Moves the pages that have data to the front of the block. Returns their length. */
size_t page_map_compact(const struct page_map *map, uint8_t *block, size_t length);

/* Whether the file has no data from `begin` up to `end`. `*data_at` is 0 at first, and a cache. */
bool blocks_are_hole(int fd, uint64_t begin, uint64_t end, uint64_t *data_at);

#endif
