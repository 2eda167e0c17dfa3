/* Converts between the program's own values and the parts of messages that carry them. */
#ifndef SRC_CLUSTER_PARTS_H
#define SRC_CLUSTER_PARTS_H

#include "lib/histogram.h"
#include "src/base/text.h"
#include "src/cluster/message.h"

/* An error, as a frame of its own. */
cJSON *parts_error_frame(const struct error *error);

/* Gives the frame the member "error", if there is an error. Returns the frame. */
cJSON *parts_with_error(cJSON *frame, const struct error *error);

/* The error as its sender saw it. */
struct error parts_read_error(const struct msg_error *part);

/* Fails with an error that the peer has sent, as this end sees it. */
int parts_fail_as_peer(const struct msg_error *part, struct error *err);

/* A histogram is an array: its count, sum, min and max, and then each bucket's index and count. */
cJSON *parts_pack_histogram(const struct histogram *histogram);
void parts_read_histogram(struct histogram *histogram, const cJSON *packed);

uint64_t parts_milliseconds(int64_t ns);
int64_t parts_timeout(const struct msg_path *path);

#endif
