/* `recv` and `stream --listen`: wait for one client, and do the transfer in this process. */
#ifndef SRC_LISTEN_ONESHOT_H
#define SRC_LISTEN_ONESHOT_H

#include "src/cluster/node.h"
#include "src/listen/listener.h"

struct oneshot_options {
    struct listener_options listener;
    const char *output, *directory; /* of recv: one of them. "-" is stdout */
    uint64_t tag, tag_mask;
    struct expectations expected;
    struct memory_choice memory;
    enum encryption encryption;
    bool fixes_memory, no_sync, spins;
};

typedef int oneshot_command(const struct oneshot_options *options, struct report *report,
                            struct error *err);

oneshot_command oneshot_recv, oneshot_stream;

#endif
