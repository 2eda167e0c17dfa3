/*
 * Makes a coordinator of a client and its peers. A peer is a listener, or a process that the client
 * starts. The client is member 0. Several peers are a chain, and follow in the order in which the
 * data passes through them.
 *
 * The functions for pairs set up runners that have a UCX connection between them. A mesh uses those
 * for its links too.
 */
#ifndef SRC_CLUSTER_SESSION_H
#define SRC_CLUSTER_SESSION_H

#include "lib/p2p/mode.h"
#include "src/cluster/coordinator.h"

enum {
    CHAIN_MAX_HOSTS = 1024
};

struct chain_host {
    const char *name; /* as the user wrote it */
    struct address address;
    struct error failure;     /* its own, and not one that another host has caused */
    bool is_deferred;         /* another writer has its directory, as on a shared file system */
    struct result *row;       /* once it has everything */
    struct spare_login login; /* between two chains; the owner drops it at the end */
};

/* Peers that each succeed or fail alone. */
struct chain {
    struct chain_host **hosts;
    size_t count;
    bool may_defer;
    /* Leaves a host out for its MSG_ACCEPTED, by deferring it or by giving it a failure. */
    void (*screen)(const struct chain *chain, struct chain_host *host,
                   const struct message *accepted);
    const void *context;
};

/*
 * Connects, waits for its turn if the request measures, surveys both ends and settles their
 * settings. It fills in the request's hello and command. Close the session even if this fails.
 */
int session_open(struct coordinator *coordinator, const struct session_options *options,
                 struct report *report, struct msg_request request, struct error *err);

/*
 * The same in two halves, for a transfer. After the first, each peer's reply is its MSG_ACCEPTED.
 * To save a start, the job's own runners do the survey, and get their settings in the order to
 * open.
 *
 * If `chain` is NULL, the one peer is that of the options, and its failure is the session's.
 * Otherwise the chain afterwards has only the hosts that take part, which may be none.
 */
int session_connect(struct coordinator *coordinator, struct chain *chain,
                    const struct session_options *options, struct report *report,
                    struct msg_request request, struct error *err);
int session_settle(struct coordinator *coordinator, struct job *job, struct error *err);

/*
 * Tells each peer how its part has ended, and adds known causes to a failure. The one peer of the
 * options gets the report's rows. A host of a chain gets its own row, and takes `outcome` as its
 * failure if it is to blame. Those hosts have then let go of their partial directories, so they can
 * be tried again, and they keep their logins for that.
 */
void session_close(struct coordinator *coordinator, struct error *outcome);

/* Whether the failure may only be the result of one elsewhere, or of a link between two hosts. */
bool chain_may_be_echo(const struct error *failure);

/* Chooses the settings of a pair that has been surveyed. */
int pairs_settle(const struct node_set *set, struct error *err);

/* Gives the runners the order to open, and connects them. */
int pairs_open(struct coordinator *coordinator, const struct mode *mode, struct order open,
               struct error *err);

/* Drains and stops them. */
int pairs_close(struct coordinator *coordinator, struct error *err);

/* Two nodes of a chain as a pair, for its warnings and hints. `nodes` gets copies of them. */
struct node_set pairs_select(const struct node_set *chain, size_t first, size_t second,
                             struct node nodes[static SIDE_COUNT]);

/* Adds to a pair's failure the causes that UCX's own messages rarely name. */
void pairs_explain(const struct node_set *set, struct error *err);

/* Whether its two nodes have different network stacks, whatever the transport. */
bool pairs_cross_network(const struct node_set *set);

#endif
