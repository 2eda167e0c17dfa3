/* The built-in handler. Its sink holds each chunk until the source has copied it. */
#include <string.h>

#include "src/transfer/roles.h"

struct echo {
    const uint8_t *data;
    size_t length;
    enum boundary boundary;
    bool offered, copied;
};

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    (void)loop, (void)err;
    struct echo *echo = self;
    if (!echo->offered || echo->copied)
        return 0;
    buffer->length = echo->length;
    buffer->boundary = echo->boundary;
    if (echo->length > 0)
        memcpy(buffer->data, echo->data, echo->length);
    echo->copied = true;
    return 0;
}

/* Offers the data to the source. Returns true once the source has copied it. */
static bool offer(struct echo *echo, const uint8_t *data, size_t length, enum boundary boundary)
{
    const bool copied = echo->copied;
    *echo = (struct echo){data, length, boundary, .offered = !copied};
    return copied;
}

static ssize_t take(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err)
{
    (void)err;
    return offer(self, data, length, loop->boundary_ahead) ? (ssize_t)length : 0;
}

static int on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    (void)err;
    const bool went_with_data = chunk_ring_arrived(&loop->ring, 0)->header.length > 0;
    return went_with_data || offer(self, NULL, 0, boundary) ? 1 : 0;
}

static int move(struct stripe *stripe, struct error *err)
{
    struct echo echo = {0};
    const struct source source = {fill, &echo};
    const struct sink sink = {take, on_boundary, &echo};
    return copy_loop_run(&stripe->loop, &source, &sink, err);
}

const struct role_steps role_echo = {.sends = true, .receives = true, .move = move};
