/* The server's side of one session: it starts runners, and passes the client's orders on. */
#ifndef SRC_CONTROL_ATTEND_H
#define SRC_CONTROL_ATTEND_H

#include "src/control/service.h"
#include "src/fs/job.h"
#include "src/net/address.h"
#include "src/net/channel.h"
#include "src/report/report.h"

/* Of the rows that a client sends for the report. */
#define ATTEND_MAX_ROW_BYTES ((size_t)256 << 20)

struct attend_options {
    int64_t timeout;
    bool trusts; /* any setting, since the client has started this process itself */
    const struct interface *interface; /* that leads to the client, if not the socket's own */
    struct channel *listener;          /* to the listener that forked this process, or NULL */
    const struct service *service;     /* of a listener */
    /* Of a command that waits for one client. That client's session takes it over. */
    struct job *awaiting_job;
    void (*on_taken)(void *context);
    void *context;
    bool shows_progress;
};

/*
 * Serves the client, and fills `report`, which has its "client" already. The caller closes the
 * channel. Returns false if the client was turned away before it took an awaiting job.
 */
bool attend(struct channel *channel, const struct attend_options *options, struct report *report,
            struct error *outcome);

#endif
