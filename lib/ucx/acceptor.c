#include "lib/ucx/acceptor.h"

static void on_request(ucp_conn_request_h request, void *context)
{
    struct acceptor *acceptor = context;
    ucp_conn_request_attr_t attributes = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR |
                                                        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};
    if (acceptor->request != NULL) {
        ucp_listener_reject(acceptor->handle, request);
        return;
    }
    acceptor->request = request;
    if (ucp_conn_request_query(request, &attributes) != UCS_OK)
        return;
    acceptor->client = attributes.client_address;
    acceptor->client_id = attributes.client_id;
}

int acceptor_open(struct acceptor *acceptor, struct worker *worker, ucs_sock_addr_t address,
                  struct error *err)
{
    const ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                          .sockaddr = address,
                                          .conn_handler = {on_request, acceptor}};
    ucp_listener_attr_t attributes = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    *acceptor = (struct acceptor){0};
    ucs_status_t status = ucp_listener_create(worker->handle, &params, &acceptor->handle);
    if (status == UCS_OK)
        status = ucp_listener_query(acceptor->handle, &attributes);
    acceptor->bound = attributes.sockaddr;
    if (status == UCS_ERR_BUSY)
        return fail_because(err, ERROR_SYSTEM, CAUSE_PORT_TAKEN, "the port is in use");
    return status == UCS_OK ? 0 : fail(err, ERROR_SYSTEM, "%s", ucs_status_string(status));
}

void acceptor_close(struct acceptor *acceptor)
{
    if (acceptor->handle != NULL)
        ucp_listener_destroy(acceptor->handle);
    acceptor->handle = NULL;
}
