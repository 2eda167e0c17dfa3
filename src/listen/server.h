/* Serves one client, from its admission to the clean-up after its transfer. */
#ifndef SRC_LISTEN_SERVER_H
#define SRC_LISTEN_SERVER_H

#include "src/cluster/node.h"
#include "src/cluster/supervisor.h"
#include "src/listen/service.h"

/* Like supervisor_serve_client(), with the transfers that the service allows. */
void server_serve(struct service *service, struct channel *channel,
                  const struct supervisor_options *options, struct report *report,
                  struct error *outcome);

/* Serves the client that has started this process through ssh. */
void remote_serve(struct channel *channel, const struct msg_serve *serve, struct error *outcome);

#endif
