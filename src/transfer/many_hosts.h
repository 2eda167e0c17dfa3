/*
 * Sends to many hosts, through a chain. When a host fails, the chain is made again without it, and
 * the others resume. When it is not known which has failed, each half gets a chain of its own.
 * A pull from many hosts has the same list and the same report; gather.h does the rest.
 */
#ifndef SRC_TRANSFER_MANY_HOSTS_H
#define SRC_TRANSFER_MANY_HOSTS_H

#include "src/transfer/client.h"

/* Like client_run(), for the `hosts` of the options. Each host that has everything gets a row. */
int many_hosts_run(struct transfer *transfer, struct error *err);

#endif
