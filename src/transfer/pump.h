/*
 * Runs a source and a sink over a conveyor, both at once, and holds each way to its length and
 * checksum. Every transfer command is a choice of the two.
 */
#ifndef SRC_TRANSFER_PUMP_H
#define SRC_TRANSFER_PUMP_H

#include <poll.h>
#include <sys/types.h>

#include "lib/histogram.h"
#include "lib/porter.h"
#include "src/runner/runner.h"
#include "src/transfer/checksum.h"

enum {
    PUMP_MAX_WAITS = 4
};

/* What follows a chunk. All data up to a boundary is checked before the sink hears of it. */
enum boundary {
    BOUNDARY_NONE,
    BOUNDARY_MESSAGE,
    BOUNDARY_END,
};

struct load {
    uint8_t *data;
    size_t room, length;
    enum boundary boundary;
    const void *resident; /* a source sets it if the GPU already has the same bytes */
    bool was_held_up;     /* the window has been full since the last call */
};

struct pump;

/*
 * A call that cannot go on names what it needs with pump_wait_for(), and returns. One that blocks,
 * as on a disk, is no stall, but holds the other way up.
 */
struct source {
    /* Adds to `load`, which is shipped unless it stays empty and has no boundary. */
    int (*fill)(void *self, struct pump *pump, struct load *load, struct error *err);
    void *self;
};

struct sink {
    /* Returns how many of the bytes it has used, or -1. */
    ssize_t (*take)(void *self, struct pump *pump, const uint8_t *data, size_t length,
                    struct error *err);
    /* Returns 1 when it has dealt with the boundary, 0 to be asked again, or -1. */
    int (*reach)(void *self, struct pump *pump, enum boundary boundary, struct error *err);
    void *self;
};

struct tally {
    uint64_t bytes, messages;
    struct digest digest; /* at the last boundary */
    bool ended;
};

struct pump {
    struct conveyor conveyor;
    struct porter porter;
    struct delivery delivery; /* of the chunk that the sink is offered */
    struct board *board;
    bool is_payload; /* and so counts as progress */
    /* Of the last run. A source that times whole messages itself sets `times_messages`. */
    struct tally sent, received;
    struct histogram latency_ns;
    bool times_messages;
    /* A source sets this as it ends, to fail the run once the peer has all that went before. */
    struct error last_word;
    enum boundary boundary_ahead; /* after the bytes that the sink is offered */
    size_t wait_count;
    struct pollfd waits[PUMP_MAX_WAITS + 1];
};

/* Either may be NULL. Returns 0 once the peer's sink has confirmed the end, and ours has. */
int pump_run(struct pump *pump, const struct source *source, const struct sink *sink,
             struct error *err);

void pump_wait_for(struct pump *pump, int fd, short events);

/* Counts payload as done, for the progress line. The pump counts what crosses it. */
void pump_count(struct pump *pump, uint64_t bytes);

#endif
