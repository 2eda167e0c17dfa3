/* The row of a transfer, from what the runners of both ends answered to "move". */
#ifndef SRC_TRANSFER_ROW_H
#define SRC_TRANSFER_ROW_H

#include "src/cluster/placement.h"
#include "src/fs/checksum.h"
#include "src/fs/job.h"

/* The sum of one end's replies. See MSG_MOVED. */
struct moved_sum {
    uint64_t bytes, messages, cpu_ns, written, kept, holes, needed_bytes, skipped_files, deleted;
    struct msg_disturbance disturbance;
    struct digest_text digest; /* of the first stripe */
};

/* All that the row needs but its time, which runs until the commit is done. */
struct row_tally {
    const struct node_set *set;
    const struct node *peer;
    const struct job *job;
    size_t window;
    struct taken_route route;
    struct moved_sum at[SIDE_COUNT];
    /* When the payload arrived on each stripe, at one end or both. It owns their marks. */
    struct stripe_arrivals {
        cJSON *marks;
        uint64_t bytes;
    } arrivals[SIDE_COUNT * JOB_MAX_STRIPES];
    size_t arrival_count;
    struct result_connection_list connections;
    bool has_latency;
    struct result_latency latency_us;
};

/* Reads the replies of this end and of the node `peer`. The set and the job must outlive it. */
void row_tally_open(struct row_tally *tally, const struct node_set *set, size_t peer,
                    const struct job *job, size_t window);
void row_tally_close(struct row_tally *tally);

/* Returns the row for a transfer that took `ns`. */
struct result row_from_tally(const struct row_tally *tally, int64_t ns);

/* Gives the row the next receiver's list of changes. selection.h describes that list. */
void row_read_changes(struct result *row, FILE *changes);

#endif
