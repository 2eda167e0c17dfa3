#include "lib/pattern.h"

#include <endian.h>
#include <string.h>

uint64_t pattern_word(uint64_t seed, uint64_t index)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t low_bit_of_each_byte = UINT64_C(0x0101010101010101);
    const uint64_t word = (seed * golden + index) * golden;
    return (word ^ (word >> 29)) | low_bit_of_each_byte;
}

void pattern_fill(void *data, size_t length, uint64_t seed, uint64_t position)
{
    uint8_t *next = data;
    uint64_t index = position / sizeof(uint64_t);
    for (; length >= sizeof(uint64_t); length -= sizeof(uint64_t), next += sizeof(uint64_t)) {
        const uint64_t word = htole64(pattern_word(seed, index++));
        memcpy(next, &word, sizeof(word));
    }
    const uint64_t tail = htole64(pattern_word(seed, index));
    memcpy(next, &tail, length);
}
