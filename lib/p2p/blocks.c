/*
 * Requests of many blocks, as a KV cache moves. The leader posts one operation for each block, and
 * times the request until all have arrived. Successive requests take different blocks of the pool.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "lib/p2p/loop.h"

/* The requests of a row cover at most this much of a pool, which is more than any cache holds. */
#define MOST_COVERED ((size_t)1 << 30)
#define PAGE ((size_t)4096)

typedef ucs_status_ptr_t block_hook(struct p2p_bench *p2p, const struct place *place,
                                    const ucp_request_param_t *params);

static ALWAYS_INLINE ucs_status_ptr_t put_block(struct p2p_bench *p2p, const struct place *place,
                                                const ucp_request_param_t *params)
{
    return endpoint_put(&p2p->endpoint, p2p->source.data + place->source, p2p->row.size,
                        &p2p->remote, place->sink, params);
}

static ALWAYS_INLINE ucs_status_ptr_t get_block(struct p2p_bench *p2p, const struct place *place,
                                                const ucp_request_param_t *params)
{
    return endpoint_get(&p2p->endpoint, p2p->sink.data + place->sink, p2p->row.size, &p2p->remote,
                        place->source, params);
}

/* Messages of one tag match the receives in order. */
static ALWAYS_INLINE ucs_status_ptr_t tag_block(struct p2p_bench *p2p, const struct place *place,
                                                const ucp_request_param_t *params)
{
    return endpoint_tag_send(&p2p->endpoint, p2p->source.data + place->source, p2p->row.size,
                             p2p->tag, params);
}

static ALWAYS_INLINE ucs_status_ptr_t am_block(struct p2p_bench *p2p, const struct place *place,
                                               const ucp_request_param_t *params)
{
    return endpoint_am_send(&p2p->endpoint, p2p->data_id, &place->sink, sizeof(place->sink),
                            p2p->source.data + place->source, p2p->row.size, params);
}

static bool has_window(const struct p2p_bench *p2p)
{
    return p2p->row.window < p2p->row.blocks;
}

static bool frees_requests(const struct p2p_bench *p2p)
{
    return p2p->worker.params.frees_requests && p2p->mode->flow != FLOW_MESSAGES &&
           !has_window(p2p);
}

/* Takes an operation that did not complete at once. Of those without a callback, the last stays. */
static ALWAYS_INLINE int keep(struct p2p_bench *p2p, ucs_status_ptr_t posted, bool frees,
                              int64_t allowed)
{
    if (!frees || UCS_PTR_IS_ERR(posted))
        return requests_add(&p2p->sends, posted) != 0 ? -1 : requests_wait(&p2p->sends, allowed);
    if (p2p->blocks.last != NULL)
        ucp_request_free(p2p->blocks.last);
    p2p->blocks.last = posted;
    return 0;
}

/* Without a window, it never polls the worker. */
static ALWAYS_INLINE int post_each(struct p2p_bench *p2p, const struct place *place, size_t count,
                                   block_hook *start)
{
    const int64_t allowed = has_window(p2p) ? (int64_t)p2p->row.window - 1 : INT64_MAX;
    const bool frees = frees_requests(p2p);
    for (size_t burst = 0; count > 0; count -= burst) {
        burst = MIN(count, p2p->blocks.burst);
        for (const struct place *end = place + burst; place < end; place++) {
            ucs_status_ptr_t posted = start(p2p, place, &p2p->send_params);
            if (posted != NULL && unlikely(keep(p2p, posted, frees, allowed) != 0))
                return -1;
        }
        worker_note_progress(&p2p->worker);
    }
    return 0;
}

/* The first block finds the route, unless that is NULL. */
static ALWAYS_INLINE int post_with(struct p2p_bench *p2p, const struct place *places,
                                   struct route *route, block_hook *start)
{
    const size_t traced = route != NULL;
    if (unlikely(traced)) {
        ucp_request_param_t params = p2p->send_params;
        route_require_request(&params);
        if (p2p_bench_finish_traced(p2p, start(p2p, places, &params), route) != 0)
            return -1;
    }
    return post_each(p2p, places + traced, p2p->row.blocks - traced, start);
}

static int post(struct p2p_bench *p2p, const struct place *places, struct route *route)
{
    if (p2p_bench_is_staged(p2p))
        return staged_move_blocks(p2p, places, route);
    if (p2p->mode == &mode_put)
        return post_with(p2p, places, route, put_block);
    if (p2p->mode == &mode_get)
        return post_with(p2p, places, route, get_block);
    return p2p->mode == &mode_tag ? post_with(p2p, places, route, tag_block)
                                  : post_with(p2p, places, route, am_block);
}

