/* The untimed pass that ends every row. */
#ifndef LIB_P2P_VERIFY_H
#define LIB_P2P_VERIFY_H

#include "lib/p2p/loop.h"

struct verify_hooks {
    start_hook *start;
    expect_hook *expect; /* NULL in a one-sided mode */
    enum route_operation operation;
    size_t marked; /* bytes at each end of a message that the timed loop overwrote */
};

/*
 * Checks what the timed loops left in the sink. Then sends a window of messages with new data, each
 * to its own offset, and checks those.
 */
int verify_payload(struct p2p_bench *p2p, const struct verify_hooks *hooks, struct route *route,
                   struct error *err);

/* Starts the operation at offset 0. verify_finish() waits for it, and describes its route. */
ucs_status_ptr_t verify_trace(struct p2p_bench *p2p, const struct verify_hooks *hooks);
int verify_finish(struct p2p_bench *p2p, const struct verify_hooks *hooks, ucs_status_ptr_t traced,
                  struct route *route);

#endif
