/* The wire format of UCXX, hip-ucxx and ucx-py. Its integers are in the machine's byte order. */
#ifndef SRC_TRANSFER_UCXX_H
#define SRC_TRANSFER_UCXX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    UCXX_HELLO_WORDS = 3,
    UCXX_AM_HEADER_SIZE = 14, /* all zeros: host memory, no callback, and no header of the user's */
};

/* UCXX 0.46 and later send the short hello. Older UCXX and ucx-py add a control tag to it. */
enum ucxx_hello {
    UCXX_INCOMPLETE,
    UCXX_INVALID,
    UCXX_SHORT,
    UCXX_LONG,
};

static inline bool ucxx_is_hello(enum ucxx_hello hello)
{
    return hello == UCXX_SHORT || hello == UCXX_LONG;
}

/* Reads the start of the peer's stream, and gives the tag on which the peer receives. */
enum ucxx_hello ucxx_read_hello(const uint8_t *bytes, size_t length, uint64_t *tag);

/* Makes a long hello. Its first two words are a short hello, and the second is the control tag. */
void ucxx_make_hello(uint64_t tag, uint64_t words[static UCXX_HELLO_WORDS]);

/* Converts the tag that a program gives to send() or recv() into the tag on the wire. */
uint64_t ucxx_user_tag(uint64_t base, uint64_t user_tag);

/* The state of a multi-buffer message: headers, and then one tagged message for each buffer. */
struct ucxx_frames {
    uint64_t left;
    bool expects_header;
};

/* Takes the next tagged message, and returns whether it is such a header. */
bool ucxx_is_header(struct ucxx_frames *frames, const uint8_t *data, size_t length);

static inline bool ucxx_is_within_message(const struct ucxx_frames *frames)
{
    return frames->left > 0 || frames->expects_header;
}

#endif
