#include "lib/p2p/chunk_ring.h"

#include <string.h>
#include <sys/param.h>

#include "lib/ucx/request.h"

/*
 * The route depends on the length, so it is looked up again when the length grows by this factor.
 */
enum {
    RETRACE_FACTOR = 2
};

/* The ids of the active messages of the first ring on a worker. */
enum {
    AM_HEADER = 2,
    AM_CREDIT = 3,
    AM_IDS = 2,
};

static const ucp_request_param_t plain = {0};

/* Headers and credits are sent eagerly, whatever the rendezvous threshold is. */
static const ucp_request_param_t eager = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                          .flags = UCP_AM_SEND_FLAG_EAGER};

static void *check_posted(struct chunk_ring *ring, ucs_status_ptr_t posted)
{
    if (!UCS_PTR_IS_ERR(posted))
        return posted;
    worker_fail(ring->worker, UCS_PTR_STATUS(posted));
    return NULL;
}

/* Frees a request that has succeeded. A failed one is kept, so its chunk never looks complete. */
static bool is_complete(struct chunk_ring *ring, void **request)
{
    const ucs_status_t status = *request == NULL ? UCS_OK : ucp_request_check_status(*request);
    if (status == UCS_OK && *request != NULL) {
        ucp_request_free(*request);
        *request = NULL;
    } else if (status != UCS_OK && status != UCS_INPROGRESS) {
        worker_fail(ring->worker, status);
    }
    return status == UCS_OK;
}

static void note_route(struct chunk_ring *ring, struct chunk *chunk)
{
    const struct route_query query = {.operation = ring->options.mode->chunk_ops->operation,
                                      .length = chunk->header.length,
                                      .remote_domains = ring->remote.domains,
                                      .with_gpu = ring->options.with_gpu};
    struct route route;
    route_describe(&route, ring->endpoint, chunk->requests[CHUNK_DATA], &query);
    route_merge(&ring->route, &route);
    chunk->traced = false;
}

static bool requests_are_complete(struct chunk_ring *ring, struct chunk *chunk)
{
    if (chunk->traced) {
        if (chunk->requests[CHUNK_DATA] != NULL &&
            ucp_request_check_status(chunk->requests[CHUNK_DATA]) == UCS_INPROGRESS)
            return false;
        note_route(ring, chunk);
    }
    for (size_t i = 0; i < CHUNK_REQUESTS; i++)
        if (!is_complete(ring, &chunk->requests[i]))
            return false;
    return ring->worker->status == UCS_OK;
}

static size_t slot_of(const struct chunk_ring *ring, uint64_t number)
{
    return number % ring->options.window;
}

/* A chunk's data may be in a buffer of the ring's user, and then has no handle here. */
static ucp_request_param_t params_for(const struct chunk_slots *direction,
                                      const struct chunk *chunk)
{
    ucp_request_param_t params = plain;
    if (chunk->data == direction->buffer.data + chunk->offset)
        buffer_pass_handle(&direction->buffer, &params);
    return params;
}

static void start(struct chunk_ring *ring, const struct chunk_slots *direction, struct chunk *chunk,
                  bool traces)
{
    const struct chunk_ops *ops = ring->options.mode->chunk_ops;
    chunk_hook *hook = direction == &ring->out ? ops->send_chunk : ops->receive_chunk;
    const size_t length = chunk->header.length;
    const bool full = length == ring->options.chunk_size;
    ucp_request_param_t params = params_for(direction, chunk);
    if (hook == NULL || length == 0)
        return;
    if (traces && length > ring->traced_length * (full ? 1 : RETRACE_FACTOR)) {
        route_require_request(&params);
        chunk->traced = true;
        ring->traced_length = length;
    }
    chunk->requests[CHUNK_DATA] = check_posted(ring, hook(ring, chunk, &params));
}

static bool data_is_sent_with_header(const struct chunk_ring *ring)
{
    return ring->options.mode->chunk_ops->operation == ROUTE_AM;
}

/* Returns the slot for a header, or NULL if the header is invalid or outside the window. */
static struct chunk *accept_header(struct chunk_ring *ring, const void *bytes, size_t header_length)
{
    struct chunk_header header = {0};
    if (header_length != ring->header_size || !ring->options.receives)
        return NULL;
    memcpy(&header, bytes, header_length);
    const size_t slot = slot_of(ring, header.number);
    if (header.number - ring->released >= ring->options.window || ring->in.slots[slot].has_header ||
        header.length > ring->options.chunk_size)
        return NULL;
    if (ring->destination != NULL) {
        uint64_t offset = 0;
        memcpy(&offset, header.label, sizeof(offset));
        if (offset > ring->destination->length ||
            header.length > ring->destination->length - offset)
            return NULL;
        ring->in.slots[slot].data = ring->destination->data + offset;
    }
    ring->headers_arrived++;
    ring->in.slots[slot].has_header = true;
    ring->in.slots[slot].header = header;
    ring->in.slots[slot].is_sealed = ring->in.cipher.is_open;
    return &ring->in.slots[slot];
}

