/*
 * The user's choices that act on UCX. They go unchanged from the command line to the worker of a
 * runner. A new one is a line here, a row of the option table, and its use in lib.
 */
#ifndef LIB_UCX_PARAMS_H
#define LIB_UCX_PARAMS_H

#include <stdbool.h>
#include <stdint.h>

/* Each is X(FLAG, member), or X(COUNT, member) with an optional limit after the member. */
/* clang-format off */
#define UCX_PARAMS(X)                                                                              \
    /* It waits in poll(2) instead of spinning. */                                                 \
    X(FLAG, sleeps)                                                                                \
    /* All threads of a measurement use one worker, which UCX then locks. */                       \
    X(FLAG, shares_worker)                                                                         \
    /* It uses faster settings than UCX's defaults. */                                             \
    X(FLAG, tuned)                                                                                 \
    /* As NIXL does, it frees the request of a block at once, and gives it no callback. */         \
    X(FLAG, frees_requests)                                                                        \
    /* Its endpoints use only transports that notice a dead peer, which rules out shared memory. */\
    X(FLAG, handles_peer_errors)
/* clang-format on */

typedef bool ucx_param_FLAG;
typedef uint64_t ucx_param_COUNT;

#define UCX_PARAM_MEMBER(kind, member, ...) ucx_param_##kind member;

struct ucx_params {
    UCX_PARAMS(UCX_PARAM_MEMBER)
};

/* The initializer of a struct with the same members, which copies those of `from`. */
#define UCX_PARAM_COPY(kind, member, ...) .member = from->member,

#endif
