/* Reads the counters of every node's devices before and after a run, to report those that rose. */
#ifndef SRC_MEASURE_COUNTER_CHECK_H
#define SRC_MEASURE_COUNTER_CHECK_H

#include "src/cluster/order.h"

/*
 * Reads the counters of the "devices" in each host's entry of the report. Returns NULL on failure.
 */
cJSON *counter_check_begin(struct coordinator *coordinator, struct error *err);

/* Sets each host's "counters", unless the run has failed. Deletes `before`, which may be NULL. */
void counter_check_end(struct coordinator *coordinator, cJSON *before, struct error *err);

/* Appends a host's counters as text, such as "eth0 rx_errors +3". */
void counter_check_describe(const cJSON *host, char *text, size_t size);

#endif
