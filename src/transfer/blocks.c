#include "src/transfer/blocks.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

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

bool blocks_are_hole(int fd, uint64_t begin, uint64_t end, uint64_t *data_at)
{
    if (*data_at <= begin) {
        const off_t found = lseek(fd, (off_t)begin, SEEK_DATA);
        *data_at = found >= 0 ? (uint64_t)found : errno == ENXIO ? UINT64_MAX : begin;
    }
    return *data_at >= end;
}
