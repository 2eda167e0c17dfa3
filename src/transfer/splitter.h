/* Splits the input into messages: by size, by line, or one for each read. */
#ifndef SRC_TRANSFER_SPLITTER_H
#define SRC_TRANSFER_SPLITTER_H

#include "src/transfer/reader.h"

/* The owner opens the reader, sets the next two members, and zeroes the rest. */
struct splitter {
    struct reader reader;
    size_t message_size; /* or 0 */
    bool by_line;
    uint8_t *buffer;
    size_t room, begin, end; /* the bytes from `begin` to `end` are not yet in a message */
    size_t searched;         /* this many bytes from `begin` have no newline */
};

/* Gives a length of 0 if no whole message is there. The bytes last until the next call. */
int splitter_next(struct splitter *splitter, struct waits *waits, struct blob *message,
                  struct error *err);

static inline bool splitter_has_ended(const struct splitter *splitter)
{
    return splitter->reader.ended && splitter->begin == splitter->end;
}

void splitter_close(struct splitter *splitter);

#endif
