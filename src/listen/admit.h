/* Turns a client's request for a transfer into this end's job, or refuses it. */
#ifndef SRC_LISTEN_ADMIT_H
#define SRC_LISTEN_ADMIT_H

#include "src/listen/service.h"
#include "src/transfer/server_transfer.h"

enum {
    HEADER_LIMIT = 8000
};

/* For a listener's supervisor. The first argument is its struct service. */
int admit_to_service(void *service, struct admission *admission, const struct msg_request *request,
                     struct error *err);

/* Fails unless this is the client that a `recv` or a `stream --listen` with `job` waits for. */
int admit_check_awaited(const struct job *job, enum encryption encryption,
                        const struct msg_request *request, struct error *err);

/* Completes the job of a `recv` or a `stream --listen`. The job is already in `admission`. */
int admit_awaited(struct admission *admission, enum encryption encryption,
                  const struct msg_transfer *request, struct error *err);

#endif
