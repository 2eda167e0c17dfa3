/* Admits a client that pulls a tree, or that runs `sync` in either direction. */
#ifndef SRC_LISTEN_ADMIT_TREE_H
#define SRC_LISTEN_ADMIT_TREE_H

#include "src/listen/service.h"
#include "src/transfer/server_transfer.h"

/* The one source must be under the service's directory. */
int admit_get_tree(struct admission *admission, const struct service *service,
                   const struct msg_transfer *request, struct error *err);

/* Only through ssh. Paths are this user's own, and a relative one starts in the directory. */
int admit_sync(struct admission *admission, const struct service *service,
               const struct msg_transfer *request, struct error *err);

#endif
