#include "src/fs/split_checksum.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "tests/unit/check.h"
#include "tests/unit/random.h"

enum {
    MOST_READERS = 5,
    MOST_BLOCKS = 3,  /* in an extent */
    MOST_EXTENTS = 30 /* in a file, which is more than the ring holds */
};

static uint8_t data[(MOST_EXTENTS * MOST_BLOCKS + 1) * SUMMED_BLOCK];
static uint64_t seed = 1;

static size_t below(size_t limit)
{
    return (size_t)(uniform(&seed) * (double)limit);
}

struct file {
    uint64_t first; /* the number of its first extent */
    size_t extents, extent_size, size;
};

struct reader {
    struct split_checksum split;
    size_t extent, at, end;
    bool has_begun;
};

/* Takes one small step. Returns true when that gives the digest. */
static bool step(struct reader *reader, size_t readers, const struct file *file,
                 struct digest *digest)
{
    const bool is_last = reader->extent + 1 == file->extents;
    if (reader->extent >= file->extents)
        return false;
    if (!reader->has_begun) {
        reader->at = reader->extent * file->extent_size;
        reader->end = is_last ? file->size : reader->at + file->extent_size;
        reader->has_begun = split_checksum_begin(&reader->split, file->first + reader->extent,
                                                 reader->end - reader->at, is_last);
    } else if (reader->at < reader->end) {
        const size_t wanted = below(2) == 0 ? SUMMED_BLOCK : below(sizeof(data) / 20);
        const size_t length = MIN(wanted, reader->end - reader->at);
        split_checksum_add(&reader->split, data + reader->at, length);
        reader->at += length;
    } else if (is_last) {
        return split_checksum_finish(&reader->split, digest);
    } else {
        split_checksum_end(&reader->split);
        reader->extent += readers;
        reader->has_begun = false;
    }
    return false;
}

/* The files end at every offset in a block. The first reader is slow, so the others must wait. */
static void check_files(size_t count)
{
    struct reader readers[MOST_READERS] = {0};
    struct checksum whole = {0};
    struct file file = {0};
    const int fd = memfd_create("sums", 0);
    for (size_t i = 0; i < count; i++)
        CHECK(split_checksum_open(&readers[i].split, fd, count) == 0);
    for (size_t rest = 0; rest < SUMMED_BLOCK; rest++) {
        file.first += file.extents;
        file.extents = 1 + below(MOST_EXTENTS);
        file.extent_size = (1 + below(MOST_BLOCKS)) * SUMMED_BLOCK;
        file.size = file.extents * file.extent_size + rest;
        for (size_t i = 0; i < count; i++)
            readers[i] = (struct reader){.split = readers[i].split, .extent = i};
        struct digest digest;
        for (bool is_done = false; !is_done;) {
            const size_t turn = below(count);
            is_done = (turn > 0 || below(8) == 0) && step(&readers[turn], count, &file, &digest);
        }
        CHECK(digest_equals(digest, checksum_of(&whole, data, file.size)));
    }
    for (size_t i = 0; i < count; i++)
        split_checksum_close(&readers[i].split);
    checksum_close(&whole);
    close(fd);
}

int main(void)
{
    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (uint8_t)below(256);
    for (size_t count = 1; count <= MOST_READERS; count++)
        check_files(count);
    return EXIT_SUCCESS;
}
