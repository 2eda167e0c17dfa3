/*
 * Makes a coordinator of a sender and many receivers, each of which is the peer of a session. The
 * sender is member 0, and the others follow in the order in which the data passes through them.
 */
#ifndef SRC_CLUSTER_CHAIN_H
#define SRC_CLUSTER_CHAIN_H

#include "src/cluster/session.h"

enum {
    CHAIN_MAX_HOSTS = 1024
};

struct chain_host {
    const char *name; /* as the user wrote it */
    struct address address;
    struct error failure; /* its own, and not one that another host has caused */
    bool is_deferred;     /* another writer has its directory, as on a shared file system */
    cJSON *row;           /* once it has everything */
};

struct chain {
    struct chain_host **hosts;
    size_t count;
    bool may_defer;
};

/*
 * Asks all hosts at once. Afterwards the chain has only those that accepted, each with its
 * MSG_ACCEPTED as its reply. It fails only on a signal, and must be closed even then.
 */
int chain_connect(struct coordinator *coordinator, struct chain *chain,
                  const struct session_options *options, struct report *report,
                  struct msg_request request, struct error *err);

/* Whether the failure may only be the result of one elsewhere, or of a link between two hosts. */
bool chain_may_be_echo(const struct error *failure);

/*
 * Ends every session, and waits until the hosts have let go of their partial directories. A host
 * that is to blame for `outcome` gets it as its failure.
 */
void chain_close(struct coordinator *coordinator, const struct chain *chain,
                 const struct error *outcome);

#endif
