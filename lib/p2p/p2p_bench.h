/* One end of a measurement: a worker, an endpoint, two buffers, and the row being measured. */
#ifndef LIB_P2P_P2P_BENCH_H
#define LIB_P2P_P2P_BENCH_H

#include "lib/clock.h"
#include "lib/histogram.h"
#include "lib/p2p/chunk_ring.h"
#include "lib/ucx/request.h"

enum {
    P2P_BENCH_VERIFY_SLOTS = 256, /* the most messages that verification has in flight */
    P2P_BENCH_FEW_MESSAGES = 12,  /* for one poll to find */
    MAX_MARKS = 512,
};

struct p2p_bench_options {
    const struct mode *mode;
    struct memory_choice memory;
    bool with_gpu, staged; /* at either end */
    size_t largest;        /* the largest message, in bytes */
    size_t pool;           /* if not 0, the rows are of blocks, and need this much at most */
    size_t runners_on_machine;
    size_t threads, thread;            /* how many this end has, and which of them this is */
    const struct worker *first_worker; /* that of the first thread, for the others */
    bool leads;                        /* true on exactly one end */
    struct ucx_params params;
    _Atomic uint64_t *progress;
};

/* What is measured next. Both ends must be given the same row. */
struct p2p_bench_row {
    size_t size;
    uint32_t window;
    bool latency;
    bool both_ways;
    uint64_t seed; /* new for every row */
    /* If not 0, an operation is a request of this many blocks of `size`, out of `pool` bytes. */
    size_t blocks, pool;
    bool scatter;
};

/* The offsets of a block in the pools of the two ends. */
struct place {
    uint64_t source, sink;
};

struct blocks {
    struct place *places;      /* of one or more requests, which take turns */
    size_t count, next, moved; /* these count places */
    size_t burst;
    ucs_status_ptr_t last;       /* the last operation in flight that has no callback */
    struct histogram post_ticks; /* of the last batch, at the leader */
};

/* One run of a timed loop. */
struct batch {
    uint64_t count;      /* operations that this end starts; in a ping-pong, round trips */
    uint64_t peer_count; /* operations that the other end starts */
    uint64_t stride;     /* between the marks of a bandwidth row, or 0 */
    double gap_ns;       /* from one operation to the next, or 0 for full speed */
    /* The interval that this end timed, from clock_ns(). Both are 0 if only the peer times it. */
    int64_t start, end;
};

/* Marks say how far a timed loop had come at what time, so that parts of a batch can be timed. */
struct marks {
    uint64_t stride; /* operations from one mark to the next */
    uint64_t next;
    size_t count;
    struct mark {
        uint64_t done;
        int64_t at; /* on clock_ns() */
    } each[MAX_MARKS];
};

struct pacer {
    double gap_ns;
    int64_t origin; /* when the first operation was taken, or 0 */
    uint64_t taken;
    int64_t peak_ns; /* see pacer_rest() */
};

struct p2p_bench {
    struct worker worker;
    struct endpoint endpoint;
    struct requests sends, receives;
    struct p2p_bench_row row;
    struct buffer source, sink; /* data goes from one end's source to the other's sink */
    struct remote_buffer remote;
    ucp_request_param_t send_params, receive_params;
    ucp_tag_t tag;
    unsigned sync_id, data_id;      /* of active messages */
    uint64_t started, peer_started; /* operations in this row so far */
    uint64_t checked;               /* bytes, since p2p_bench_take_checked() */
    uint64_t syncs_sent;
    _Atomic uint64_t syncs_seen;
    int64_t round_trip; /* in nanoseconds, roughly, once connected */
    struct clock_mark opened;
    uint64_t back_off_ticks; /* see loop_await_receives() */
    const struct mode *mode;
    const struct mode_loops *loops; /* those of the mode, or staged_loops */
    bool leads, with_gpu;
    struct memory memory;
    uint64_t am_headers[P2P_BENCH_VERIFY_SLOTS];
    struct chunk_ring ring; /* these two are used only when staged */
    struct gpu_staging staging;
    struct marks marks; /* of the last batch, at the end that timed it */
    struct blocks blocks;
    struct pacer pacer;
};

/* Returns how many bytes of memory all the runners of this machine need. */
size_t p2p_bench_footprint(const struct p2p_bench_options *options);

int p2p_bench_open(struct p2p_bench *p2p, const struct p2p_bench_options *options,
                   struct error *err);

/* Returns the buffer that the peer accesses in a one-sided mode, and otherwise NULL. */
struct buffer *p2p_bench_exposed(struct p2p_bench *p2p);

/* Open the endpoint first. This takes the address and key of the peer's exposed buffer. */
int p2p_bench_connect(struct p2p_bench *p2p, uint64_t address, struct blob key, struct error *err);

int p2p_bench_begin_row(struct p2p_bench *p2p, const struct p2p_bench_row *row, struct error *err);

/* The leading end records the round trips of a latency row, or its requests, in `ticks`. */
int p2p_bench_run(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks,
                  struct error *err);

/*
 * Checks the last message of a batch, except its first and last bytes, which a mode may
 * use as marks. It does nothing for staged rows, atomics and blocks.
 */
int p2p_bench_check_batch(struct p2p_bench *p2p, struct error *err);

/*
 * Moves the batch's count of messages in each direction of the row, a window at a time, and checks
 * every byte. Both ends must be given the same count.
 */
int p2p_bench_run_checked(struct p2p_bench *p2p, struct batch *batch, struct error *err);

