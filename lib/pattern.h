/* Test data that depends on a seed and on the position, and has no zero byte. */
#ifndef LIB_PATTERN_H
#define LIB_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/* Bytes 8 * index to 8 * index + 7 of the pattern, least significant first. */
uint64_t pattern_word(uint64_t seed, uint64_t index);

/* Writes `length` bytes of the pattern, from `position` on. The position is a multiple of 8. */
void pattern_fill(void *data, size_t length, uint64_t seed, uint64_t position);

#endif
