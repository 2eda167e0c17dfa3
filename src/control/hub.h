/* The process that leads a group. It has a control connection to the agent of every rank. */
#ifndef SRC_CONTROL_HUB_H
#define SRC_CONTROL_HUB_H

#include <poll.h>

#include "src/control/heartbeat.h"
#include "src/launch/rank_layout.h"

enum seat_state {
    SEAT_EMPTY,
    SEAT_STARTING, /* through ssh */
    SEAT_CALLED,   /* its agent runs, and has yet to introduce itself */
    SEAT_TAKEN,
    SEAT_LOST,
};

/* How likely a failure is the cause of the others that come with it. */
enum blame {
    BLAME_LOST_PEER,
    BLAME_CRASH,
    BLAME_CERTAIN,
};

struct seat {
    enum seat_state state;
    char hostname[256]; /* "" if it is not known */
    char name[300];     /* such as "rank 3 (node2)" */
    struct channel channel;
    pid_t pid; /* of an agent that is the hub's own child */
    struct ssh ssh;
    struct interface hub_interface; /* by which the hub reaches it */
    int64_t heard_at, ran_at;
    uint64_t progress, cpu_time;
    cJSON *reply; /* to the last order */
    struct error fault;
    enum blame blame;
    uint32_t local_rank, local_ranks; /* on its machine */
    struct memory_choice memory;
};

struct hub {
    const struct group_options *options;
    struct report *report;
    uint32_t size;
    struct seat *seats;
    struct node *nodes; /* one for each seat */
    int64_t timeout, moved_at;
    struct heartbeat heartbeat;
    struct pollfd *polled; /* the seats, and then the caller's */
    uint32_t next_polled;
};

/* A frame, for the caller to delete; or with none, the loss of a rank. */
struct news {
    uint32_t rank;
    cJSON *frame;
};

enum {
    HUB_MAX_WATCHED = 1024
};

int hub_open(struct hub *hub, const struct group_options *options, const struct rank_layout *layout,
             struct report *report, struct error *err);

/*
 * Tells every rank the outcome, and ends those that it has started. The others exit only when this
 * process does, so that no launcher kills it before its report is out.
 */
void hub_close(struct hub *hub, const struct error *outcome);

void hub_name_seat(struct hub *hub, uint32_t rank, const char *hostname);

/* Sends and deletes a frame. A failure shows later, as the loss of the rank. */
void hub_tell(struct hub *hub, uint32_t rank, cJSON *frame);

/* The message follows the rank's name. */
void hub_lose(struct hub *hub, uint32_t rank, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Keeps up the heartbeats. Returns 1 with news, 0 at the deadline or when one of `fds` is ready, or
 * -1. */
int hub_wait(struct hub *hub, struct pollfd *fds, size_t count, int64_t deadline, struct news *news,
             struct error *err);

#endif
