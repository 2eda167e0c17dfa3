/* Opens a session's control connection: to a listener, or to a peer that it starts. */
#ifndef SRC_LAUNCH_REACH_H
#define SRC_LAUNCH_REACH_H

#include "src/control/session.h"

/* Also sets the session's interface. */
int reach_peer(struct session *session, struct error *err);

#endif
