/* Finds which transports carry an operation. UCX reports this only as text meant for people. */
#ifndef LIB_UCX_ROUTE_H
#define LIB_UCX_ROUTE_H

#include "lib/ucx/endpoint.h"

enum {
    ROUTE_MAX_LANES = 64, /* as many as an endpoint of UCX can have */
    ROUTE_NAME_SIZE = 64,
    ROUTE_DETAIL_SIZE = 96,
};

/* Whether data was copied through host memory. When two are merged, the higher value wins. */
enum bounce {
    BOUNCE_UNSEEN, /* no operation was looked at */
    BOUNCE_NO,
    BOUNCE_UNKNOWN,
    BOUNCE_YES,
};

static inline enum bounce bounce_merge(enum bounce left, enum bounce right)
{
    return left > right ? left : right;
}

struct route_protocol {
    const char *name;               /* "eager", "rendezvous", "direct", "emulated", or NULL */
    char detail[ROUTE_DETAIL_SIZE]; /* in UCX's words, or "" */
};

/* Distinct names such as "rc_mlx5/mlx5_0:1". The list is empty if UCX does not report them. */
struct route {
    enum bounce bounce;
    struct route_protocol protocol;
    size_t count;
    char names[ROUTE_MAX_LANES][ROUTE_NAME_SIZE];
};

enum route_operation {
    ROUTE_TAG,
    ROUTE_STREAM,
    ROUTE_AM,
    ROUTE_RMA,
    ROUTE_ATOMIC,
};

struct route_query {
    enum route_operation operation;
    size_t length;
    uint64_t remote_domains; /* of the remote buffer, for RMA and atomics */
    bool with_gpu;           /* either end uses GPU memory */
};

/*
 * Changes `params` so that the operation always returns a request and has no callback. UCX can
 * describe only an operation that has a request.
 */
void route_require_request(ucp_request_param_t *params);

/*
 * Describes the route of `request`, which must not be freed yet. Until a rendezvous is complete,
 * UCX reports only the route that it expects the receiver to choose.
 */
void route_describe(struct route *route, const struct endpoint *endpoint, void *request,
                    const struct route_query *query);

/* The protocol of `from` replaces the earlier one, if it is known. */
void route_merge(struct route *into, const struct route *from);

/* Like route_describe(), but takes UCX's descriptions of the endpoint and of the request. */
void route_parse(struct route *route, const char *endpoint_text, const char *request_text,
                 const struct route_query *query);

#endif
