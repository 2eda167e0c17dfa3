/*
 * A connection to one peer. Pass the result of an operation to requests_add() or request_finish().
 * A lost connection marks the worker as failed, which ends every wait.
 */
#ifndef LIB_UCX_ENDPOINT_H
#define LIB_UCX_ENDPOINT_H

#include "lib/ucx/worker.h"

struct endpoint {
    ucp_ep_h handle;
    struct worker *worker;
};

/* Memory of the peer that this end may access. UCX does not check ranges: the caller must. */
struct remote_buffer {
    ucp_rkey_h key;
    uint64_t address;
    uint64_t domains; /* a bit for each of the peer's memory domains that the key covers */
};

/* Starts to connect. Both ends must then flush, or poll their workers in some other way. */
int endpoint_open(struct endpoint *endpoint, struct worker *worker, struct blob peer_address,
                  struct error *err);

/* These two start a connection that goes through a ucp_listener. */
int endpoint_connect(struct endpoint *endpoint, struct worker *worker, ucs_sock_addr_t listener,
                     struct error *err);
int endpoint_accept(struct endpoint *endpoint, struct worker *worker, ucp_conn_request_h request,
                    struct error *err);

/* Waits until everything posted so far has reached the peer. */
int endpoint_flush(struct endpoint *endpoint);

/* Waits for the next bytes of the stream, and takes up to `room` of them. */
int endpoint_stream_take(struct endpoint *endpoint, void *data, size_t room, size_t *taken);

/* Waits for operations in flight, and closes. Both ends should flush before either closes. */
void endpoint_close(struct endpoint *endpoint);

int remote_buffer_open(struct remote_buffer *remote, const struct endpoint *endpoint,
                       uint64_t address, struct blob key, struct error *err);
void remote_buffer_close(struct remote_buffer *remote);

static ALWAYS_INLINE ucs_status_ptr_t endpoint_tag_send(const struct endpoint *endpoint,
                                                        const void *data, size_t length,
                                                        ucp_tag_t tag,
                                                        const ucp_request_param_t *params)
{
    return ucp_tag_send_nbx(endpoint->handle, data, length, tag, params);
}

static ALWAYS_INLINE ucs_status_ptr_t endpoint_tag_recv(const struct endpoint *endpoint, void *data,
                                                        size_t length, ucp_tag_t tag,
                                                        ucp_tag_t mask,
                                                        const ucp_request_param_t *params)
{
    return ucp_tag_recv_nbx(endpoint->worker->handle, data, length, tag, mask, params);
}

/* `length` must not be 0: that aborts a UCX 1.13 receiver. */
static ALWAYS_INLINE ucs_status_ptr_t endpoint_stream_send(const struct endpoint *endpoint,
                                                           const void *data, size_t length,
                                                           const ucp_request_param_t *params)
{
    return ucp_stream_send_nbx(endpoint->handle, data, length, params);
}

static ALWAYS_INLINE ucs_status_ptr_t endpoint_stream_recv(const struct endpoint *endpoint,
                                                           void *data, size_t length,
                                                           const ucp_request_param_t *params)
{
    size_t received;
    return ucp_stream_recv_nbx(endpoint->handle, data, length, &received, params);
}

/* The header, like the data, must stay as it is until the send completes. */
static ALWAYS_INLINE ucs_status_ptr_t endpoint_am_send(const struct endpoint *endpoint, unsigned id,
                                                       const void *header, size_t header_length,
                                                       const void *data, size_t length,
                                                       const ucp_request_param_t *params)
{
    return ucp_am_send_nbx(endpoint->handle, id, header, header_length, data, length, params);
}

/* Fetches the data of an active message that uses the rendezvous protocol. */
static ALWAYS_INLINE ucs_status_ptr_t endpoint_am_recv(const struct endpoint *endpoint,
                                                       void *descriptor, void *data, size_t length,
                                                       const ucp_request_param_t *params)
{
    return ucp_am_recv_data_nbx(endpoint->worker->handle, descriptor, data, length, params);
}

/* After completion `data` may be reused. Only a flush guarantees that the peer has it. */
static ALWAYS_INLINE ucs_status_ptr_t endpoint_put(const struct endpoint *endpoint,
                                                   const void *data, size_t length,
                                                   const struct remote_buffer *remote,
                                                   size_t offset, const ucp_request_param_t *params)
{
    return ucp_put_nbx(endpoint->handle, data, length, remote->address + offset, remote->key,
                       params);
}

static ALWAYS_INLINE ucs_status_ptr_t endpoint_get(const struct endpoint *endpoint, void *data,
                                                   size_t length,
                                                   const struct remote_buffer *remote,
                                                   size_t offset, const ucp_request_param_t *params)
{
    return ucp_get_nbx(endpoint->handle, data, length, remote->address + offset, remote->key,
                       params);
}

/* `params` names the operand's datatype, and the reply buffer that gets the old value. */
static ALWAYS_INLINE ucs_status_ptr_t endpoint_fetch_add(const struct endpoint *endpoint,
                                                         const void *operand,
                                                         const struct remote_buffer *remote,
                                                         size_t offset,
                                                         const ucp_request_param_t *params)
{
    return ucp_atomic_op_nbx(endpoint->handle, UCP_ATOMIC_OP_ADD, operand, 1,
                             remote->address + offset, remote->key, params);
}

#endif
