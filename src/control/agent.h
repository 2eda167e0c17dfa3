/* A rank's own process. It starts runners and pair sessions as the hub says, and calls no UCX. */
#ifndef SRC_CONTROL_AGENT_H
#define SRC_CONTROL_AGENT_H

#include "src/net/address.h"
#include "src/net/channel.h"

/* The frame in which a rank introduces itself. */
cJSON *agent_hello(const struct interface *interface, int64_t timeout);

/* Sends `hello`, and deletes it. Returns the hub's "admitted" frame, or NULL. */
cJSON *agent_apply(struct channel *hub, cJSON *hello, int64_t timeout, struct error *err);

/* Until the hub tells how the whole run ended, which is then the `outcome`. Deletes `admitted`. */
void agent_serve(struct channel *hub, cJSON *admitted, struct error *outcome);

/* All three, for a rank that the hub has started itself. */
void agent_enlist(struct channel *hub, const struct interface *interface, int64_t timeout,
                  struct error *outcome);

#endif
