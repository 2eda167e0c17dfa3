/* A round: fresh runners on both ends, connected in pairs for one mode. */
#ifndef SRC_MEASURE_ROUND_H
#define SRC_MEASURE_ROUND_H

#include "src/control/pairs.h"
#include "src/measure/plan.h"

int round_open(struct session *session, const struct mode *mode, uint64_t largest, size_t pairs,
               struct error *err);

/* Fills the buffers with a pattern that no earlier row had. */
int round_begin_row(struct session *session, enum test test, uint64_t size, uint64_t window,
                    struct error *err);

/* Checks the row's data on both ends, and adds the transports that carried it to an array. */
int round_end_row(struct session *session, cJSON *transports, struct error *err);

#endif
