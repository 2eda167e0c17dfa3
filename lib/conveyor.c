#include "lib/conveyor.h"

#include <string.h>
#include <sys/param.h>

#include "lib/request.h"

/* The route can change with the length, so it is looked up again at this many times the last. */
enum {
    RETRACE_FACTOR = 2
};

static const ucp_request_param_t plain = {0};

/* Whatever the rendezvous threshold. */
static const ucp_request_param_t eager = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                          .flags = UCP_AM_SEND_FLAG_EAGER};

static void *keep(struct conveyor *conveyor, ucs_status_ptr_t posted)
{
    if (!UCS_PTR_IS_ERR(posted))
        return posted;
    worker_fail(conveyor->worker, UCS_PTR_STATUS(posted));
    return NULL;
}

/* Frees a request that has succeeded. One that failed stays, so that its chunk never counts. */
static bool is_complete(struct conveyor *conveyor, void **request)
{
    const ucs_status_t status = *request == NULL ? UCS_OK : ucp_request_check_status(*request);
    if (status == UCS_OK && *request != NULL) {
        ucp_request_free(*request);
        *request = NULL;
    } else if (status != UCS_OK && status != UCS_INPROGRESS) {
        worker_fail(conveyor->worker, status);
    }
    return status == UCS_OK;
}

static void note_route(struct conveyor *conveyor, struct chunk *chunk)
{
    const struct route_query query = {.operation = conveyor->options.mode->carrier->operation,
                                      .length = chunk->notice.length,
                                      .remote_domains = conveyor->remote.domains,
                                      .with_gpu = conveyor->options.with_gpu};
    struct route route;
    route_describe(&route, conveyor->endpoint, chunk->requests[CHUNK_DATA], &query);
    route_merge(&conveyor->route, &route);
    chunk->traced = false;
}

static bool is_at_rest(struct conveyor *conveyor, struct chunk *chunk)
{
    if (chunk->traced) {
        if (chunk->requests[CHUNK_DATA] != NULL &&
            ucp_request_check_status(chunk->requests[CHUNK_DATA]) == UCS_INPROGRESS)
            return false;
        note_route(conveyor, chunk);
    }
    for (size_t i = 0; i < CHUNK_REQUESTS; i++)
        if (!is_complete(conveyor, &chunk->requests[i]))
            return false;
    return conveyor->worker->status == UCS_OK;
}

static size_t slot_of(const struct conveyor *conveyor, uint64_t number)
{
    return number % conveyor->options.window;
}

static void start(struct conveyor *conveyor, carrier_hook *hook, struct chunk *chunk, bool traces)
{
    const size_t length = chunk->notice.length;
    const bool full = length == conveyor->options.chunk_size;
    if (!traces || length <= conveyor->traced_length * (full ? 1 : RETRACE_FACTOR)) {
        chunk->requests[CHUNK_DATA] = keep(conveyor, hook(conveyor, chunk, &plain));
        return;
    }
    /* UCX describes only an operation that has a request. */
    const ucp_request_param_t params = {
        .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_DATATYPE,
        .datatype = ucp_dt_make_contig(1),
    };
    chunk->requests[CHUNK_DATA] = keep(conveyor, hook(conveyor, chunk, &params));
    chunk->traced = true;
    conveyor->traced_length = length;
}

static bool data_rides_with_notice(const struct conveyor *conveyor)
{
    return conveyor->options.mode->carrier->operation == ROUTE_AM;
}

/* The slot for a notice, or NULL if the peer had no right to send it. */
static struct chunk *admit(struct conveyor *conveyor, const void *header, size_t header_length)
{
    struct notice notice;
    if (header_length != sizeof(notice) || !conveyor->options.receives)
        return NULL;
    memcpy(&notice, header, sizeof(notice));
    const size_t slot = slot_of(conveyor, notice.number);
    if (notice.number - conveyor->released >= conveyor->options.window ||
        (conveyor->noticed >> slot & 1) != 0 || notice.length > conveyor->options.chunk_size)
        return NULL;
    if (conveyor->landing != NULL) {
        uint64_t offset = 0;
        memcpy(&offset, notice.label, sizeof(offset));
        if (offset > conveyor->landing->length ||
            notice.length > conveyor->landing->length - offset)
            return NULL;
        conveyor->in.slots[slot].data = conveyor->landing->data + offset;
    }
    conveyor->noticed |= UINT32_C(1) << slot;
    conveyor->in.slots[slot].notice = notice;
    return &conveyor->in.slots[slot];
}

