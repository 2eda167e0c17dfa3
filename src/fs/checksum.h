/* XXH3's 128-bit hash, which `xxhsum -H2` prints. */
#ifndef SRC_FS_CHECKSUM_H
#define SRC_FS_CHECKSUM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

struct digest {
    uint8_t bytes[16]; /* in the order in which they are printed */
};

struct digest_text {
    char text[2 * sizeof(struct digest) + 1];
};

/* It starts zeroed. Reset it before adding to it. */
struct checksum {
    struct XXH3_state_s *state;
};

void checksum_close(struct checksum *checksum);
void checksum_reset(struct checksum *checksum);
void checksum_add(struct checksum *checksum, const void *data, size_t length);

/* Of all that was added since the last reset. More may be added afterwards. */
struct digest checksum_digest(const struct checksum *checksum);

/* Resets, and gives the digest of `data` alone. */
struct digest checksum_of(struct checksum *checksum, const void *data, size_t length);

bool digest_equals(struct digest left, struct digest right);
struct digest_text digest_format(struct digest digest);

/* 64-bit hashes. They are used to find partial transfers, so the algorithm must never change. */
uint64_t checksum_of_bytes(const void *data, size_t length, uint64_t seed);
uint64_t checksum_of_name(const char *name, uint64_t seed);

/* Of the id that the kernel has until the next boot. Only one thread may call it. */
uint64_t checksum_of_boot(uint64_t seed);

/* A set of such hashes. A zeroed set is empty. Sort it after adding to it, and free `hashes`. */
struct hash_set {
    uint64_t *hashes;
    size_t count;
};

void hash_set_add(struct hash_set *set, uint64_t hash);
void hash_set_sort(struct hash_set *set);
bool hash_set_has(const struct hash_set *set, uint64_t hash);

#endif
