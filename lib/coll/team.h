/* The ranks of a collective, connected over UCX. */
#ifndef LIB_COLL_TEAM_H
#define LIB_COLL_TEAM_H

#include "lib/ucx/buffer.h"
#include "lib/ucx/request.h"
#include "lib/ucx/route.h"

enum {
    TEAM_MAX_RANKS = 1024,
    TEAM_LEAST_WORK = 1 << 20,
    TEAM_TRACES = 32,
};

/*
 * Ranks in groups of `size`, whose members are `stride` apart. So each `size` times `stride` ranks
 * in a row make up `stride` groups. A rank that is left over at the end is alone.
 */
struct split {
    uint32_t size, stride;
};

/* A rank's group, which begins with the rank `first`, and its own number in that group. */
struct group_place {
    uint32_t first, stride, rank, size;
};

struct group_place split_place(struct split split, uint32_t rank, uint32_t ranks);

/* The first rank of a group, given the group's number. */
uint32_t split_first(struct split split, uint32_t group);

struct team {
    struct worker worker;
    struct group_place group, whole;
    /* One of those two; see team_enter(). The ranks of sends and receives count within it. */
    uint32_t first, stride, rank, size;
    bool over_tcp; /* the same on all ranks; a segment is then sent eagerly, and costs little */
    struct requests sends;
    ucp_request_param_t short_params, long_params;
    struct buffer work;             /* scratch, as long as the largest call */
    void (*on_wait)(void *context); /* if set, every wait calls it between polls */
    void *on_wait_context;
    bool tracing;
    size_t trace_count;
    struct trace {
        uint32_t peer;
        size_t length;
        ucs_status_ptr_t request;
    } traces[TEAM_TRACES];
    struct endpoint endpoints[TEAM_MAX_RANKS];
};

/* Ranks that are 2^k places apart are always linked. That is enough for most operations. */
bool team_are_linked(uint32_t rank, uint32_t other, uint32_t size);
bool team_links_all_ranks(const struct team *team);

/* `team` must be zeroed. It starts within its group. */
int team_open(struct team *team, uint32_t rank, uint32_t size, struct split split, size_t largest,
              const struct worker_options *options, struct error *err);
void team_enter(struct team *team, const struct group_place *place);

/* For each linked rank of the whole. team_flush() then completes them all. */
int team_link(struct team *team, uint32_t peer, struct blob address, struct error *err);
int team_flush(struct team *team);
void team_close(struct team *team);

/*
 * Messages from one rank arrive in order. On failure, these record the error in the worker and
 * return -1.
 */
int team_send(struct team *team, uint32_t peer, const void *data, size_t length);
int team_await_sends(struct team *team);

/* Returns a handle to pass to team_await(). */
ucs_status_ptr_t team_receive(struct team *team, uint32_t peer, void *data, size_t length);
int team_await(struct team *team, ucs_status_ptr_t posted);

/* Stops tracing. Gives the route of the first message to each rank since `tracing` was set. */
int team_end_trace(struct team *team, struct route *route);

#endif
