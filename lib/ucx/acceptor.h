/* A ucp_listener that takes one client, and refuses the later ones. */
#ifndef LIB_UCX_ACCEPTOR_H
#define LIB_UCX_ACCEPTOR_H

#include "lib/ucx/endpoint.h"

struct acceptor {
    ucp_listener_h handle;
    ucp_conn_request_h request; /* of the first client, once the worker's polls have found one */
    struct sockaddr_storage bound, client;
    uint64_t client_id; /* 0 if the client gave none */
};

/* Fails with CAUSE_PORT_TAKEN if the address is in use. */
int acceptor_open(struct acceptor *acceptor, struct worker *worker, ucs_sock_addr_t address,
                  struct error *err);

void acceptor_close(struct acceptor *acceptor);

#endif
