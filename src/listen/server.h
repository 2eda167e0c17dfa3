/* Serves one client, from its admission to the clean-up after its transfer. */
#ifndef SRC_LISTEN_SERVER_H
#define SRC_LISTEN_SERVER_H

#include "src/cluster/node.h"
#include "src/cluster/supervisor.h"
#include "src/listen/listener.h"

/* Like supervisor_serve_client(), with the transfers that the service allows. */
void server_serve(const struct service *service, struct channel *channel,
                  const struct supervisor_options *options, struct report *report,
                  struct error *outcome);

/* Serves the client that has started this process through ssh. */
void remote_serve(struct channel *channel, const struct msg_serve *serve, struct error *outcome);

struct oneshot_options {
    struct listener_options listener;
    const char *output, *directory; /* of recv: one of them. "-" is stdout */
    uint64_t tag, tag_mask;
    struct expectations expected;
    struct memory_choice memory;
    enum encryption encryption;
    bool fixes_memory, no_sync, spins;
};

/* `recv` and `stream --listen` wait for one client, and do the transfer in this process. */
typedef int oneshot_command(const struct oneshot_options *options, struct report *report,
                            struct error *err);

oneshot_command oneshot_recv, oneshot_stream;

#endif
