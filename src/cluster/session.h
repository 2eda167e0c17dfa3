/* Makes a coordinator of a client and its peer, which is a listener or a process that it starts. */
#ifndef SRC_CLUSTER_SESSION_H
#define SRC_CLUSTER_SESSION_H

#include "src/cluster/pairs.h"

/*
 * Connects, waits for its turn if the request measures, surveys both ends and settles their
 * settings. It fills in the request's hello and command.
 */
int session_open(struct coordinator *coordinator, const struct session_options *options,
                 struct report *report, struct msg_request request, struct error *err);

/*
 * The same in two halves, for a transfer. After the first, the peer's reply is its MSG_ACCEPTED. To
 * save a start, the job's own runners do the survey, and get their settings in the order to open.
 */
int session_connect(struct coordinator *coordinator, const struct session_options *options,
                    struct report *report, struct msg_request request, struct error *err);
int session_settle(struct coordinator *coordinator, struct job *job, struct error *err);

/* These two are for chain.c. The first connects within `patience`, and proves the key. */
int session_join_listener(struct channel *channel, const struct session_options *options,
                          const struct address *address, int64_t patience, struct error *err);
cJSON *session_serve_frame(const struct ssh *ssh, const struct session_options *options,
                           bool has_transfer);

/* Gives the peer the report's rows and the outcome, and adds known causes to a failure. */
void session_close(struct coordinator *coordinator, struct error *err);

#endif
