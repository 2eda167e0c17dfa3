/* Turns a client's request for a transfer into this end's job, or refuses it. */
#ifndef SRC_LISTEN_ADMIT_H
#define SRC_LISTEN_ADMIT_H

#include "src/cluster/event_loop.h"
#include "src/listen/service.h"
#include "src/transfer/receiver.h"
#include "src/transfer/scan.h"

enum {
    HEADER_LIMIT = 8000
};

/* The caller sets the first three members, and zeroes the rest. */
struct admission {
    struct event_loop *loop; /* whose heartbeats go on during a scan */
    struct report *report;
    struct job job; /* its role stays ROLE_NONE if the request is for no transfer */
    struct receiver receiver;
    struct msg_terms terms; /* for the client; they point into the rest */
    struct scan_result scanned;
    struct memory_text memory;
    cJSON *warnings, *unreadable;
};

int admit_to_service(struct admission *admission, const struct service *service,
                     const struct msg_request *request, struct error *err);

/* Fails unless this is the client that a `recv` or a `stream --listen` with `job` waits for. */
int admit_check_awaited(const struct job *job, enum encryption encryption,
                        const struct msg_request *request, struct error *err);

/* Completes the job of a `recv` or a `stream --listen`. The job is already in `admission`. */
int admit_awaited(struct admission *admission, enum encryption encryption,
                  const struct msg_transfer *request, struct error *err);

#endif
