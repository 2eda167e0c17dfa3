/* One end of a bench between two ranks. Their control frames go by way of the hub. */
#ifndef SRC_MESH_PAIRING_H
#define SRC_MESH_PAIRING_H

#include "src/control/session.h"
#include "src/measure/plan.h"

/* The "pair" order for the end on `side` of such a session. */
cJSON *pairing_order(const struct plan *plan, const struct session_options *options, enum side side,
                     const struct interface *interface);

/* Carries it out over `fd`. The end that leads sends a "measured" frame last. */
_Noreturn void pairing_run(const cJSON *order, int fd);

#endif
