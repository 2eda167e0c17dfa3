/* What UCXX, hip-ucxx and ucx-py put on the wire. Their integers are in the machine's byte order.
 */
#ifndef SRC_CAT_UCXX_H
#define SRC_CAT_UCXX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    UCXX_HELLO_WORDS = 3,
    UCXX_AM_HEADER_SIZE = 14, /* all zeros: host memory, no callback, and no header of the user's */
};

/* UCXX has a short hello from 0.46 on. Before that, and in ucx-py, it has a control tag too. */
enum ucxx_hello {
    UCXX_INCOMPLETE,
    UCXX_INVALID,
    UCXX_SHORT,
    UCXX_LONG,
};

/* Reads the start of the peer's stream, and gives the tag on which the peer receives. */
enum ucxx_hello ucxx_read_hello(const uint8_t *bytes, size_t length, uint64_t *tag);

/* The three words are a long hello, and the first two a short one. The second is the control tag.
 */
void ucxx_make_hello(uint64_t tag, uint64_t words[static UCXX_HELLO_WORDS]);

/* The tag on the wire for a tag that the user of an endpoint gives. */
uint64_t ucxx_user_tag(uint64_t base, uint64_t user_tag);

/* Follows multi-buffer messages, which are headers and then one tagged message for each buffer. */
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
