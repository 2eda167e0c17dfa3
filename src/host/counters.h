/* The counters of errors, drops and lost links that the kernel keeps for each network device. */
#ifndef SRC_HOST_COUNTERS_H
#define SRC_HOST_COUNTERS_H

#include "src/base/json.h"

/*
 * `devices` is an array of names, such as "eth0" and "mlx5_0:1". Returns an object with a member
 * for each that exists, whose members are its counters.
 */
cJSON *counters_read(const cJSON *devices);

/*
 * Returns {"device", "counter", "increase"} for each counter that is higher in the second reading.
 */
cJSON *counters_risen(const cJSON *before, const cJSON *after);

/*
 * Whether one of those items shows a faulty cable or port, which a busy network would not cause.
 * `devices` are its host's, and `seconds` is the time between the readings.
 */
bool counters_show_fault(const cJSON *risen, const cJSON *devices, double seconds);

#endif
