/*
 * Carries a sequence of chunks in each direction between two ends, in any mode that has
 * chunk_ops.
 *
 * Each direction has a ring of `window` slots at both ends. The sender announces each chunk with a
 * header, in a small active message. The receiver returns a credit when it has freed the slot. So
 * UCX never holds data that has no slot, and a remote access never leaves the ring.
 */
#ifndef LIB_P2P_CHUNK_RING_H
#define LIB_P2P_CHUNK_RING_H

#include "lib/p2p/chunk_cipher.h"
#include "lib/p2p/mode.h"
#include "lib/ucx/buffer.h"
#include "lib/ucx/route.h"

enum {
    CHUNK_RING_MAX_WINDOW = 256,
    CHUNK_RING_MAX_CHUNK = 4 << 20,
    CHUNK_RING_MAX_BYTES = 128 << 20, /* of one direction's slots */
    GPU_SPARES = 4, /* so many chunks of a transfer may be on their way through a GPU */
};

enum chunk_request {
    CHUNK_DATA,
    CHUNK_FLUSH,
    CHUNK_HEADER,
    CHUNK_REQUESTS,
};

struct chunk {
    uint8_t *data;
    size_t offset; /* in the ring's buffer; the same at both ends */
    struct chunk_header header;
    void *requests[CHUNK_REQUESTS]; /* NULL once complete */
    bool traced;                    /* its route has not been recorded yet */
    bool has_header;                /* the header has arrived, and the slot is still in use */
    bool is_sealed;                 /* it is encrypted, and is yet to be sent or decrypted */
};

struct chunk_ring;

typedef ucs_status_ptr_t chunk_hook(const struct chunk_ring *ring, const struct chunk *chunk,
                                    const ucp_request_param_t *params);

/* How a mode moves one chunk, which is never empty. */
struct chunk_ops {
    enum route_operation operation;
    chunk_hook *send_chunk;    /* at the sender, or NULL */
    chunk_hook *receive_chunk; /* at the receiver when the header arrives, or NULL */
};

struct chunk_ring_options {
    const struct mode *mode;
    const struct memory *memory;      /* where the slots are */
    const struct memory *staging_for; /* NULL, or the memory whose GPU copies to and from them */
    bool with_gpu;                    /* UCX is given GPU memory, at either end */
    size_t chunk_size, window;
    bool sends, receives;
    uint64_t tag, tag_mask;
    bool is_second; /* two rings on one worker must differ in this, and in their tags */
    const struct chunk_secret *secret; /* NULL, or the chunks are encrypted */
    bool leads;                        /* at one end only, which tells the two directions apart */
};

struct chunk_slots {
    struct buffer buffer;
    struct chunk slots[CHUNK_RING_MAX_WINDOW];
    struct chunk_cipher cipher;
};

struct chunk_ring {
    struct chunk_ring_options options;
    struct worker *worker;
    struct endpoint *endpoint;
    const struct buffer *destination;
    struct remote_buffer remote;
    struct chunk_slots out, in;
    unsigned header_id; /* of the active messages that have the headers */
    size_t header_size;
    /* Counts of chunks. Sending: sent_count >= headers_sent >= credited. Receiving: released. */
    uint64_t sent_count, headers_sent, credited, released;
    uint32_t headers_arrived; /* how many slots of `in` have a header */
    uint64_t credit_sent;     /* the value of `released` in the last credit */
    void *credit_request;
    bool peer_connected; /* a credit has arrived from the peer */
    bool has_sent;       /* since chunk_ring_forget_route() */
    size_t traced_length;
    struct route route;
};

/*
 * The endpoint need not be open yet. Its worker must have the mode's features and active messages.
 */
int chunk_ring_open(struct chunk_ring *ring, struct endpoint *endpoint,
                    const struct chunk_ring_options *options, struct error *err);

/*
 * Makes each chunk arrive in `buffer`, at the offset given by the first 8 bytes of its label. This
 * has no effect for put. Similarly, a sender may point a chunk's `data` at its own buffer, except
 * for get.
 */
void chunk_ring_receive_into(struct chunk_ring *ring, const struct buffer *buffer);

