#include "src/transfer/splitter.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/ucx/inbox.h"

#define USUAL_ROOM ((size_t)1 << 20)

/* Returns the length of the next message, or 0 if it is not complete yet. */
static size_t next_length(struct splitter *splitter)
{
    const size_t length = splitter->end - splitter->begin;
    if (splitter->by_line && length > 0) {
        const uint8_t *start = splitter->buffer + splitter->begin;
        const uint8_t *newline =
            memchr(start + splitter->searched, '\n', length - splitter->searched);
        if (newline != NULL)
            return (size_t)(newline - start) + 1;
        splitter->searched = length;
    } else if (length >= splitter->message_size) {
        return splitter->message_size == 0 ? length : splitter->message_size;
    }
    return splitter->reader.ended ? length : 0;
}

static int make_room(struct splitter *splitter, struct error *err)
{
    if (splitter->begin > 0)
        memmove(splitter->buffer, splitter->buffer + splitter->begin,
                splitter->end - splitter->begin);
    splitter->end -= splitter->begin;
    splitter->begin = 0;
    if (splitter->end < splitter->room)
        return 0;
    if (splitter->room >= INBOX_LARGEST_MESSAGE)
        return fail(err, ERROR_USAGE, "a line of %s is longer than the largest message, %zu MiB",
                    splitter->reader.label, INBOX_LARGEST_MESSAGE >> 20);
    const size_t room = MAX(MAX(USUAL_ROOM, splitter->message_size), 2 * splitter->room);
    uint8_t *larger = realloc(splitter->buffer, room);
    if (larger == NULL)
        return fail(err, ERROR_SYSTEM, "there is no memory for a message of %zu bytes", room);
    splitter->buffer = larger;
    splitter->room = room;
    return 0;
}

int splitter_next(struct splitter *splitter, struct waits *waits, struct blob *message,
                  struct error *err)
{
    size_t length = next_length(splitter);
    for (bool may_have_more = !splitter->reader.ended; length == 0 && may_have_more;) {
        const ssize_t count =
            make_room(splitter, err) != 0
                ? -1
                : reader_read(&splitter->reader, waits, splitter->buffer + splitter->end,
                              splitter->room - splitter->end, err);
        if (count < 0)
            return -1;
        splitter->end += (size_t)count;
        may_have_more = splitter->end == splitter->room;
        length = next_length(splitter);
    }
    *message = (struct blob){splitter->buffer + splitter->begin, length};
    splitter->begin += length;
    if (length > 0)
        splitter->searched = 0;
    return 0;
}

void splitter_close(struct splitter *splitter)
{
    free(splitter->buffer);
    splitter->buffer = NULL;
}