static ucs_status_t on_notice(void *context, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *params)
{
    struct conveyor *conveyor = context;
    const struct mode *mode = conveyor->options.mode;
    struct chunk *chunk = admit(conveyor, header, header_length);
    if (chunk == NULL || length != (data_rides_with_notice(conveyor) ? chunk->notice.length : 0)) {
        worker_fail(conveyor->worker, UCS_ERR_OUT_OF_RANGE);
        return UCS_OK;
    }
    if ((params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
        chunk->requests[CHUNK_DATA] =
            keep(conveyor, endpoint_am_recv(conveyor->endpoint, data, chunk->data, length, &plain));
        return UCS_INPROGRESS;
    }
    if (length > 0 && memory_copy(conveyor->options.memory, chunk->data, data, length,
                                  &conveyor->worker->cause) != 0)
        worker_fail(conveyor->worker, UCS_ERR_IO_ERROR);
    if (length == 0 && chunk->notice.length > 0 && mode->carrier->collect != NULL)
        start(conveyor, mode->carrier->collect, chunk, mode->flow == FLOW_READS);
    return UCS_OK;
}

static ucs_status_t on_credit(void *context, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *params)
{
    (void)data, (void)length, (void)params;
    struct conveyor *conveyor = context;
    uint64_t released = UINT64_MAX;
    if (header_length == sizeof(released))
        memcpy(&released, header, sizeof(released));
    if (released > conveyor->announced)
        worker_fail(conveyor->worker, UCS_ERR_OUT_OF_RANGE);
    else
        conveyor->credited = MAX(conveyor->credited, released);
    conveyor->heard = true;
    return UCS_OK;
}

static int open_ring(struct conveyor *conveyor, struct ring *ring, struct error *err)
{
    const struct conveyor_options *options = &conveyor->options;
    /* One-sided access is fastest to memory that the peer can map, and cma from huge pages. */
    const enum buffer_origin origin =
        options->mode->flow == FLOW_MESSAGES ? BUFFER_FROM_MEMORY : BUFFER_FROM_UCX;
    if (buffer_open(&ring->buffer, conveyor->worker, options->memory, origin,
                    options->window * options->chunk_size, err) != 0 ||
        (options->staging_for != NULL && buffer_pin(&ring->buffer, options->staging_for, err) != 0))
        return -1;
    for (size_t i = 0; i < options->window; i++) {
        ring->slots[i].offset = i * options->chunk_size;
        ring->slots[i].data = ring->buffer.data + ring->slots[i].offset;
    }
    return 0;
}

int conveyor_open(struct conveyor *conveyor, struct endpoint *endpoint,
                  const struct conveyor_options *options, struct error *err)
{
    *conveyor =
        (struct conveyor){.options = *options, .worker = endpoint->worker, .endpoint = endpoint};
    if (options->window == 0 || options->window > CONVEYOR_MAX_WINDOW || options->chunk_size == 0 ||
        options->chunk_size > CONVEYOR_MAX_CHUNK)
        return fail(err, ERROR_REFUSED, "a window of %zu chunks of %zu bytes is out of range",
                    options->window, options->chunk_size);
    if (worker_on_am(conveyor->worker, CONVEYOR_AM_NOTICE, on_notice, conveyor, err) != 0 ||
        worker_on_am(conveyor->worker, CONVEYOR_AM_CREDIT, on_credit, conveyor, err) != 0 ||
        (options->sends && open_ring(conveyor, &conveyor->out, err) != 0) ||
        (options->receives && open_ring(conveyor, &conveyor->in, err) != 0))
        return -1;
    struct buffer *exposed = conveyor_exposed(conveyor);
    return exposed == NULL ? 0 : buffer_export(exposed, err);
}

void conveyor_land_in(struct conveyor *conveyor, const struct buffer *buffer)
{
    conveyor->landing = conveyor->options.mode->flow == FLOW_WRITES ? NULL : buffer;
}

struct buffer *conveyor_exposed(struct conveyor *conveyor)
{
    const struct conveyor_options *options = &conveyor->options;
    if (options->mode->flow == FLOW_WRITES && options->receives)
        return &conveyor->in.buffer;
    return options->mode->flow == FLOW_READS && options->sends ? &conveyor->out.buffer : NULL;
}

void conveyor_nudge(struct conveyor *conveyor)
{
    if (!is_complete(conveyor, &conveyor->credit_request))
        return;
    conveyor->told = conveyor->released;
    conveyor->credit_request =
        keep(conveyor, endpoint_am_send(conveyor->endpoint, CONVEYOR_AM_CREDIT, &conveyor->told,
                                        sizeof(conveyor->told), NULL, 0, &eager));
}

int conveyor_connect(struct conveyor *conveyor, uint64_t address, struct blob key,
                     struct error *err)
{
    conveyor_nudge(conveyor);
    endpoint_flush(conveyor->endpoint);
    for (uint32_t idle = 0; !conveyor->heard && worker_step(conveyor->worker, &idle, true) == 0;)
        continue;
    if (worker_check(conveyor->worker, "connecting", err) != 0)
        return -1;
    const struct conveyor_options *options = &conveyor->options;
    if (options->mode->flow == FLOW_MESSAGES ||
        !(options->mode->flow == FLOW_WRITES ? options->sends : options->receives))
        return 0;
    return remote_buffer_open(&conveyor->remote, conveyor->endpoint, address, key, err);
}

static void announce(struct conveyor *conveyor, struct chunk *chunk)
{
    chunk->requests[CHUNK_NOTICE] =
        keep(conveyor, endpoint_am_send(conveyor->endpoint, CONVEYOR_AM_NOTICE, &chunk->notice,
                                        sizeof(chunk->notice), NULL, 0, &eager));
}

/* A notice may follow a put only once the flush has shown that the data is there. */
static void announce_flushed(struct conveyor *conveyor)
{
    for (; conveyor->announced < conveyor->shipped; conveyor->announced++) {
        struct chunk *chunk = &conveyor->out.slots[slot_of(conveyor, conveyor->announced)];
        if (!is_at_rest(conveyor, chunk))
            return;
        announce(conveyor, chunk);
    }
}

bool conveyor_advance(struct conveyor *conveyor)
{
    const bool worked = worker_poll(conveyor->worker);
    announce_flushed(conveyor);
    if (conveyor->told != conveyor->released)
        conveyor_nudge(conveyor);
    return worked;
}

struct chunk *conveyor_vacant(struct conveyor *conveyor, size_t ahead)
{
    const uint64_t number = conveyor->shipped + ahead;
    struct chunk *chunk = &conveyor->out.slots[slot_of(conveyor, number)];
    return number - conveyor->credited < conveyor->options.window && is_at_rest(conveyor, chunk)
               ? chunk
               : NULL;
}

void conveyor_ship(struct conveyor *conveyor)
{
    const struct mode *mode = conveyor->options.mode;
    struct chunk *chunk = &conveyor->out.slots[slot_of(conveyor, conveyor->shipped)];
    const bool empty = chunk->notice.length == 0;
    chunk->notice.number = conveyor->shipped++;
    conveyor->has_shipped = true;
    if (mode->flow != FLOW_WRITES) {
        conveyor->announced++;
        if (empty || !data_rides_with_notice(conveyor))
            announce(conveyor, chunk);
    }
    if (!empty && mode->carrier->ship != NULL)
        start(conveyor, mode->carrier->ship, chunk, true);
    if (!empty && mode->flow == FLOW_WRITES)
        chunk->requests[CHUNK_FLUSH] =
            keep(conveyor, ucp_ep_flush_nbx(conveyor->endpoint->handle, &plain));
    announce_flushed(conveyor);
}

const struct chunk *conveyor_arrived(struct conveyor *conveyor, size_t ahead)
{
    const size_t slot = slot_of(conveyor, conveyor->released + ahead);
    struct chunk *chunk = &conveyor->in.slots[slot];
    return ahead < conveyor->options.window && (conveyor->noticed >> slot & 1) != 0 &&
                   is_at_rest(conveyor, chunk)
               ? chunk
               : NULL;
}

void conveyor_release(struct conveyor *conveyor)
{
    conveyor->noticed &= ~(UINT32_C(1) << slot_of(conveyor, conveyor->released++));
    conveyor_nudge(conveyor);
}

bool conveyor_paid_up(struct conveyor *conveyor)
{
    return conveyor->told == conveyor->released && is_complete(conveyor, &conveyor->credit_request);
}

void conveyor_forget_route(struct conveyor *conveyor)
{
    for (size_t i = 0; i < conveyor->options.window; i++)
        conveyor->out.slots[i].traced = false;
    conveyor->route = (struct route){0};
    conveyor->has_shipped = false;
    conveyor->traced_length = 0;
}

void conveyor_describe(struct conveyor *conveyor, struct route *route)
{
    const struct route_query notices = {.operation = ROUTE_AM};
    const bool starts =
        conveyor->options.mode->flow == FLOW_READS ? conveyor->released > 0 : conveyor->has_shipped;
    for (size_t i = 0; i < conveyor->options.window; i++)
        if (conveyor->out.slots[i].traced)
            note_route(conveyor, &conveyor->out.slots[i]);
    *route = conveyor->route;
    if (!starts || conveyor->traced_length > 0)
        return;
    route_describe(route, conveyor->endpoint, NULL, &notices);
    route->bounce = BOUNCE_UNSEEN;
}

static bool all_at_rest(struct conveyor *conveyor)
{
    for (size_t i = 0; i < conveyor->options.window; i++)
        if (!is_at_rest(conveyor, &conveyor->out.slots[i]))
            return false;
    return conveyor_paid_up(conveyor);
}

int conveyor_drain(struct conveyor *conveyor, struct error *err)
{
    for (uint32_t idle = 0;
         !all_at_rest(conveyor) && worker_step(conveyor->worker, &idle, true) == 0;)
        continue;
    endpoint_flush(conveyor->endpoint);
    return worker_check(conveyor->worker, "closing", err);
}

void conveyor_close(struct conveyor *conveyor)
{
    remote_buffer_close(&conveyor->remote);
    buffer_close(&conveyor->out.buffer);
    buffer_close(&conveyor->in.buffer);
}
