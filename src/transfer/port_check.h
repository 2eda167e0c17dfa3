/* UCX says little about a connection that fails. A plain TCP connection to the port tells more. */
#ifndef SRC_TRANSFER_PORT_CHECK_H
#define SRC_TRANSFER_PORT_CHECK_H

#include "src/cluster/address.h"

/* Replaces the error with one that names the cause. `ucx` is this end's release. */
void port_check_explain(const struct address *numeric, const char *ucx, struct error *err);

#endif
