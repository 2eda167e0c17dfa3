#include "src/transfer/ucxx.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <openssl/sha.h>

enum {
    FRAMES_IN_HEADER = 100
};

struct __attribute__((packed)) multi_header {
    uint8_t has_next;
    uint64_t count;
    int32_t is_on_gpu[FRAMES_IN_HEADER];
    uint64_t sizes[FRAMES_IN_HEADER];
};

/* UCXX hashes Python's text for a tuple of numbers. */
static uint64_t hash_text(const char *text)
{
    uint8_t digest[SHA_DIGEST_LENGTH];
    uint64_t word = 0;
    SHA1((const uint8_t *)text, strlen(text), digest);
    memcpy(&word, digest, sizeof(word));
    return be64toh(word);
}

static uint64_t hash_one(uint64_t value)
{
    char text[32];
    snprintf(text, sizeof(text), "(%" PRIu64 ",)", value);
    return hash_text(text);
}

static uint64_t hash_two(uint64_t first, uint64_t second)
{
    char text[48];
    snprintf(text, sizeof(text), "(%" PRIu64 ", %" PRIu64 ")", first, second);
    return hash_text(text);
}

enum ucxx_hello ucxx_read_hello(const uint8_t *bytes, size_t length, uint64_t *tag)
{
    uint64_t words[UCXX_HELLO_WORDS] = {0};
    memcpy(words, bytes, length < sizeof(words) ? length : sizeof(words));
    *tag = words[0];
    if (length >= 2 * sizeof(*words) && words[1] == hash_one(words[0]))
        return UCXX_SHORT;
    if (length < sizeof(words))
        return UCXX_INCOMPLETE;
    return words[2] == hash_two(words[0], words[1]) ? UCXX_LONG : UCXX_INVALID;
}

void ucxx_make_hello(uint64_t tag, uint64_t words[static UCXX_HELLO_WORDS])
{
    words[0] = tag;
    words[1] = hash_one(tag);
    words[2] = hash_two(words[0], words[1]);
}

uint64_t ucxx_user_tag(uint64_t base, uint64_t user_tag)
{
    /* UCXX first takes Python's hash() of the user's tag, which is this remainder. */
    return hash_two(base, user_tag % ((UINT64_C(1) << 61) - 1));
}

/* Nothing marks a header, so every one of its members must be as UCXX writes it. */
static bool is_valid(const struct multi_header *header)
{
    bool valid = header->count >= 1 && header->count <= FRAMES_IN_HEADER &&
                 header->has_next <= (header->count == FRAMES_IN_HEADER);
    for (size_t i = 0; i < FRAMES_IN_HEADER && valid; i++)
        valid = i < header->count ? header->is_on_gpu[i] == 0 || header->is_on_gpu[i] == 1
                                  : header->is_on_gpu[i] == 0 && header->sizes[i] == 0;
    return valid;
}

bool ucxx_is_header(struct ucxx_frames *frames, const uint8_t *data, size_t length)
{
    struct multi_header header = {0};
    if (frames->left > 0 && !frames->expects_header) {
        frames->left--;
        return false;
    }
    if (length == sizeof(header))
        memcpy(&header, data, sizeof(header));
    const bool valid = is_valid(&header);
    *frames = valid ? (struct ucxx_frames){frames->left + header.count, header.has_next != 0}
                    : (struct ucxx_frames){0};
    return valid;
}