/* A flush shows that puts and gets have arrived. The receiver of messages says so itself. */
static int await_arrival(struct p2p_bench *p2p)
{
    if (p2p_bench_is_staged(p2p))
        return 0;
    if (p2p->mode->flow == FLOW_MESSAGES)
        return p2p_bench_sync(p2p) != 0 ? -1 : requests_wait(&p2p->sends, 0);
    ucs_status_ptr_t last = p2p->blocks.last;
    p2p->blocks.last = NULL;
    if (endpoint_flush(&p2p->endpoint) != 0 ||
        (last != NULL && request_finish(&p2p->worker, last) != 0))
        return -1;
    return requests_wait(&p2p->sends, 0);
}

/* The other end's part in a request. The target of puts and gets polls in the sync that follows. */
static int serve(struct p2p_bench *p2p, const struct place *places)
{
    if (p2p_bench_is_staged(p2p))
        return staged_move_blocks(p2p, places, NULL);
    if (p2p->mode->flow != FLOW_MESSAGES)
        return 0;
    for (size_t i = 0; i < p2p->row.blocks; i++)
        if (p2p->loops->expect(p2p, places[i].sink) != 0)
            return -1;
    return requests_wait(&p2p->receives, 0) != 0 ? -1 : p2p_bench_sync(p2p);
}

static const struct place *next_request(struct p2p_bench *p2p)
{
    struct blocks *blocks = &p2p->blocks;
    if (blocks->next == blocks->count)
        blocks->next = 0;
    blocks->next += p2p->row.blocks;
    blocks->moved = MAX(blocks->moved, blocks->next);
    return blocks->places + blocks->next - p2p->row.blocks;
}

int blocks_run(struct p2p_bench *p2p, struct batch *batch, struct histogram *ticks)
{
    histogram_reset(&p2p->blocks.post_ticks);
    if (p2p_bench_sync(p2p) != 0)
        return -1;
    if (!p2p->leads) {
        for (uint64_t done = 0; done < batch->peer_count; done++)
            if (serve(p2p, next_request(p2p)) != 0)
                return -1;
        return 0;
    }
    batch->start = clock_ns();
    for (uint64_t done = 0, began = clock_ticks(); done < batch->count;) {
        if (unlikely(p2p_bench_is_paced(p2p))) {
            if (pacer_wait(p2p, 1) != 0)
                return -1;
            began = clock_ticks();
        }
        if (post(p2p, next_request(p2p), NULL) != 0)
            return -1;
        const uint64_t posted = clock_ticks();
        if (await_arrival(p2p) != 0)
            return -1;
        const uint64_t ended = clock_ticks();
        histogram_add(&p2p->blocks.post_ticks, posted - began);
        histogram_add(ticks, ended - began);
        marks_note(&p2p->marks, ++done);
        began = ended;
    }
    batch->end = clock_ns();
    return 0;
}

/* What follows is not timed. Each block has a pattern of its own, so it fits no other place. */

static uint64_t seed_of(const struct p2p_bench *p2p, const struct place *place, bool fresh)
{
    const uint64_t index = (uint64_t)(place - p2p->blocks.places);
    return (p2p->row.seed * MAX_BLOCKS + index) * 2 + (fresh ? 1 : 0);
}

static struct buffer block_at(const struct buffer *pool, uint64_t offset)
{
    struct buffer block = *pool;
    block.data += offset;
    return block;
}

/* Fills the blocks if this end has the data, and otherwise clears their places. */
static int load(struct p2p_bench *p2p, const struct place *places, size_t count, bool fresh,
                struct error *err)
{
    const bool has_data = p2p_bench_has_data_from(p2p, SIDE_LOCAL);
    for (const struct place *place = places; place < places + count; place++) {
        struct buffer block =
            has_data ? block_at(&p2p->source, place->source) : block_at(&p2p->sink, place->sink);
        if ((has_data ? buffer_fill(&block, p2p->row.size, seed_of(p2p, place, fresh), err)
                      : buffer_clear(&block, p2p->row.size, err)) != 0)
            return -1;
    }
    return 0;
}