static ucs_status_t on_chunk_header(void *context, const void *header, size_t header_length,
                                    void *data, size_t length, const ucp_am_recv_param_t *params)
{
    struct chunk_ring *ring = context;
    const struct mode *mode = ring->options.mode;
    struct chunk *chunk = accept_header(ring, header, header_length);
    if (chunk == NULL || length != (data_is_sent_with_header(ring) ? chunk->header.length : 0)) {
        worker_fail(ring->worker, UCS_ERR_OUT_OF_RANGE);
        return UCS_OK;
    }
    if ((params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
        const ucp_request_param_t own = params_for(&ring->in, chunk);
        chunk->requests[CHUNK_DATA] =
            check_posted(ring, endpoint_am_recv(ring->endpoint, data, chunk->data, length, &own));
        return UCS_INPROGRESS;
    }
    if (length > 0 &&
        memory_copy(ring->options.memory, chunk->data, data, length, &ring->worker->cause) != 0)
        worker_fail(ring->worker, UCS_ERR_IO_ERROR);
    if (length == 0)
        start(ring, &ring->in, chunk, mode->flow == FLOW_READS);
    return UCS_OK;
}

static ucs_status_t on_credit(void *context, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *params)
{
    (void)data, (void)length, (void)params;
    struct chunk_ring *ring = context;
    uint64_t released = UINT64_MAX;
    if (header_length == sizeof(released))
        memcpy(&released, header, sizeof(released));
    if (released > ring->headers_sent)
        worker_fail(ring->worker, UCS_ERR_OUT_OF_RANGE);
    else
        ring->credited = MAX(ring->credited, released);
    ring->peer_connected = true;
    return UCS_OK;
}

static int open_slots(struct chunk_ring *ring, struct chunk_slots *direction, struct error *err)
{
    const struct chunk_ring_options *options = &ring->options;
    /* One-sided access is fastest on memory that the peer can map. cma is fastest on huge pages. */
    const enum buffer_origin origin =
        options->mode->flow == FLOW_MESSAGES ? BUFFER_FROM_MEMORY : BUFFER_FROM_UCX;
    if (buffer_open(&direction->buffer, ring->worker, options->memory, origin,
                    options->window * options->chunk_size, err) != 0 ||
        (options->staging_for != NULL &&
         buffer_pin(&direction->buffer, options->staging_for, err) != 0))
        return -1;
    for (size_t i = 0; i < options->window; i++) {
        direction->slots[i].offset = i * options->chunk_size;
        direction->slots[i].data = direction->buffer.data + direction->slots[i].offset;
    }
    const bool seals = direction == &ring->out;
    return options->secret == NULL ? 0
                                   : chunk_cipher_open(&direction->cipher, options->secret,
                                                       seals == options->leads, seals, err);
}

static unsigned credit_id(const struct chunk_ring *ring)
{
    return ring->header_id + AM_CREDIT - AM_HEADER;
}

int chunk_ring_open(struct chunk_ring *ring, struct endpoint *endpoint,
                    const struct chunk_ring_options *options, struct error *err)
{
    *ring = (struct chunk_ring){
        .options = *options,
        .worker = endpoint->worker,
        .endpoint = endpoint,
        .header_id = options->is_second ? AM_HEADER + AM_IDS : AM_HEADER,
        .header_size = options->secret != NULL ? sizeof(struct chunk_header)
                                               : offsetof(struct chunk_header, tag),
    };
    if (options->window == 0 || options->window > CHUNK_RING_MAX_WINDOW ||
        options->chunk_size == 0 || options->chunk_size > CHUNK_RING_MAX_CHUNK ||
        options->window * options->chunk_size > CHUNK_RING_MAX_BYTES)
        return fail(err, ERROR_REFUSED, "a window of %zu chunks of %zu bytes is out of range",
                    options->window, options->chunk_size);
    if (worker_on_am(ring->worker, ring->header_id, on_chunk_header, ring, err) != 0 ||
        worker_on_am(ring->worker, credit_id(ring), on_credit, ring, err) != 0 ||
        (options->sends && open_slots(ring, &ring->out, err) != 0) ||
        (options->receives && open_slots(ring, &ring->in, err) != 0))
        return -1;
    struct buffer *exposed = chunk_ring_exposed(ring);
    return exposed == NULL ? 0 : buffer_export(exposed, err);
}

void chunk_ring_receive_into(struct chunk_ring *ring, const struct buffer *buffer)
{
    ring->destination = ring->options.mode->flow == FLOW_WRITES ? NULL : buffer;
}

struct buffer *chunk_ring_exposed(struct chunk_ring *ring)
{
    const struct chunk_ring_options *options = &ring->options;
    if (options->mode->flow == FLOW_WRITES && options->receives)
        return &ring->in.buffer;
    return options->mode->flow == FLOW_READS && options->sends ? &ring->out.buffer : NULL;
}

void chunk_ring_keepalive(struct chunk_ring *ring)
{
    if (!is_complete(ring, &ring->credit_request))
        return;
    ring->credit_sent = ring->released;
    ring->credit_request =
        check_posted(ring, endpoint_am_send(ring->endpoint, credit_id(ring), &ring->credit_sent,
                                            sizeof(ring->credit_sent), NULL, 0, &eager));
}

int chunk_ring_connect(struct chunk_ring *ring, uint64_t address, struct blob key,
                       struct error *err)
{
    chunk_ring_keepalive(ring);
    endpoint_flush(ring->endpoint);
    for (uint32_t idle = 0; !ring->peer_connected && worker_step(ring->worker, &idle, true) == 0;)
        continue;
    if (worker_check(ring->worker, "connecting", err) != 0)
        return -1;
    const struct chunk_ring_options *options = &ring->options;
    if (options->mode->flow == FLOW_MESSAGES ||
        !(options->mode->flow == FLOW_WRITES ? options->sends : options->receives))
        return 0;
    return remote_buffer_open(&ring->remote, ring->endpoint, address, key, err);
}

static void send_header(struct chunk_ring *ring, struct chunk *chunk)
{
    chunk->requests[CHUNK_HEADER] =
        check_posted(ring, endpoint_am_send(ring->endpoint, ring->header_id, &chunk->header,
                                            ring->header_size, NULL, 0, &eager));
}

/* After a put, the header is sent only when the flush has shown that the data has arrived. */
static void send_flushed_headers(struct chunk_ring *ring)
{
    for (; ring->headers_sent < ring->sent_count; ring->headers_sent++) {
        struct chunk *chunk = &ring->out.slots[slot_of(ring, ring->headers_sent)];
        if (!requests_are_complete(ring, chunk))
            return;
        send_header(ring, chunk);
    }
}

bool chunk_ring_advance(struct chunk_ring *ring)
{
    const bool worked = worker_poll(ring->worker);
    send_flushed_headers(ring);
    if (ring->credit_sent != ring->released)
        chunk_ring_keepalive(ring);
    return worked;
}

struct chunk *chunk_ring_free_chunk(struct chunk_ring *ring, size_t ahead)
{
    const uint64_t number = ring->sent_count + ahead;
    struct chunk *chunk = &ring->out.slots[slot_of(ring, number)];
    return number - ring->credited < ring->options.window && requests_are_complete(ring, chunk)
               ? chunk
               : NULL;
}

int chunk_ring_seal(struct chunk_ring *ring, uint64_t number, struct error *err)
{
    struct chunk *chunk = chunk_ring_outgoing(ring, number);
    chunk->header.number = number;
    if (!ring->out.cipher.is_open || chunk->is_sealed)
        return 0;
    chunk->is_sealed = true;
    return chunk_cipher_apply(&ring->out.cipher, &chunk->header, chunk->data, err);
}

int chunk_ring_unseal(struct chunk_ring *ring, uint64_t number, struct error *err)
{
    struct chunk *chunk = chunk_ring_incoming(ring, number);
    if (chunk->is_sealed &&
        chunk_cipher_apply(&ring->in.cipher, &chunk->header, chunk->data, err) != 0)
        return -1;
    chunk->is_sealed = false;
    return 0;
}

void chunk_ring_send(struct chunk_ring *ring)
{
    const struct mode *mode = ring->options.mode;
    struct chunk *chunk = &ring->out.slots[slot_of(ring, ring->sent_count)];
    const bool empty = chunk->header.length == 0;
    if (chunk_ring_seal(ring, ring->sent_count, &ring->worker->cause) != 0) {
        worker_fail(ring->worker, UCS_ERR_IO_ERROR);
        return;
    }
    chunk->is_sealed = false;
    ring->sent_count++;
    ring->has_sent = true;
    if (mode->flow != FLOW_WRITES) {
        ring->headers_sent++;
        if (empty || !data_is_sent_with_header(ring))
            send_header(ring, chunk);
    }
    start(ring, &ring->out, chunk, true);
    if (!empty && mode->flow == FLOW_WRITES)
        chunk->requests[CHUNK_FLUSH] =
            check_posted(ring, ucp_ep_flush_nbx(ring->endpoint->handle, &plain));
    send_flushed_headers(ring);
}

const struct chunk *chunk_ring_arrived(struct chunk_ring *ring, size_t ahead)
{
    struct chunk *chunk = &ring->in.slots[slot_of(ring, ring->released + ahead)];
    return ahead < ring->options.window && chunk->has_header && requests_are_complete(ring, chunk)
               ? chunk
               : NULL;
}

void chunk_ring_release(struct chunk_ring *ring)
{
    ring->headers_arrived--;
    ring->in.slots[slot_of(ring, ring->released++)].has_header = false;
    chunk_ring_keepalive(ring);
}

bool chunk_ring_owes_no_credit(struct chunk_ring *ring)
{
    return ring->credit_sent == ring->released && is_complete(ring, &ring->credit_request);
}

void chunk_ring_forget_route(struct chunk_ring *ring)
{
    for (size_t i = 0; i < ring->options.window; i++)
        ring->out.slots[i].traced = false;
    ring->route = (struct route){0};
    ring->has_sent = false;
    ring->traced_length = 0;
}

void chunk_ring_describe(struct chunk_ring *ring, struct route *route)
{
    const struct route_query headers = {.operation = ROUTE_AM};
    const bool starts =
        ring->options.mode->flow == FLOW_READS ? ring->released > 0 : ring->has_sent;
    for (size_t i = 0; i < ring->options.window; i++)
        if (ring->out.slots[i].traced)
            note_route(ring, &ring->out.slots[i]);
    *route = ring->route;
    if (!starts || ring->traced_length > 0)
        return;
    route_describe(route, ring->endpoint, NULL, &headers);
    route->bounce = BOUNCE_UNSEEN;
    route->protocol = (struct route_protocol){0};
}

static bool all_sends_are_complete(struct chunk_ring *ring)
{
    for (size_t i = 0; i < ring->options.window; i++)
        if (!requests_are_complete(ring, &ring->out.slots[i]))
            return false;
    return chunk_ring_owes_no_credit(ring);
}

int chunk_ring_drain(struct chunk_ring *ring, struct error *err)
{
    for (uint32_t idle = 0;
         !all_sends_are_complete(ring) && worker_step(ring->worker, &idle, true) == 0;)
        continue;
    endpoint_flush(ring->endpoint);
    return worker_check(ring->worker, "closing", err);
}

void chunk_ring_close(struct chunk_ring *ring)
{
    remote_buffer_close(&ring->remote);
    buffer_close(&ring->out.buffer);
    buffer_close(&ring->in.buffer);
    chunk_cipher_close(&ring->out.cipher);
    chunk_cipher_close(&ring->in.cipher);
}

int gpu_staging_open(struct gpu_staging *staging, struct worker *worker,
                     const struct memory *memory, bool staged, size_t chunk_size, struct error *err)
{
    *staging = (struct gpu_staging){.memory = memory, .staged = staged};
    for (size_t queue = 0; queue < GPU_QUEUES && memory->gpu != NULL; queue++)
        if (buffer_open(&staging->spare[queue], worker, staged ? memory : &memory_host,
                        BUFFER_PRIVATE, GPU_SPARES * chunk_size, err) != 0 ||
            (!staged && buffer_pin(&staging->spare[queue], memory, err) != 0))
            return -1;
    return 0;
}

void gpu_staging_close(struct gpu_staging *staging)
{
    for (size_t queue = 0; queue < GPU_QUEUES; queue++)
        buffer_close(&staging->spare[queue]);
}

void gpu_staging_start(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue,
                       void *to, const void *from, size_t length)
{
    const uint64_t oldest = queue == GPU_OUTWARD ? ring->sent_count : ring->released;
    const size_t event = (oldest + staging->copying[queue]++) % GPU_COPY_SLOTS;
    /* An event with no copy behind it reads as complete. */
    if (to == from || length == 0)
        return;
    if (staging->memory->gpu == NULL)
        memcpy(to, from, length);
    else if (gpu_copy_start(staging->memory->gpu, queue, event, to, from, length,
                            &ring->worker->cause) != 0)
        worker_fail(ring->worker, UCS_ERR_IO_ERROR);
}

bool gpu_staging_finish(struct gpu_staging *staging, struct chunk_ring *ring, enum gpu_queue queue)
{
    const uint64_t oldest = queue == GPU_OUTWARD ? ring->sent_count : ring->released;
    int done = staging->copying[queue] > 0 && ring->worker->status == UCS_OK;
    if (done > 0 && staging->memory->gpu != NULL)
        done = gpu_copy_done(staging->memory->gpu, queue, oldest % GPU_COPY_SLOTS,
                             &ring->worker->cause);
    if (done < 0)
        worker_fail(ring->worker, UCS_ERR_IO_ERROR);
    staging->copying[queue] -= done > 0;
    return done > 0;
}

bool gpu_staging_send(struct gpu_staging *staging, struct chunk_ring *ring)
{
    const uint64_t before = ring->sent_count;
    while (gpu_staging_finish(staging, ring, GPU_OUTWARD))
        chunk_ring_send(ring);
    return ring->sent_count != before;
}
