/* Serves the one client that has started this process through ssh. */
#ifndef SRC_LISTEN_REMOTE_H
#define SRC_LISTEN_REMOTE_H

#include "src/cluster/channel.h"
#include "src/cluster/message.h"

void remote_serve(struct channel *channel, const struct msg_serve *serve, struct error *outcome);

#endif
