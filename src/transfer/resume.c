#include "src/transfer/resume.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/fs/file_list.h"
#include "src/fs/partial_tree.h"
#include "src/transfer/roles.h"

struct block_hasher {
    FILE *inventory;
    struct checksum checksum;
    uint8_t *block;
};

/* A block that cannot be read gets a digest that matches nothing, and is sent again. */
static void list_blocks(struct block_hasher *hasher, int fd, struct extent extent)
{
    struct stat status = {0};
    const uint64_t size = fd >= 0 && fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    const uint64_t had = size > extent.begin ? MIN(size, extent.end) - extent.begin : 0;
    const uint64_t count = (had + (size >= extent.end ? FILE_LIST_BLOCK - 1 : 0)) / FILE_LIST_BLOCK;
    fwrite(&count, sizeof(count), 1, hasher->inventory);
    for (uint64_t i = 0; i < count; i++) {
        const size_t length = MIN(FILE_LIST_BLOCK, had - i * FILE_LIST_BLOCK);
        struct digest digest = {0};
        if (pread(fd, hasher->block, length, (off_t)(extent.begin + i * FILE_LIST_BLOCK)) ==
            (ssize_t)length)
            digest = checksum_of(&hasher->checksum, hasher->block, length);
        fwrite(&digest, sizeof(digest), 1, hasher->inventory);
    }
}

static int hash_blocks(struct stripe *stripe, struct error *err)
{
    struct block_hasher hasher = {.inventory = stripe->inventory, .block = malloc(FILE_LIST_BLOCK)};
    struct partial_tree partial;
    struct cursor *cursor = cursor_open(stripe->job, err);
    struct extent extent;
    partial_tree_open(&partial, stripe->job->fd[JOB_PARTIAL], stripe->job->fd[JOB_TARGET]);
    int result = cursor == NULL || checksum_open(&hasher.checksum, err) != 0 ? -1 : 1;
    if (hasher.block == NULL)
        result = fail(err, ERROR_SYSTEM, "out of memory");
    while (result > 0 && (result = cursor_next_extent(cursor, stripe->index, &extent, err)) > 0) {
        const int fd = parent_dirs_open(&partial.hidden, cursor, O_RDONLY, 0);
        list_blocks(&hasher, fd, extent);
        if (fd >= 0)
            close(fd);
    }
    if (result == 0 && (fflush(stripe->inventory) != 0 || ferror(stripe->inventory)))
        result = fail(err, ERROR_SYSTEM, "cannot list what has arrived: %m");
    partial_tree_close(&partial);
    cursor_close(cursor);
    checksum_close(&hasher.checksum);
    free(hasher.block);
    return result;
}

static int open_inventory(struct stripe *stripe, struct error *err)
{
    const int fd = memfd_create("ucxtool-inventory", MFD_CLOEXEC);
    stripe->inventory = fd < 0 ? NULL : fdopen(fd, "w+");
    return stripe->inventory == NULL ? fail(err, ERROR_SYSTEM, "cannot open a scratch file: %m")
                                     : 0;
}

int resume_send_inventory(struct stripe *stripe, struct error *err)
{
    if (open_inventory(stripe, err) != 0 || hash_blocks(stripe, err) != 0 ||
        role_send_scratch(stripe, fileno(stripe->inventory), err) != 0)
        return -1;
    rewind(stripe->inventory);
    return 0;
}

int resume_receive_inventory(struct stripe *stripe, struct error *err)
{
    if (open_inventory(stripe, err) != 0 ||
        role_receive_scratch(stripe, fileno(stripe->inventory), FILE_LIST_MAX_BYTES,
                             "the list of what has arrived", err) != 0)
        return -1;
    rewind(stripe->inventory);
    return 0;
}

uint64_t resume_next_count(struct stripe *stripe)
{
    uint64_t count = 0;
    return stripe->inventory != NULL && fread(&count, sizeof(count), 1, stripe->inventory) == 1
               ? count
               : 0;
}

struct digest resume_next_digest(struct stripe *stripe)
{
    struct digest digest;
    return fread(&digest, sizeof(digest), 1, stripe->inventory) == 1 ? digest : (struct digest){0};
}
