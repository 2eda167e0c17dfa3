/* Brings the ranks to the hub. */
#ifndef SRC_GROUP_MUSTER_H
#define SRC_GROUP_MUSTER_H

#include "src/group/hub.h"

/* Until every seat is taken or lost. With `needs_all`, the first that is lost fails it. */
int muster(struct hub *hub, const struct lineup *lineup, bool needs_all, struct error *err);

#endif
