/* Periods of time, in nanoseconds on one clock. */
#ifndef SRC_BASE_SPANS_H
#define SRC_BASE_SPANS_H

#include <stddef.h>
#include <stdint.h>

struct span {
    int64_t start, end;
};

/* A list. It starts zeroed. */
struct spans {
    struct span *each;
    size_t count;
};

static inline int64_t span_length(struct span span)
{
    return span.end - span.start;
}

/* How much of `span` the list covers. The spans of the list must not overlap each other. */
int64_t spans_overlap(const struct spans *spans, struct span span);

void spans_append(struct spans *spans, struct span span);

/* Appends it, or extends the last one if that ends less than `gap` before it starts. */
void spans_join(struct spans *spans, struct span span, int64_t gap);

/* By their starts. */
void spans_sort(struct spans *spans);

/* Frees the list, and leaves it empty. */
void spans_clear(struct spans *spans);

#endif
