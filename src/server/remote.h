/* Serves the one client that has started this process through ssh. */
#ifndef SRC_SERVER_REMOTE_H
#define SRC_SERVER_REMOTE_H

#include "src/control/attend.h"

/* `request` is the "serve" frame. */
void remote_serve(struct channel *channel, const cJSON *request, const struct interface *interface,
                  struct error *outcome);

#endif
