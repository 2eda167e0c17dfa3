#include "src/fs/split_checksum.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* The library does not export the steps of the hash, but its header has them for each CPU. */
#define XXH_INLINE_ALL
#ifdef __x86_64__
#include <immintrin.h>
#define XXH_X86DISPATCH
#define XXH_DISPATCH_AVX2 1
#define XXH_DISPATCH_AVX512 1
#define XXH_TARGET_AVX2 __attribute__((target("avx2")))
#define XXH_TARGET_AVX512 __attribute__((target("avx512f")))
#endif
#include <xxhash.h>

struct sum {
    _Alignas(64) uint64_t lanes[XXH_ACC_NB];
};

/* It cannot hold the library's own state, which points into the process that has set it up. */
struct sum_ring {
    struct sum state;
    uint64_t length;         /* of what is in the state; 0 before each file */
    _Atomic uint64_t folded; /* extents */
    struct slot {
        _Atomic uint64_t ready; /* 1 more than the number of an extent that awaits folding, or 0 */
        size_t count;
        struct sum sums[SPLIT_CHECKSUM_MAX_EXTENT / SUMMED_BLOCK];
    } slots[];
};

#define DEFINE_SUM_BLOCKS(name, target, accumulate)                                     \
    target static void name(struct sum *sums, const uint8_t *data, size_t count)        \
    {                                                                                   \
        for (size_t block = 0; block < count; block++) {                                \
            struct sum sum = {0};                                                       \
            for (size_t i = 0; i < SUMMED_BLOCK / XXH_STRIPE_LEN; i++)                  \
                accumulate(sum.lanes, data + block * SUMMED_BLOCK + i * XXH_STRIPE_LEN, \
                           XXH3_kSecret + i * XXH_SECRET_CONSUME_RATE);                 \
            sums[block] = sum;                                                          \
        }                                                                               \
    }

DEFINE_SUM_BLOCKS(sum_blocks_plainly, , XXH3_accumulate_512)
#ifdef __x86_64__
DEFINE_SUM_BLOCKS(sum_blocks_avx2, XXH_TARGET_AVX2, XXH3_accumulate_512_avx2)
DEFINE_SUM_BLOCKS(sum_blocks_avx512, XXH_TARGET_AVX512, XXH3_accumulate_512_avx512)
#endif

static struct slot *slot_of(const struct split_checksum *split, uint64_t number)
{
    return &split->ring->slots[number % split->slots];
}

static void sum_blocks(struct split_checksum *split, const uint8_t *data, size_t count)
{
    struct sum *sums = slot_of(split, split->number)->sums + split->summed;
    split->summed += count;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        sum_blocks_avx512(sums, data, count);
    else if (__builtin_cpu_supports("avx2"))
        sum_blocks_avx2(sums, data, count);
    else
#endif
        sum_blocks_plainly(sums, data, count);
}

static size_t ring_size(const struct split_checksum *split)
{
    return sizeof(struct sum_ring) + split->slots * sizeof(struct slot);
}

int split_checksum_open(struct split_checksum *split, int fd, size_t processes)
{
    split->slots = processes * SPLIT_CHECKSUM_LEAD;
    if (ftruncate(fd, (off_t)ring_size(split)) != 0)
        return -1;
    void *ring = mmap(NULL, ring_size(split), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    split->ring = ring == MAP_FAILED ? NULL : ring;
    return split->ring == NULL ? -1 : 0;
}

void split_checksum_close(struct split_checksum *split)
{
    if (split->ring != NULL)
        munmap(split->ring, ring_size(split));
    split->ring = NULL;
}

/* XXH3 treats the end of its input differently, so more than a block of that is held for it. */
bool split_checksum_begin(struct split_checksum *split, uint64_t number, size_t length,
                          bool is_last)
{
    if (number >= split->ring->folded + split->slots)
        return false;
    split->number = number;
    split->blocks = slot_of(split, number)->count = length / SUMMED_BLOCK - is_last;
    split->summed = split->held_length = 0;
    return true;
}

void split_checksum_add(struct split_checksum *split, const uint8_t *data, size_t length)
{
    for (size_t taken = 0; length > 0; data += taken, length -= taken) {
        const size_t left = split->blocks - split->summed;
        const size_t whole = split->held_length > 0 ? 0 : MIN(left, length / SUMMED_BLOCK);
        if (whole > 0) {
            sum_blocks(split, data, whole);
            taken = whole * SUMMED_BLOCK;
            continue;
        }
        taken = left == 0 ? length : MIN(length, SUMMED_BLOCK - split->held_length);
        memcpy(split->held + split->held_length, data, taken);
        split->held_length += taken;
        if (left > 0 && split->held_length == SUMMED_BLOCK) {
            sum_blocks(split, split->held, 1);
            split->held_length = 0;
        }
    }
}

static void fold(struct sum_ring *ring, const struct slot *slot)
{
    struct sum state = ring->length == 0 ? (struct sum){XXH3_INIT_ACC} : ring->state;
    for (size_t block = 0; block < slot->count; block++) {
        for (size_t lane = 0; lane < XXH_ACC_NB; lane++)
            state.lanes[lane] += slot->sums[block].lanes[lane];
        XXH3_scrambleAcc(state.lanes, XXH3_kSecret + sizeof(XXH3_kSecret) - XXH_STRIPE_LEN);
    }
    ring->state = state;
    ring->length += slot->count * SUMMED_BLOCK;
}

/* Only one process can claim the next extent, so there is no lock for a dead one to hold. */
static void fold_what_is_ready(const struct split_checksum *split)
{
    for (uint64_t next = split->ring->folded;; split->ring->folded = ++next) {
        uint64_t ready = next + 1;
        if (!atomic_compare_exchange_strong(&slot_of(split, next)->ready, &ready, 0))
            return;
        fold(split->ring, slot_of(split, next));
    }
}

void split_checksum_end(const struct split_checksum *split)
{
    slot_of(split, split->number)->ready = split->number + 1;
    fold_what_is_ready(split);
}

bool split_checksum_finish(const struct split_checksum *split, struct digest *digest)
{
    struct sum_ring *ring = split->ring;
    if (ring->folded != split->number)
        return false;
    fold(ring, slot_of(split, split->number));
    XXH3_state_t state = {0};
    XXH3_128bits_reset(&state);
    memcpy(state.acc, ring->state.lanes, sizeof(state.acc));
    state.totalLen = ring->length;
    XXH3_128bits_update(&state, split->held, split->held_length);
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
    memcpy(digest->bytes, canonical.digest, sizeof(digest->bytes));
    ring->length = 0;
    ring->folded++;
    fold_what_is_ready(split);
    return true;
}
