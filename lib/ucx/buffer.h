/* Memory that is allocated and registered once, then reused. */
#ifndef LIB_UCX_BUFFER_H
#define LIB_UCX_BUFFER_H

#include "lib/mem/memory.h"
#include "lib/ucx/worker.h"

/* For GPU memory that UCX is given, buffer_open() chooses between the first two. */
enum buffer_origin {
    BUFFER_FROM_UCX,    /* host memory that a peer on the same machine can map */
    BUFFER_FROM_MEMORY, /* the memory type's own allocator */
    BUFFER_PRIVATE,     /* the same, but not registered with UCX */
};

struct buffer {
    uint8_t *data;
    size_t length;
    ucp_mem_h handle;
    struct blob key; /* set by buffer_export() */
    const struct memory *memory;
    enum buffer_origin origin;
    struct gpu *pinned_for;
    struct worker *worker; /* a long fill or check reports progress to it */
};

int buffer_open(struct buffer *buffer, struct worker *worker, const struct memory *memory,
                enum buffer_origin origin, size_t length, struct error *err);
void buffer_close(struct buffer *buffer);

/* Pins this host buffer, so that the GPU of `user`, if any, can copy to and from it by DMA. */
int buffer_pin(struct buffer *buffer, const struct memory *user, struct error *err);

/* Makes the remote key with which a peer can put to, and get from, the buffer. */
int buffer_export(struct buffer *buffer, struct error *err);

/*
 * Adds the buffer's handle to an operation on it. Without that, UCX looks up its memory type and
 * registration for each operation, and for a GPU asks the driver.
 */
void buffer_pass_handle(const struct buffer *buffer, ucp_request_param_t *params);

int buffer_clear(struct buffer *buffer, size_t length, struct error *err);

/*
 * The pattern is test data that depends on a seed and on the position, and has no zero byte. This
 * returns its bytes 8 * index to 8 * index + 7, least significant first.
 */
uint64_t pattern_word(uint64_t seed, uint64_t index);

/* Writes the pattern for `seed` over the first `length` bytes. */
int buffer_fill(struct buffer *buffer, size_t length, uint64_t seed, struct error *err);

/* Fails with ERROR_INTEGRITY unless bytes `begin` to `end` - 1 match the pattern for `seed`. */
int buffer_check(const struct buffer *buffer, size_t begin, size_t end, uint64_t seed,
                 struct error *err);

#endif
