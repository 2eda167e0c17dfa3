#include "lib/ucx/endpoint.h"

#include <string.h>

#include "lib/ucx/request.h"

static void on_error(void *context, ucp_ep_h handle, ucs_status_t status)
{
    (void)handle;
    worker_fail(context, status);
}

/* Even without peer error handling, UCX calls the handler on transports that detect a dead peer. */
static int create(struct endpoint *endpoint, struct worker *worker, ucp_ep_params_t params,
                  struct error *err)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_handler = (ucp_err_handler_t){.cb = on_error, .arg = worker};
    if (worker->params.handles_peer_errors) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
        params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    }
    *endpoint = (struct endpoint){.worker = worker};
    const ucs_status_t status = ucp_ep_create(worker->handle, &params, &endpoint->handle);
    if (status == UCS_OK)
        return 0;
    endpoint->handle = NULL;
    worker_fail(worker, status);
    return worker_check(worker, "connecting", err);
}

int endpoint_open(struct endpoint *endpoint, struct worker *worker, struct blob peer_address,
                  struct error *err)
{
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = peer_address.bytes};
    return create(endpoint, worker, params, err);
}

int endpoint_connect(struct endpoint *endpoint, struct worker *worker, ucs_sock_addr_t listener,
                     struct error *err)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID,
        .sockaddr = listener};
    return create(endpoint, worker, params, err);
}

int endpoint_accept(struct endpoint *endpoint, struct worker *worker, ucp_conn_request_h request,
                    struct error *err)
{
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                    .conn_request = request};
    return create(endpoint, worker, params, err);
}

int endpoint_flush(struct endpoint *endpoint)
{
    const ucp_request_param_t params = {0};
    return request_finish(endpoint->worker, ucp_ep_flush_nbx(endpoint->handle, &params));
}

int endpoint_stream_take(struct endpoint *endpoint, void *data, size_t room, size_t *taken)
{
    const ucp_request_param_t params = {0};
    ucs_status_ptr_t posted = ucp_stream_recv_nbx(endpoint->handle, data, room, taken, &params);
    if (UCS_PTR_IS_PTR(posted) && request_await(endpoint->worker, posted) == 0)
        ucp_stream_recv_request_test(posted, taken);
    return request_finish(endpoint->worker, posted);
}

void endpoint_close(struct endpoint *endpoint)
{
    if (endpoint->handle == NULL)
        return;
    const bool is_lost =
        endpoint->worker->params.handles_peer_errors && endpoint->worker->status != UCS_OK;
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags = is_lost ? UCP_EP_CLOSE_FLAG_FORCE : 0};
    /* A failure here only means that the peer closed first. */
    request_finish(endpoint->worker, ucp_ep_close_nbx(endpoint->handle, &params));
    endpoint->handle = NULL;
}

int remote_buffer_open(struct remote_buffer *remote, const struct endpoint *endpoint,
                       uint64_t address, struct blob key, struct error *err)
{
    *remote = (struct remote_buffer){.address = address};
    if (key.length < sizeof(remote->domains))
        return fail(err, ERROR_PEER, THE_PEER "'s remote key is truncated");
    /* A packed key starts with its bitmap of memory domains. UCX has no call that returns it. */
    memcpy(&remote->domains, key.bytes, sizeof(remote->domains));

    const ucs_status_t status = ucp_ep_rkey_unpack(endpoint->handle, key.bytes, &remote->key);
    if (status == UCS_OK)
        return 0;
    remote->key = NULL;
    return fail_because(err, ERROR_SYSTEM, CAUSE_UCX,
                        "using " THE_PEER "'s remote key failed in UCX: %s",
                        ucs_status_string(status));
}

void remote_buffer_close(struct remote_buffer *remote)
{
    if (remote->key != NULL)
        ucp_rkey_destroy(remote->key);
    remote->key = NULL;
}
