#include "src/transfer/resume.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/transfer/catalog.h"
#include "src/transfer/partial_tree.h"
#include "src/transfer/roles.h"

struct stocktake {
    FILE *inventory;
    struct checksum checksum;
    uint8_t *block;
};

/* A block that cannot be read gets a digest that matches nothing, and is sent again. */
static void list_blocks(struct stocktake *stocktake, int fd, struct extent extent)
{
    struct stat status = {0};
    const uint64_t size = fd >= 0 && fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    const uint64_t had = size > extent.begin ? MIN(size, extent.end) - extent.begin : 0;
    const uint64_t count = (had + (size >= extent.end ? CATALOG_BLOCK - 1 : 0)) / CATALOG_BLOCK;
    fwrite(&count, sizeof(count), 1, stocktake->inventory);
    for (uint64_t i = 0; i < count; i++) {
        const size_t length = MIN(CATALOG_BLOCK, had - i * CATALOG_BLOCK);
        struct digest digest = {0};
        if (pread(fd, stocktake->block, length, (off_t)(extent.begin + i * CATALOG_BLOCK)) ==
            (ssize_t)length)
            digest = checksum_of(&stocktake->checksum, stocktake->block, length);
        fwrite(&digest, sizeof(digest), 1, stocktake->inventory);
    }
}

static int take_stock(struct lane *lane, struct error *err)
{
    struct stocktake stocktake = {.inventory = lane->inventory, .block = malloc(CATALOG_BLOCK)};
    struct partial_tree partial;
    struct cursor *cursor = cursor_open(lane->job, err);
    struct extent extent;
    partial_tree_open(&partial, lane->job->fd[JOB_PARTIAL], lane->job->fd[JOB_TARGET]);
    int result = cursor == NULL || checksum_open(&stocktake.checksum, err) != 0 ? -1 : 1;
    if (stocktake.block == NULL)
        result = fail(err, ERROR_SYSTEM, "out of memory");
    while (result > 0 && (result = cursor_next_extent(cursor, lane->index, &extent, err)) > 0) {
        const int fd = descent_open(&partial.hidden, cursor, O_RDONLY, 0);
        list_blocks(&stocktake, fd, extent);
        if (fd >= 0)
            close(fd);
    }
    if (result == 0 && (fflush(lane->inventory) != 0 || ferror(lane->inventory)))
        result = fail(err, ERROR_SYSTEM, "cannot list what has arrived: %m");
    partial_tree_close(&partial);
    cursor_close(cursor);
    checksum_close(&stocktake.checksum);
    free(stocktake.block);
    return result;
}

static int open_inventory(struct lane *lane, struct error *err)
{
    const int fd = memfd_create("ucxtool-inventory", MFD_CLOEXEC);
    lane->inventory = fd < 0 ? NULL : fdopen(fd, "w+");
    return lane->inventory == NULL ? fail(err, ERROR_SYSTEM, "cannot open a scratch file: %m") : 0;
}

int resume_offer(struct lane *lane, struct error *err)
{
    if (open_inventory(lane, err) != 0 || take_stock(lane, err) != 0 ||
        role_send_scratch(lane, fileno(lane->inventory), err) != 0)
        return -1;
    rewind(lane->inventory);
    return 0;
}

int resume_hear(struct lane *lane, struct error *err)
{
    if (open_inventory(lane, err) != 0 ||
        role_receive_scratch(lane, fileno(lane->inventory), CATALOG_MAX_BYTES,
                             "the list of what has arrived", err) != 0)
        return -1;
    rewind(lane->inventory);
    return 0;
}

uint64_t resume_next_count(struct lane *lane)
{
    uint64_t count = 0;
    return lane->inventory != NULL && fread(&count, sizeof(count), 1, lane->inventory) == 1 ? count
                                                                                            : 0;
}

struct digest resume_next_digest(struct lane *lane)
{
    struct digest digest;
    return fread(&digest, sizeof(digest), 1, lane->inventory) == 1 ? digest : (struct digest){0};
}
