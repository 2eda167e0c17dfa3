/*
 * The background traffic of --load. One more pair of runners sends it, as active messages in host
 * memory, the way that the row's data goes. These functions do nothing where there is no load.
 */
#ifndef SRC_MEASURE_LOAD_H
#define SRC_MEASURE_LOAD_H

#include "src/measure/driver.h"

/* Connects the load's runners, which have started with the others, and later drains them. */
int load_open(const struct sweep *sweep, struct error *err);
int load_drain(const struct sweep *sweep, struct error *err);

/* Starts the load of the row that has begun, and returns when the queues have had time to fill. */
int load_begin(struct sweep *sweep, struct error *err);

/* Waits until all of it has arrived, and adds what it has carried to the row's tally. */
int load_end(const struct sweep *sweep, struct error *err);

/* Adds the load's figures to the result of one of the sweep's rows. */
void load_describe(const struct sweep *sweep, size_t index, struct result *result);

#endif
