/* The transfer of one served session, from its admission to the clean-up. */
#ifndef SRC_CONTROL_SERVER_TRANSFER_H
#define SRC_CONTROL_SERVER_TRANSFER_H

#include "src/control/admit.h"
#include "src/control/end.h"
#include "src/report/report.h"

/* One that is zeroed has no transfer, and lets everything pass. */
struct server_transfer {
    struct admission admission;
    bool started, moving, committing, committed;
    uint32_t stripes_done;
    bool has_confirmed[JOB_MAX_STRIPES]; /* the commit */
    cJSON *row;                          /* in case the client is lost after the commit */
};

/* The job for the runners that a "start" frame asks for, which may be NULL. */
int server_transfer_start(struct server_transfer *transfer, const cJSON *frame, struct job **job,
                          struct error *err);

/* These see each order before it goes to a runner, and each reply before it goes to the client. */
int server_transfer_see_order(struct server_transfer *transfer, const cJSON *order,
                              struct error *err);
void server_transfer_see_reply(struct server_transfer *transfer, size_t runner, const cJSON *reply);

/* Before the runners are killed: lets a commit finish, after which a lost client is no failure.
 * It adds to any other failure what state the files are in. */
void server_transfer_settle(struct server_transfer *transfer, struct end *end,
                            struct report *report, struct error *outcome);

/* After they are gone. It adds to a failure's message what was left behind. */
void server_transfer_close(struct server_transfer *transfer, const struct runner_set *runners,
                           struct error *outcome);

#endif
