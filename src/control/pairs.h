/* Pairs of runners, one of each on either end, with a UCX connection between them. */
#ifndef SRC_CONTROL_PAIRS_H
#define SRC_CONTROL_PAIRS_H

#include "src/control/session.h"

/* Gives each of the session's runners the "open" order of `make_open`, and connects them. */
int pairs_open(struct session *session, const struct mode *mode, order_maker *make_open,
               const void *context, struct error *err);

/* Drains and stops them. */
int pairs_close(struct session *session, struct error *err);

#endif
