/* The row of a transfer, from what the runners of both ends answered to "move". */
#ifndef SRC_TRANSFER_TRANSFER_ROW_H
#define SRC_TRANSFER_TRANSFER_ROW_H

#include "src/cluster/node.h"
#include "src/fs/job.h"

struct transfer_row;

/* Reads the replies of this end and of the node `peer`. The set and the job must outlive it. */
struct transfer_row *transfer_row_new(const struct node_set *set, size_t peer,
                                      const struct job *job, size_t window);
void transfer_row_delete(struct transfer_row *transfer_row);

/* For a transfer that took `ns`. */
cJSON *transfer_row_describe(const struct transfer_row *transfer_row, int64_t ns);

#endif
