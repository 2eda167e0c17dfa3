#include "lib/p2p/marks.h"

#include "lib/clock.h"

void marks_reset(struct marks *marks, uint64_t stride)
{
    marks->stride = marks->next = stride == 0 ? INT64_MAX : stride;
    marks->count = 0;
}

void marks_add(struct marks *marks, uint64_t done)
{
    marks->each[marks->count++] = (struct mark){done, clock_ns()};
    marks->next = marks->count == MAX_MARKS ? INT64_MAX : done + marks->stride;
}
