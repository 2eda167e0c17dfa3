#include "lib/coll/team.h"

#include <sys/param.h>

/*
 * Messages up to this size are sent eagerly. By default UCX would switch to rendezvous at a smaller
 * size, which is slower.
 */
enum {
    LONGEST_SHORT = 16 << 10
};

static const ucp_request_param_t *params_for(const struct team *team, size_t length)
{
    return length <= LONGEST_SHORT ? &team->short_params : &team->long_params;
}

struct group_place split_place(struct split split, uint32_t rank, uint32_t ranks)
{
    const uint32_t span = split.size * split.stride;
    const uint32_t start = rank - rank % span;
    if (start + span > ranks)
        return (struct group_place){rank, 1, 0, 1};
    return (struct group_place){start + rank % split.stride, split.stride,
                                (rank - start) / split.stride, split.size};
}

uint32_t split_first(struct split split, uint32_t group)
{
    return group / split.stride * split.size * split.stride + group % split.stride;
}

void team_enter(struct team *team, const struct group_place *place)
{
    team->first = place->first;
    team->stride = place->stride;
    team->rank = place->rank;
    team->size = place->size;
}

/* It is also the tag of that rank's messages. */
static uint32_t rank_in_whole(const struct team *team, uint32_t peer)
{
    return team->first + peer * team->stride;
}

bool team_are_linked(uint32_t rank, uint32_t other, uint32_t size)
{
    const uint32_t ahead = (other + size - rank) % size;
    return ahead != 0 && (powerof2(ahead) || powerof2(size - ahead));
}

bool team_links_all_ranks(const struct team *team)
{
    for (uint32_t peer = 0; peer < team->size; peer++)
        if (peer != team->rank && team->endpoints[rank_in_whole(team, peer)].handle == NULL)
            return false;
    return true;
}

int team_open(struct team *team, uint32_t rank, uint32_t size, struct split split, size_t largest,
              const struct worker_options *options, struct error *err)
{
    if (size == 0 || size > TEAM_MAX_RANKS || rank >= size || split.size == 0 ||
        split.stride == 0 || (uint64_t)split.size * split.stride > size)
        return fail(err, ERROR_REFUSED, "rank %u of %u is out of range", rank, size);
    team->whole = (struct group_place){0, 1, rank, size};
    team->group = split_place(split, rank, size);
    team_enter(team, &team->group);
    team->sends.worker = &team->worker;
    team->short_params = team->long_params = requests_params(&team->sends, REQUEST_SEND);
    team->short_params.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
    if (worker_open(&team->worker, options, err) != 0)
        return -1;
    return buffer_open(&team->work, &team->worker, &memory_host, BUFFER_FROM_MEMORY,
                       MAX(largest, TEAM_LEAST_WORK), err);
}

int team_link(struct team *team, uint32_t peer, struct blob address, struct error *err)
{
    return endpoint_open(&team->endpoints[peer], &team->worker, address, err);
}

int team_flush(struct team *team)
{
    for (uint32_t peer = 0; peer < team->whole.size; peer++)
        if (team->endpoints[peer].handle != NULL && endpoint_flush(&team->endpoints[peer]) != 0)
            return -1;
    return 0;
}

void team_close(struct team *team)
{
    for (uint32_t peer = 0; peer < team->whole.size; peer++)
        endpoint_close(&team->endpoints[peer]);
    buffer_close(&team->work);
    worker_close(&team->worker);
}

/* Returns false if the caller must do the send. */
__attribute__((cold)) static bool send_traced(struct team *team, uint32_t peer, const void *data,
                                              size_t length)
{
    for (size_t i = 0; i < team->trace_count; i++)
        if (team->traces[i].peer == peer || i + 1 == TEAM_TRACES)
            return false;
    ucp_request_param_t params = *params_for(team, length);
    route_require_request(&params);
    team->traces[team->trace_count++] = (struct trace){
        peer, length,
        endpoint_tag_send(&team->endpoints[peer], data, length, team->whole.rank, &params)};
    return true;
}

int team_send(struct team *team, uint32_t peer, const void *data, size_t length)
{
    peer = rank_in_whole(team, peer);
    if (unlikely(team->tracing) && send_traced(team, peer, data, length))
        return 0;
    return requests_add(&team->sends,
                        endpoint_tag_send(&team->endpoints[peer], data, length, team->whole.rank,
                                          params_for(team, length)));
}

ucs_status_ptr_t team_receive(struct team *team, uint32_t peer, void *data, size_t length)
{
    static const ucp_request_param_t params;
    peer = rank_in_whole(team, peer);
    return endpoint_tag_recv(&team->endpoints[peer], data, length, peer, UINT64_MAX, &params);
}

static ALWAYS_INLINE int step(struct team *team, uint32_t *idle)
{
    if (team->on_wait != NULL)
        team->on_wait(team->on_wait_context);
    return worker_step(&team->worker, idle, team->on_wait == NULL);
}

int team_await(struct team *team, ucs_status_ptr_t posted)
{
    ucs_status_t status = UCS_PTR_STATUS(posted);
    if (UCS_PTR_IS_PTR(posted)) {
        for (uint32_t idle = 0; (status = ucp_request_check_status(posted)) == UCS_INPROGRESS;)
            if (unlikely(step(team, &idle) != 0))
                return -1;
        ucp_request_free(posted);
    }
    return likely(status == UCS_OK) ? 0 : worker_fail(&team->worker, status);
}

int team_await_sends(struct team *team)
{
    for (uint32_t idle = 0; team->sends.pending > 0;)
        if (unlikely(step(team, &idle) != 0))
            return -1;
    for (size_t i = 0; unlikely(i < team->trace_count); i++)
        if (request_await(&team->worker, team->traces[i].request) != 0)
            return -1;
    return 0;
}

int team_end_trace(struct team *team, struct route *route)
{
    const int result = team_await_sends(team);
    *route = (struct route){0};
    for (size_t i = 0; i < team->trace_count && result == 0; i++) {
        const struct trace *trace = &team->traces[i];
        const struct route_query query = {.operation = ROUTE_TAG, .length = trace->length};
        struct route one;
        route_describe(&one, &team->endpoints[trace->peer], trace->request, &query);
        route_merge(route, &one);
        request_finish(&team->worker, trace->request);
    }
    team->tracing = false;
    team->trace_count = 0;
    return result;
}