/* Returns the buffer whose address and key the peer needs, or NULL. */
struct buffer *chunk_ring_exposed(struct chunk_ring *ring);

/* Call it after the endpoint is open. It returns when the peer has connected too. */
int chunk_ring_connect(struct chunk_ring *ring, uint64_t address, struct blob key,
                       struct error *err);

/* Makes progress without waiting. Returns whether UCX had work. The worker records a failure. */
bool chunk_ring_advance(struct chunk_ring *ring);

/*
 * Returns the free slot that is `ahead` places after the next one to send, or NULL if the window is
 * full. The caller sets its length and label. Slots are sent in order.
 */
struct chunk *chunk_ring_free_chunk(struct chunk_ring *ring, size_t ahead);
void chunk_ring_send(struct chunk_ring *ring);

/*
 * Returns the chunk that is `ahead` places after the next one to release, or NULL if it has not
 * arrived. It stays valid until it is released.
 */
const struct chunk *chunk_ring_arrived(struct chunk_ring *ring, size_t ahead);
void chunk_ring_release(struct chunk_ring *ring);

/*
 * The next four take the number of a free chunk, or of one that has arrived. They call no UCX, so
 * one other thread may call them for each direction.
 */
static inline struct chunk *chunk_ring_outgoing(struct chunk_ring *ring, uint64_t number)
{
    return &ring->out.slots[number % ring->options.window];
}

static inline struct chunk *chunk_ring_incoming(struct chunk_ring *ring, uint64_t number)
{
    return &ring->in.slots[number % ring->options.window];
}

/* Encrypts a chunk early. Otherwise chunk_ring_send() does it. */
int chunk_ring_seal(struct chunk_ring *ring, uint64_t number, struct error *err);

/* Decrypts a chunk, unless it is in the clear. Until then, its data and label cannot be used. */
int chunk_ring_unseal(struct chunk_ring *ring, uint64_t number, struct error *err);

/* Repeats the last credit, which shows the peer that the link and this end still work. */
void chunk_ring_keepalive(struct chunk_ring *ring);

/* Whether the peer has released every chunk that was sent. */
static inline bool chunk_ring_is_all_credited(const struct chunk_ring *ring)
{
    return ring->credited == ring->sent_count;
}

/* Whether the peer has been sent credit for every chunk that was released. */
bool chunk_ring_owes_no_credit(struct chunk_ring *ring);

/*
 * Gives the transports of the operations that this end has started since chunk_ring_forget_route().
 * If all its chunks were empty, it gives the transports of their headers.
 */
void chunk_ring_describe(struct chunk_ring *ring, struct route *route);
void chunk_ring_forget_route(struct chunk_ring *ring);

/* Both ends must drain before either closes. */
int chunk_ring_drain(struct chunk_ring *ring, struct error *err);
void chunk_ring_close(struct chunk_ring *ring);

/*
 * Copies data between a GPU and a chunk ring's slots, for benchmarks and for transfers. A copy runs
 * in the background while UCX moves other chunks. For host memory it completes at once.
 * The end of a copy wakes nobody, so the caller must not sleep while one is in flight.
 */
struct gpu_staging {
    const struct memory *memory;
    bool staged;
    size_t copying[GPU_QUEUES]; /* copies started and not yet finished */
    /* For transfers: GPU_SPARES chunks on the GPU if the slots are on the host, and the reverse. */
    struct buffer spare[GPU_QUEUES];
};

int gpu_staging_open(struct gpu_staging *staging, struct worker *worker,
                     const struct memory *memory, bool staged, size_t chunk_size,
                     struct error *err);
void gpu_staging_close(struct gpu_staging *staging);

/*
 * Starts a copy into the next free chunk (outward) or out of the next arrived chunk (inward). That
 * chunk is `copying[queue]` places ahead in the ring. A failure is recorded in the worker.
 */
void gpu_staging_start(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue,
                       void *to, const void *from, size_t length);

/* Returns true when the oldest copy is complete. The caller then sends or releases its chunk. */
bool gpu_staging_finish(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue);

/* Sends every chunk whose copy is complete. Returns whether there was one. */
bool gpu_staging_send(struct gpu_staging *staging, struct chunk_ring *ring);

#endif