static int check(struct p2p_bench *p2p, const struct place *places, size_t count, bool fresh,
                 struct error *err)
{
    for (size_t i = 0; i < count && p2p_bench_has_data_from(p2p, SIDE_PEER); i++) {
        const struct buffer block = block_at(&p2p->sink, places[i].sink);
        if (buffer_check(&block, 0, p2p->row.size, seed_of(p2p, &places[i], fresh), err) != 0) {
            error_append(err, ", in block %zu of %zu", i % p2p->row.blocks + 1, p2p->row.blocks);
            return -1;
        }
        p2p->checked += p2p->row.size;
    }
    return 0;
}

static int move_checked(struct p2p_bench *p2p, bool fresh, struct route *route, struct error *err)
{
    const struct place *places = next_request(p2p);
    if (load(p2p, places, p2p->row.blocks, fresh, err) != 0 || p2p_bench_sync(p2p) != 0)
        return -1;
    if (p2p->leads ? post(p2p, places, route) != 0 || await_arrival(p2p) != 0
                   : serve(p2p, places) != 0)
        return -1;
    return p2p_bench_sync(p2p) != 0 ? -1 : check(p2p, places, p2p->row.blocks, fresh, err);
}

int blocks_run_checked(struct p2p_bench *p2p, uint64_t count, struct error *err)
{
    for (uint64_t done = 0; done < count; done++)
        if (pacer_wait(p2p, 1) != 0 || move_checked(p2p, false, NULL, err) != 0)
            return -1;
    return 0;
}

int blocks_verify(struct p2p_bench *p2p, struct route *route, struct error *err)
{
    if (check(p2p, p2p->blocks.places, p2p->blocks.moved, false, err) != 0)
        return -1;
    return move_checked(p2p, true, route, err);
}

static size_t random_below(unsigned short state[static 3], size_t bound)
{
    return (size_t)(erand48(state) * (double)bound);
}

/*
 * Both ends compute the same places. To scatter, the pool is cut into one stretch for each block,
 * and the stretches are dealt out in a random order, which is another one at each end.
 */
static void lay_out(struct blocks *blocks, const struct p2p_bench_row *row)
{
    unsigned short state[3] = {(unsigned short)row->seed, (unsigned short)(row->seed >> 16)};
    const size_t stretch = row->scatter ? row->pool / row->size / blocks->count : 1;
    struct place *places = blocks->places;
    for (size_t i = 0; i < blocks->count; i++) {
        const size_t source = row->scatter ? random_below(state, i + 1) : i;
        const size_t sink = row->scatter ? random_below(state, i + 1) : i;
        places[i] = (struct place){places[source].source, places[sink].sink};
        places[source].source = (i * stretch + random_below(state, stretch)) * row->size;
        places[sink].sink = (i * stretch + random_below(state, stretch)) * row->size;
    }
}

/* Where UCX maps the peer's pool into this process, the first use of each page would be a fault. */
static void touch_remote_pages(struct p2p_bench *p2p)
{
    void *pool = NULL;
    if (p2p->with_gpu || p2p->remote.key == NULL ||
        ucp_rkey_ptr(p2p->remote.key, p2p->remote.address, &pool) != UCS_OK)
        return;
    for (size_t i = 0; i < p2p->blocks.count; i++) {
        const struct place *place = &p2p->blocks.places[i];
        const uint64_t start = p2p->mode->flow == FLOW_READS ? place->source : place->sink;
        for (uint64_t at = start - start % PAGE; at < start + p2p->row.size; at += PAGE) {
            (void)((const volatile uint8_t *)pool)[at];
            worker_note_progress(&p2p->worker);
        }
    }
}

int blocks_prepare(struct p2p_bench *p2p, struct error *err)
{
    const struct p2p_bench_row *row = &p2p->row;
    struct blocks *blocks = &p2p->blocks;
    const size_t fitting = MIN(row->pool, MOST_COVERED) / row->size;
    free(blocks->places);
    blocks->count = MAX(1, MIN(fitting, MAX_BLOCKS) / row->blocks) * row->blocks;
    blocks->next = blocks->moved = 0;
    blocks->burst = loop_burst(p2p);
    blocks->places = calloc(blocks->count, sizeof(*blocks->places));
    if (blocks->places == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    lay_out(blocks, row);
    if (frees_requests(p2p))
        p2p->send_params.op_attr_mask &=
            ~(uint32_t)(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA);
    if (p2p->leads)
        touch_remote_pages(p2p);
    return load(p2p, blocks->places, blocks->count, false, err);
}
