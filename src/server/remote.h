/* Serves the one client that has started this process through ssh. */
#ifndef SRC_SERVER_REMOTE_H
#define SRC_SERVER_REMOTE_H

#include "src/net/channel.h"
#include "src/proto/message.h"

void remote_serve(struct channel *channel, const struct msg_serve *serve, struct error *outcome);

#endif
