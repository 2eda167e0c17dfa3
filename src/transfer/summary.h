/* The row of a transfer, from what the runners of both ends answered to "move". */
#ifndef SRC_TRANSFER_SUMMARY_H
#define SRC_TRANSFER_SUMMARY_H

#include "src/peer/session.h"

struct summary;

/* Reads session->replies. The session and the job must outlive it. */
struct summary *summary_new(const struct session *session, const struct job *job, size_t window);
void summary_delete(struct summary *summary);

/* For a transfer that took `ns`. */
cJSON *summary_describe(const struct summary *summary, int64_t ns);

#endif
