/* The transfer of one served session, from its admission to the clean-up. */
#ifndef SRC_TRANSFER_SERVER_TRANSFER_H
#define SRC_TRANSFER_SERVER_TRANSFER_H

#include "src/cluster/event_loop.h"
#include "src/transfer/offer.h"

/* What a server has made of a client's request. */
struct admission {
    struct job job;
    struct receiver receiver;
    enum encryption encryption; /* that this end asks for */
    bool may_be_typo;           /* a put makes a new file, under a name like that of a region */
    /* For a client that pulls files. */
    struct scan_heartbeat heartbeat;
    struct scan_result scanned;
    struct report *report;
};

/* One that is zeroed has no transfer, and lets everything pass. */
struct server_transfer {
    struct admission admission;
    bool started, moving, committing, committed;
    uint32_t stripes_done;
    enum msg_type
        pending[JOB_MAX_STRIPES];        /* MSG_MOVE, MSG_COMMIT, or MSG_DONE for any other order */
    bool has_confirmed[JOB_MAX_STRIPES]; /* the commit */
    cJSON *row;                          /* in case the client is lost after the commit */
};

/* What the client must know of the job. `memory` is the job's. */
struct msg_terms server_transfer_terms(const struct admission *admission,
                                       const struct memory_text *memory);

/* Gives the job for the runners that an MSG_START asks for, which may be NULL. */
int server_transfer_start(struct server_transfer *transfer, const struct message *message,
                          struct job **job, struct error *err);

/* These see each order before it goes to a runner, and each reply before it goes to the client. */
int server_transfer_see_order(struct server_transfer *transfer, size_t runner, cJSON *order,
                              struct error *err);
void server_transfer_see_reply(struct server_transfer *transfer, size_t runner);

/*
 * Before the runners are killed: lets a commit finish, after which a lost client is no failure. It
 * adds to any other failure what state the files are in.
 */
void server_transfer_settle(struct server_transfer *transfer, struct event_loop *loop,
                            struct report *report, struct error *outcome);

/* After they are gone. It adds to a failure's message what was left behind. */
void server_transfer_close(struct server_transfer *transfer, const struct runner_set *runners,
                           struct error *outcome);

#endif
