/* How each end's GPU memory, if it has any, gets to and from UCX. */
#ifndef SRC_CONFIG_PLACEMENT_H
#define SRC_CONFIG_PLACEMENT_H

#include "lib/ucx/route.h"
#include "src/control/session.h"

/* Before the capabilities: adds what the end's runners must be started with. */
void placement_prepare(struct node *node, struct memory_choice memory);

/* Between the capabilities and tuning: lets a list of transports have what GPU memory needs. */
void placement_settle(struct session *session);
void placement_allow_copies(struct node *node, enum memory_type type);

bool placement_has_gpu(const struct session *session);

/* Whether UCX is given GPU memory, at one end or both. */
bool placement_is_direct(const struct session *session, const struct mode *mode);

/* Adds the end's memory, and how it is used, to its "open" order. */
void placement_order(cJSON *order, const struct session *session, enum side side,
                     const struct mode *mode);

/* Records the GPUs from the replies to "open", and warns of staging and of a shared GPU. */
void placement_note(struct session *session, const struct mode *mode);

/* What the runners said of host memory on the way, in the replies that name their transports. */
enum bounce placement_bounce(const struct session *session, const struct mode *mode);

/* Sets a row's "staged" and "gpu_direct". */
void placement_describe(cJSON *row, const struct session *session, const struct mode *mode,
                        enum bounce bounce);

#endif
