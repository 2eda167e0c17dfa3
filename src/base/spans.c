#include "src/base/spans.h"

#include <stdlib.h>
#include <sys/param.h>

#include "src/base/json.h"

static int64_t span_overlap(struct span one, struct span other)
{
    const int64_t start = MAX(one.start, other.start);
    const int64_t end = MIN(one.end, other.end);
    return end > start ? end - start : 0;
}

int64_t spans_overlap(const struct spans *spans, struct span span)
{
    int64_t sum = 0;
    for (size_t i = 0; i < spans->count; i++)
        sum += span_overlap(spans->each[i], span);
    return sum;
}

void spans_append(struct spans *spans, struct span span)
{
    spans->each = array_grow(spans->each, spans->count, sizeof(span));
    spans->each[spans->count++] = span;
}

void spans_join(struct spans *spans, struct span span, int64_t gap)
{
    struct span *last = spans->count == 0 ? NULL : &spans->each[spans->count - 1];
    if (last != NULL && span.start - last->end < gap)
        last->end = MAX(last->end, span.end);
    else
        spans_append(spans, span);
}

static int by_start(const void *left, const void *right)
{
    const int64_t a = ((const struct span *)left)->start;
    const int64_t b = ((const struct span *)right)->start;
    return (a > b) - (a < b);
}

void spans_sort(struct spans *spans)
{
    if (spans->count > 1)
        qsort(spans->each, spans->count, sizeof(*spans->each), by_start);
}

void spans_clear(struct spans *spans)
{
    free(spans->each);
    *spans = (struct spans){0};
}
