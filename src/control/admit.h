/* Turns a client's request for a transfer into this end's job, or refuses it. */
#ifndef SRC_CONTROL_ADMIT_H
#define SRC_CONTROL_ADMIT_H

#include "src/base/json.h"
#include "src/control/service.h"
#include "src/fs/partial_dir.h"

enum {
    HEADER_LIMIT = 8000
};

struct admission {
    struct job job;
    struct partial_dir partial;
    bool may_be_typo; /* a put makes a new file, under a name like that of a region */
    bool resumable;   /* the sender could read its sources again */
};

/* For a listener. `command` is the client's, and `request` its "transfer". */
int admit_to_service(struct admission *admission, const struct service *service,
                     const char *command, const cJSON *request, struct error *err);

/* Fails unless this is the client that a `recv` or a `stream --listen` with `job` waits for. */
int admit_check_awaited(const struct job *job, const char *command, const cJSON *request,
                        struct error *err);

/* Completes the job of such a command, which `admission` already has. */
int admit_awaited(struct admission *admission, const cJSON *request, struct error *err);

/* What the client must know of the job. */
cJSON *admit_terms(const struct admission *admission);

#endif
