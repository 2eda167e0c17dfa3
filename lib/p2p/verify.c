#include "lib/p2p/verify.h"

ucs_status_ptr_t verify_trace(struct p2p_bench *p2p, const struct verify_hooks *hooks)
{
    ucp_request_param_t params = p2p->send_params;
    route_require_request(&params);
    return hooks->start(p2p, 0, &params);
}

int verify_finish(struct p2p_bench *p2p, const struct verify_hooks *hooks, ucs_status_ptr_t traced,
                  struct route *route)
{
    const struct route_query query = {
        .operation = hooks->operation,
        .length = p2p->row.size,
        .remote_domains = p2p->remote.domains,
        .with_gpu = p2p->with_gpu,
    };
    if (request_await(&p2p->worker, traced) != 0)
        return -1;
    route_describe(route, &p2p->endpoint, traced, &query);
    return request_finish(&p2p->worker, traced);
}

static int move_window(struct p2p_bench *p2p, const struct verify_hooks *hooks, size_t length,
                       struct route *route)
{
    const size_t size = p2p->row.size;
    if (hooks->expect != NULL && p2p_bench_starts(p2p, SIDE_PEER))
        for (size_t offset = 0; offset < length; offset += size)
            if (hooks->expect(p2p, offset) != 0)
                return -1;
    if (p2p_bench_sync(p2p) != 0)
        return -1;

    if (p2p_bench_starts(p2p, SIDE_LOCAL)) {
        ucs_status_ptr_t first = verify_trace(p2p, hooks);
        for (size_t offset = size; offset < length; offset += size)
            requests_add(&p2p->sends, hooks->start(p2p, offset, &p2p->send_params));
        if (verify_finish(p2p, hooks, first, route) != 0 || requests_wait(&p2p->sends, 0) != 0 ||
            endpoint_flush(&p2p->endpoint) != 0)
            return -1;
    }
    return requests_wait(&p2p->receives, 0) != 0 ? -1 : p2p_bench_sync(p2p);
}

int verify_payload(struct p2p_bench *p2p, const struct verify_hooks *hooks, struct route *route,
                   struct error *err)
{
    const size_t size = p2p->row.size;
    const size_t length = size * p2p_bench_verified_messages(p2p);
    const bool delivered = p2p->started + p2p->peer_started > 0;
    if (delivered && p2p_bench_check(p2p, hooks->marked, size - hooks->marked, false, err) != 0)
        return -1;
    if (p2p_bench_load(p2p, length, true, err) != 0 || move_window(p2p, hooks, length, route) != 0)
        return -1;
    return p2p_bench_check(p2p, 0, length, true, err);
}
