/* Brings the ranks to the hub. */
#ifndef SRC_LAUNCH_RENDEZVOUS_H
#define SRC_LAUNCH_RENDEZVOUS_H

#include "src/control/hub.h"

/* Until every seat is taken or lost. With `needs_all`, the first that is lost fails it. */
int rendezvous(struct hub *hub, const struct rank_layout *layout, bool needs_all,
               struct error *err);

#endif
