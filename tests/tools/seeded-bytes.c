/* usage: seeded-bytes SEED | head -c SIZE      Prints bytes that look random, and never end. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WORDS = 8192
};

int main(int argc, char **argv)
{
    static uint64_t words[WORDS];
    if (argc != 2)
        return EXIT_FAILURE;
    uint64_t state = strtoull(argv[1], NULL, 10) << 40;
    do {
        for (size_t i = 0; i < WORDS; i++) {
            const uint64_t mixed = ++state * UINT64_C(0x9e3779b97f4a7c15);
            words[i] = (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
            words[i] ^= words[i] >> 32;
        }
    } while (fwrite(words, sizeof(words), 1, stdout) == 1);
    return EXIT_SUCCESS;
}
