/* Turns the sources of a transfer into a job's file list. */
#ifndef SRC_TRANSFER_SCAN_H
#define SRC_TRANSFER_SCAN_H

#include "src/cluster/message.h"
#include "src/fs/job.h"
#include "src/report/report.h"
#include "src/transfer/source_list.h"

/* What the receiver needs to know before it accepts the sources. */
struct scan_result {
    struct msg_inventory inventory; /* it points into the job, and to the next two */
    char first_directory[PATH_MAX];
    char directories[4 * PATH_MAX];     /* the upper ones, as far as they fit; see partial_dir.h */
    bool has_links, has_lost_directory; /* which vanished while it was being listed */
};

/* Is called for each entry, since a scan may take longer than a peer waits. */
struct scan_heartbeat {
    void (*send)(void *context);
    void *context;
};

/*
 * Sets the job's role, lists, size and counts, and its input and manifest if there are any. If
 * sources cannot be read, it lists them all in the report's "unreadable", and does not fail.
 * `heartbeat` may be NULL.
 */
int scan_sources(const struct sources *sources, struct job *job, struct scan_result *scanned,
                 struct report *report, const struct scan_heartbeat *heartbeat, struct error *err);

/* Says who may read the job's input, for a put or a get. The next call overwrites the result. */
struct msg_input scan_input(const struct job *job);

/* Fails if the report has unreadable sources, and names each. */
int scan_check_readable(const struct report *report, struct error *err);

#endif
