/* Marks say how far a timed loop had come at what time, so that parts of a batch can be timed. */
#ifndef LIB_P2P_MARKS_H
#define LIB_P2P_MARKS_H

#include <stddef.h>
#include <stdint.h>

#include "lib/compiler.h"

enum {
    MAX_MARKS = 512
};

struct marks {
    uint64_t stride; /* operations from one mark to the next */
    uint64_t next;
    size_t count;
    struct mark {
        uint64_t done;
        int64_t at; /* on clock_ns() */
    } each[MAX_MARKS];
};

/* A `stride` of 0 makes no marks. */
void marks_reset(struct marks *marks, uint64_t stride);

void marks_add(struct marks *marks, uint64_t done) __attribute__((cold));

/* `done` counts the operations of this batch that have completed. */
static ALWAYS_INLINE void marks_note(struct marks *marks, uint64_t done)
{
    if (unlikely(done >= marks->next))
        marks_add(marks, done);
}

#endif
