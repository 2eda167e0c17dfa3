/* The transfer of one served session, from its admission to the clean-up. */
#ifndef SRC_SERVE_ERRAND_H
#define SRC_SERVE_ERRAND_H

#include "src/peer/end.h"
#include "src/report/report.h"
#include "src/serve/admit.h"

/* One that is zeroed has no transfer, and lets everything pass. */
struct errand {
    struct admission admission;
    bool started, moving, committing, committed;
    uint32_t lanes_done;
    bool has_confirmed[JOB_MAX_LANES]; /* the commit */
    cJSON *row;                        /* in case the client is lost after the commit */
};

/* The job for the runners that a "start" frame asks for, which may be NULL. */
int errand_start(struct errand *errand, const cJSON *frame, struct job **job, struct error *err);

/* These see each order before it goes to a runner, and each reply before it goes to the client. */
int errand_see_order(struct errand *errand, const cJSON *order, struct error *err);
void errand_see_reply(struct errand *errand, size_t runner, const cJSON *reply);

/* Before the runners are killed: lets a commit finish, after which a lost client is no failure.
 * It adds to any other failure what state the files are in. */
void errand_settle(struct errand *errand, struct end *end, struct report *report,
                   struct error *outcome);

/* After they are gone. It adds to a failure's message what was left behind. */
void errand_close(struct errand *errand, const struct crew *crew, struct error *outcome);

#endif
