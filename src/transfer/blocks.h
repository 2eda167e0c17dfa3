/* Leaves out the blocks of a file that the receiver has, and the pages that are all zeros. */
#ifndef SRC_TRANSFER_BLOCKS_H
#define SRC_TRANSFER_BLOCKS_H

#include "src/transfer/stripe.h"

/*
 * The list of blocks lets the sender leave out what the receiver has, from an earlier attempt or in
 * the file that is being replaced. For a stripe's share of each file, the receiver sends a 64-bit
 * count of leading blocks, and then their digests. Both ends read it along with the file list. In a
 * chain, a digest stays only if all who need the file have it.
 */
struct listed_blocks {
    uint64_t count;
    uint64_t in_partial; /* only in the receiver's own list: the later blocks are in the old file */
};

/* In the place of a count, from a receiver that does not need the file. */
#define NOT_NEEDED UINT64_MAX

static inline uint64_t blocks_read_count(FILE *list, uint64_t if_missing)
{
    uint64_t count = 0;
    return fread(&count, sizeof(count), 1, list) == 1 ? count : if_missing;
}

/* A zero digest matches nothing. */
static inline struct digest blocks_read_digest(FILE *list)
{
    struct digest digest;
    return fread(&digest, sizeof(digest), 1, list) == 1 ? digest : (struct digest){0};
}

/* When resuming, each stripe of the sender learns which blocks of its share the receivers have. */
int agree_on_blocks(struct stripe *stripe, struct error *err);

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
struct listed_blocks next_listed_blocks(const struct stripe *stripe);

bool blocks_all_have_flags(const struct cursor *cursor);

/* Whether the page at this offset in the file, or in the block, has data. */
bool page_map_has(const struct page_map *map, uint64_t offset);

struct page_map page_map_of(const uint8_t *block, size_t length);

/* Moves the pages that have data to the front of the block. Returns their length. */
size_t page_map_compact(const struct page_map *map, uint8_t *block, size_t length);

#endif