/*
 * In a bandwidth row of am, the leader sends until `fd` is readable. The batch then has how many
 * messages this end has sent, and how many have reached it. To await the rest, both ends must then
 * run a batch that sends none, with all of them as the `peer_count` of the receiver.
 */
void p2p_bench_run_background(struct p2p_bench *p2p, struct batch *batch, int fd);

/* Returns how many bytes this end has checked since the last call. */
uint64_t p2p_bench_take_checked(struct p2p_bench *p2p);

int p2p_bench_verify(struct p2p_bench *p2p, struct route *route, struct error *err);

/* Before either end closes, both must drain. Each must poll its worker until the other is done. */
int p2p_bench_drain(struct p2p_bench *p2p, struct error *err);
void p2p_bench_close(struct p2p_bench *p2p);

/* Only the modes use what follows. */

/* Starts one operation on the message at `offset` in the buffers. */
typedef ucs_status_ptr_t start_hook(struct p2p_bench *p2p, size_t offset,
                                    const ucp_request_param_t *params);

/* Prepares to receive one message at `offset`, and counts it in p2p->receives. */
typedef int expect_hook(struct p2p_bench *p2p, size_t offset);

/* How a mode is measured. Both ends call the same entry points in the same order. */
struct mode_loops {
    enum route_operation operation;
    start_hook *start;
    expect_hook *expect; /* NULL in a one-sided mode */
    enum request_kind receive_kind;
    bool marks_pings; /* a ping-pong overwrites the first and last bytes of its messages */
    /* Prepares the buffers and request parameters for the benchmark's current row. */
    int (*prepare)(struct p2p_bench *p2p, struct error *err);
    /* The timed loops. They return -1 when the worker has failed. */
    int (*latency)(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks);
    int (*bandwidth)(struct p2p_bench *p2p, struct batch *batch);
    /*
     * Moves the first `length` bytes of the source as messages, each to its own offset. It finds
     * the route unless that is NULL. An atomic has no such hook.
     */
    int (*move)(struct p2p_bench *p2p, size_t length, struct route *route);
    /* Checks the data that the loops delivered, sends and checks new data, and finds the route. */
    int (*verify)(struct p2p_bench *p2p, struct route *route, struct error *err);
};

extern const struct mode_loops tag_loops, stream_loops, am_loops, put_loops, get_loops,
    atomic_loops;

/*
 * They replace those of the mode for GPU memory that UCX cannot access. staged_open() opens their
 * chunk ring, for messages up to `largest`.
 */
extern const struct mode_loops staged_loops;
int staged_open(struct p2p_bench *p2p, size_t largest, struct error *err);

static inline bool p2p_bench_is_staged(const struct p2p_bench *p2p)
{
    return p2p->loops == &staged_loops;
}

/* Both ends call it. It returns when the request has arrived. `route` may be NULL. */
int staged_move_blocks(struct p2p_bench *p2p, const struct place *places, struct route *route);

/* In a row of blocks, these follow the mode's prepare(), and take the place of its other hooks. */
int blocks_prepare(struct p2p_bench *p2p, struct error *err);
int blocks_run(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks);
int blocks_run_checked(struct p2p_bench *p2p, uint64_t count, struct error *err);
int blocks_verify(struct p2p_bench *p2p, struct route *route, struct error *err);

/* Waits for an operation that had route_require_request(), and describes its route. */
int p2p_bench_finish_traced(struct p2p_bench *p2p, ucs_status_ptr_t traced, struct route *route);

void marks_add(struct marks *marks, uint64_t done) __attribute__((cold));

static inline bool p2p_bench_is_paced(const struct p2p_bench *p2p)
{
    return p2p->pacer.gap_ns > 0;
}

/* Takes up to `most` of the operations that are due now, and returns how many. */
uint64_t pacer_take(struct p2p_bench *p2p, uint64_t most);

/* Waits until the next operation is due, and takes `count`, which may be 0. */
int pacer_wait(struct p2p_bench *p2p, uint64_t count);

/* Waits between two operations of a latency row. */
int pacer_rest(struct p2p_bench *p2p);

/* Waits out the gap of the last operation, without which a batch would be above its rate. */
int pacer_end_batch(struct p2p_bench *p2p, struct batch *batch);

/* Returns when both ends have called it, and serves the peer's operations until then. */
int p2p_bench_sync(struct p2p_bench *p2p);

/* Whether this end, or the other one, starts operations in the current row. */
bool p2p_bench_starts(const struct p2p_bench *p2p, enum side side);

bool p2p_bench_has_data_from(const struct p2p_bench *p2p, enum side side);

/* Returns how many messages verification sends. Each has its own offset in the buffers. */
size_t p2p_bench_verified_messages(const struct p2p_bench *p2p);

/* Returns the seed of the data from `side`: for verification if `fresh`, else for timing. */
uint64_t p2p_bench_seed(const struct p2p_bench *p2p, enum side side, bool fresh);

/* Fills the source if this end sends data, and clears the sink if it receives data. */
int p2p_bench_load(struct p2p_bench *p2p, size_t length, bool fresh, struct error *err);

/* Checks bytes `begin` to `end` - 1 of the sink, if data reaches this end. */
int p2p_bench_check(struct p2p_bench *p2p, size_t begin, size_t end, bool fresh, struct error *err);

/*
 * Checks what the timed loops left in the sink. Then sends a window of messages with new data, each
 * to its own offset, and checks those.
 */
int p2p_bench_verify_payload(struct p2p_bench *p2p, struct route *route, struct error *err);

#endif
