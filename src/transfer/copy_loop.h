/*
 * One data connection. It runs a source and a sink over a chunk ring at the same time, and checks
 * each direction, by its length and by its checksum or its cipher. Every transfer command is a
 * choice of source and sink.
 */
#ifndef SRC_TRANSFER_COPY_LOOP_H
#define SRC_TRANSFER_COPY_LOOP_H

#include <sys/types.h>

#include "lib/histogram.h"
#include "lib/p2p/chunk_ring.h"
#include "src/cluster/message.h"
#include "src/cluster/runner_set.h"
#include "src/fs/checksum.h"
#include "src/transfer/pipeline.h"

enum {
    MAX_ARRIVALS = 64
};

/*
 * What follows a chunk. All data before a boundary is checked before the sink's on_boundary() is
 * called.
 */
enum boundary {
    BOUNDARY_NONE,
    BOUNDARY_MESSAGE,
    BOUNDARY_END,
};

struct fill_buffer {
    uint8_t *data;
    size_t room, length;
    enum boundary boundary;
    const void *on_gpu; /* a source that has its bytes there sets this, and leaves `data` alone */
    bool was_blocked;   /* the window has been full since the last call */
};

struct copy_loop;

/*
 * A source or sink that cannot continue adds to the loop's waits and returns. It may also block,
 * for example on a disk. That does not count as a stall, but it delays the other direction.
 * Once one of the two has ended, the other may be called from another thread.
 */
struct source {
    /* Fills `buffer`, which is then sent unless it is empty and has no boundary. */
    int (*fill)(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err);
    void *self;
    bool skips_digest; /* neither end uses the digest, so it is made only to check the data */
    /* For a source that sets `on_gpu`: its first `length` bytes have been read, and may change. */
    void (*on_copied)(void *self, uint64_t length);
};

struct sink {
    /* Returns how many of the bytes it has used, or -1. */
    ssize_t (*take)(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err);
    /* Returns 1 when it has dealt with the boundary, 0 to be asked again, or -1. May be NULL. */
    int (*on_boundary)(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err);
    void *self;
};

struct totals {
    uint64_t bytes;
    uint64_t messages;    /* only of what is sent */
    struct digest digest; /* at the last boundary, unless the source skips it */
    bool ended;
};

/* When the chunks arrived. When it is full, it keeps every other one, and so of later ones. */
struct arrivals {
    uint64_t chunks, stride;
    size_t count;
    struct arrival {
        uint64_t bytes; /* so far */
        int64_t at;
    } each[MAX_ARRIVALS];
};

struct copy_loop {
    struct chunk_ring ring;
    struct gpu_staging staging;
    struct delivery {
        const uint8_t *host, *on_gpu; /* `on_gpu` is NULL without a GPU */
        size_t length;
    } delivery; /* the bytes of the chunk that the sink is offered */
    struct runner_shm *shm;
    /* If set, each chunk that arrives is also sent on there, with the checksum of its source. */
    struct chunk_ring *onward;
    double most_bytes_per_s; /* that this end sends, or 0 */
    int64_t send_at;         /* the earliest time for the next chunk under that limit */
    size_t spare_cores;      /* for threads besides the one that calls UCX */
    bool is_payload;         /* only payload counts as progress */
    bool is_authenticated;   /* the cipher checks the whole way, so the receiver needs no hash */
    /* Results of the last run. A source that times whole messages itself sets `times_messages`. */
    struct totals sent, received;
    struct arrivals arrivals;
    struct histogram latency_ns;
    bool times_messages;
    /*
     * A source sets this when it ends, to fail the run after the peer has received the earlier
     * data.
     */
    struct error final_error;
    enum boundary boundary_ahead; /* after the bytes that the sink is offered */
    struct waits waits;
    struct endpoint endpoint;
};

struct copy_loop_options {
    const struct msg_open_stripe *order;
    struct worker *worker;
    struct memory *memory;
    bool is_next; /* it leads to the next receiver of a chain */
    bool sends, receives;
};

/* The loop must have its `shm`, and be zeroed otherwise. */
int copy_loop_open(struct copy_loop *loop, const struct copy_loop_options *options,
                   struct error *err);

/* `next` is NULL unless this end relays. */
int copy_loop_connect(struct copy_loop *loop, struct copy_loop *next,
                      const struct msg_connect *order, struct error *err);

/*
 * The source or the sink may be NULL. Returns 0 once the sinks at both ends have confirmed the end.
 */
int copy_loop_run(struct copy_loop *loop, const struct source *source, const struct sink *sink,
                  struct error *err);

/* Adds bytes that are not sent to the progress line, but not to its rate. */
void copy_loop_count_left_out(struct copy_loop *loop, uint64_t bytes);

#endif
