/*
 * Carries a run of chunks each way between two ends, in any mode that has a carrier.
 *
 * Each way has a ring of `window` slots at both ends. A small active message gives notice of each
 * chunk, and another returns credit when the receiver has freed its slot. UCX therefore never holds
 * data that has no place to go, and a remote access never leaves the ring.
 */
#ifndef LIB_CONVEYOR_H
#define LIB_CONVEYOR_H

#include "lib/buffer.h"
#include "lib/mode/mode.h"
#include "lib/route.h"

enum {
    CONVEYOR_MAX_WINDOW = 32,
    CONVEYOR_MAX_CHUNK = 4 << 20,
    CONVEYOR_LABEL_SIZE = 32,
    CONVEYOR_AM_NOTICE = 2,
    CONVEYOR_AM_CREDIT = 3,
};

/* It crosses as it is, since UCX itself needs both ends to have one byte order. */
struct notice {
    uint64_t number;
    uint64_t length;                    /* may be 0 */
    uint8_t label[CONVEYOR_LABEL_SIZE]; /* the caller's own */
};

enum chunk_request {
    CHUNK_DATA,
    CHUNK_FLUSH,
    CHUNK_NOTICE,
    CHUNK_REQUESTS,
};

struct chunk {
    uint8_t *data;
    size_t offset; /* in the ring, at either end */
    struct notice notice;
    void *requests[CHUNK_REQUESTS]; /* NULL once complete */
    bool traced;                    /* its route is yet to be described */
};

struct conveyor;

typedef ucs_status_ptr_t carrier_hook(const struct conveyor *conveyor, const struct chunk *chunk,
                                      const ucp_request_param_t *params);

/* How a mode moves one chunk, which is never empty. */
struct carrier {
    enum route_operation operation;
    carrier_hook *ship;    /* at the sender, or NULL */
    carrier_hook *collect; /* at the receiver, on notice, or NULL */
};

struct conveyor_options {
    const struct mode *mode;
    const struct memory *memory;      /* of the rings */
    const struct memory *staging_for; /* NULL, or the memory whose GPU copies to and from them */
    bool with_gpu;                    /* UCX is given GPU memory, at either end */
    size_t chunk_size, window;
    bool sends, receives;
    uint64_t tag, tag_mask;
};

struct ring {
    struct buffer buffer;
    struct chunk slots[CONVEYOR_MAX_WINDOW];
};

struct conveyor {
    struct conveyor_options options;
    struct worker *worker;
    struct endpoint *endpoint;
    const struct buffer *landing;
    struct remote_buffer remote;
    struct ring out, in;
    /* Counts of chunks. Out: shipped >= announced >= credited. In: released. */
    uint64_t shipped, announced, credited, released;
    uint32_t noticed; /* a bit for each slot of `in` that has had its notice */
    uint64_t told;    /* the header of the last credit */
    void *credit_request;
    bool heard;       /* a credit has come */
    bool has_shipped; /* since the route was forgotten */
    size_t traced_length;
    struct route route;
};

/* The endpoint need only have its worker so far, with the mode's features and active messages. */
int conveyor_open(struct conveyor *conveyor, struct endpoint *endpoint,
                  const struct conveyor_options *options, struct error *err);

/*
 * Has chunks arrive in `buffer`, at the offset that starts their label, where the mode lets the
 * receiver choose. In the same way a sender may point a chunk's `data` elsewhere, except for get.
 */
void conveyor_land_in(struct conveyor *conveyor, const struct buffer *buffer);

/* The ring whose address and key the peer needs, or NULL. */
struct buffer *conveyor_exposed(struct conveyor *conveyor);

/* Once the endpoint is open. Returns when the peer has connected too. */
int conveyor_connect(struct conveyor *conveyor, uint64_t address, struct blob key,
                     struct error *err);

/* Moves things on without waiting. Returns whether UCX had work. A failure stays in the worker. */
bool conveyor_advance(struct conveyor *conveyor);

/*
 * The next slot to fill but `ahead`, or NULL while the window is full. Set its length and label.
 * Slots are shipped in order.
 */
struct chunk *conveyor_vacant(struct conveyor *conveyor, size_t ahead);
void conveyor_ship(struct conveyor *conveyor);

/* The next chunk from the peer but `ahead`, or NULL. It stays the same until it is released. */
const struct chunk *conveyor_arrived(struct conveyor *conveyor, size_t ahead);
void conveyor_release(struct conveyor *conveyor);

/* Repeats the last credit, which shows the peer that the link and this end still work. */
void conveyor_nudge(struct conveyor *conveyor);

/* Whether the peer has released every chunk that was shipped. */
static inline bool conveyor_settled(const struct conveyor *conveyor)
{
    return conveyor->credited == conveyor->shipped;
}

/* Whether the peer has been sent credit for every chunk that was released. */
bool conveyor_paid_up(struct conveyor *conveyor);

/*
 * The transports of the operations that this end has started since it last forgot them. If all its
 * chunks were empty, those of their notices.
 */
void conveyor_describe(struct conveyor *conveyor, struct route *route);
void conveyor_forget_route(struct conveyor *conveyor);

/* Both ends must drain before either closes. */
int conveyor_drain(struct conveyor *conveyor, struct error *err);
void conveyor_close(struct conveyor *conveyor);

#endif
