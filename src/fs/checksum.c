#include "src/fs/checksum.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/text.h"

/* Most x86 builds of the library have this form, which uses AVX2 or AVX-512 where the CPU does. */
XXH_errorcode XXH3_128bits_update_dispatch(XXH3_state_t *state, const void *data, size_t length)
    __attribute__((weak));

void checksum_close(struct checksum *checksum)
{
    XXH3_freeState(checksum->state);
    checksum->state = NULL;
}

void checksum_reset(struct checksum *checksum)
{
    if (checksum->state == NULL)
        checksum->state = or_abort(XXH3_createState());
    XXH3_128bits_reset(checksum->state);
}

void checksum_add(struct checksum *checksum, const void *data, size_t length)
{
    process_note_step();
    if (XXH3_128bits_update_dispatch != NULL)
        XXH3_128bits_update_dispatch(checksum->state, data, length);
    else
        XXH3_128bits_update(checksum->state, data, length);
}

struct digest checksum_digest(const struct checksum *checksum)
{
    XXH128_canonical_t canonical;
    struct digest digest;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(checksum->state));
    memcpy(digest.bytes, canonical.digest, sizeof(digest.bytes));
    return digest;
}

struct digest checksum_of(struct checksum *checksum, const void *data, size_t length)
{
    checksum_reset(checksum);
    checksum_add(checksum, data, length);
    return checksum_digest(checksum);
}

bool digest_equals(struct digest left, struct digest right)
{
    return memcmp(left.bytes, right.bytes, sizeof(left.bytes)) == 0;
}

struct digest_text digest_format(struct digest digest)
{
    struct digest_text hex;
    text_to_hex(hex.text, digest.bytes, sizeof(digest.bytes));
    return hex;
}

uint64_t checksum_of_bytes(const void *data, size_t length, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, length, seed);
}

uint64_t checksum_of_name(const char *name, uint64_t seed)
{
    return checksum_of_bytes(name, strlen(name), seed);
}

uint64_t checksum_of_boot(uint64_t seed)
{
    static char text[64];
    static const char *id;
    if (id == NULL)
        id = file_read_start(text, sizeof(text), "/proc/sys/kernel/random/boot_id");
    return checksum_of_name(id, seed);
}

void hash_set_add(struct hash_set *set, uint64_t hash)
{
    set->hashes = array_grow(set->hashes, set->count, sizeof(hash));
    set->hashes[set->count++] = hash;
}

static int by_value(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void hash_set_sort(struct hash_set *set)
{
    if (set->count > 0)
        qsort(set->hashes, set->count, sizeof(uint64_t), by_value);
}

bool hash_set_has(const struct hash_set *set, uint64_t hash)
{
    return set != NULL && set->count > 0 &&
           bsearch(&hash, set->hashes, set->count, sizeof(hash), by_value) != NULL;
}
