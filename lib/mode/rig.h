/* One end of a measurement: a worker, an endpoint, two buffers, and the row being measured. */
#ifndef LIB_MODE_RIG_H
#define LIB_MODE_RIG_H

#include "lib/conveyor.h"
#include "lib/request.h"

enum {
    RIG_AM_SYNC,
    RIG_AM_DATA,
};

/* The most messages that verification has in flight. */
enum {
    RIG_VERIFY_SLOTS = 256
};

struct rig_options {
    const struct mode *mode;
    struct memory_choice memory;
    bool with_gpu, staged; /* at either end */
    size_t largest;        /* message */
    size_t rigs_on_machine;
    bool leads; /* true on exactly one end */
    bool sleeps;
    bool huge_pages; /* for modes that need no memory that the peer can map */
    _Atomic uint64_t *pulse;
};

/* What is measured next. Both ends give the same one. */
struct rig_row {
    size_t size;
    uint32_t window;
    bool latency;
    bool both_ways;
    uint64_t seed; /* new for every row */
};

/* One run of a timed loop. */
struct batch {
    uint64_t count;      /* operations that this end starts; in a ping-pong, round trips */
    uint64_t peer_count; /* operations that the other end starts */
    /* The span that this end timed, on clock_ns(). It is 0 to 0 where only the other end can. */
    int64_t start, end;
};

struct rig {
    struct worker worker;
    struct endpoint endpoint;
    struct requests sends, receives;
    struct rig_row row;
    struct buffer source, sink; /* data goes from one end's source to the other's sink */
    struct remote_buffer remote;
    ucp_request_param_t send_params, receive_params;
    uint64_t started, peer_started; /* operations in this row so far */
    uint64_t syncs_sent, syncs_seen;
    int64_t round_trip; /* in nanoseconds, roughly, once connected */
    const struct mode *mode;
    const struct mode *loops; /* whose entry points run: the mode's own, or those that stage */
    bool leads, with_gpu;
    struct memory memory;
    uint64_t am_headers[RIG_VERIFY_SLOTS];
    struct conveyor conveyor; /* when staged */
};

/* The memory that one rig takes. */
size_t rig_footprint(size_t largest);

int rig_open(struct rig *rig, const struct rig_options *options, struct error *err);

/* The buffer that the peer accesses in a one-sided mode, and else NULL. */
struct buffer *rig_exposed(struct rig *rig);

/* Takes the peer's worker address, and the address and key of its exposed buffer. */
int rig_connect(struct rig *rig, struct blob peer, uint64_t address, struct blob key,
                struct error *err);

int rig_begin_row(struct rig *rig, const struct rig_row *row, struct error *err);

/* `ticks` gets the leading end's round trips, in a latency row. */
int rig_run(struct rig *rig, struct batch *batch, struct histogram *ticks, struct error *err);

int rig_verify(struct rig *rig, struct route *route, struct error *err);

/* Both ends drain, and keep their workers going until the other has, before either closes. */
int rig_drain(struct rig *rig, struct error *err);
void rig_close(struct rig *rig);

/* The rest is for the modes. */

/* Returns when both ends have called it, and serves the peer's operations until then. */
int rig_sync(struct rig *rig);

/* Whether this end, or the other one, starts operations in the current row. */
bool rig_starts(const struct rig *rig, enum side side);

bool rig_has_data_from(const struct rig *rig, enum side side);

/* How many messages verification moves, each to a place of its own. */
size_t rig_verified_messages(const struct rig *rig);

/* The seed of the data that comes from `side`: one for the timed loops and one for after. */
uint64_t rig_seed(const struct rig *rig, enum side side, bool fresh);

/* Fills the source and clears the sink, as far as data leaves or reaches this end. */
int rig_load(struct rig *rig, size_t length, bool fresh, struct error *err);

/* Checks bytes `begin` to `end` - 1 of the sink, if data reaches this end. */
int rig_check(const struct rig *rig, size_t begin, size_t end, bool fresh, struct error *err);

#endif
