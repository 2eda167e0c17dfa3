/* Finds the slow and dead links of one rail, and the hosts that have little else. */
#ifndef SRC_GROUP_SUSPECTS_H
#define SRC_GROUP_SUSPECTS_H

#include "src/group/probe.h"
#include "src/report/progress.h"

/*
 * `readings` has one for each link, at from * ranks + to. Those in doubt are measured again alone,
 * and replaced. It adds to the list `suspects`.
 */
int suspects_find(const struct prober *prober, struct reading *readings, double tolerance,
                  const struct progress *progress, cJSON *suspects, struct error *err);

void suspects_add_host(cJSON *suspects, const struct hub *hub, uint32_t rank, const char *device,
                       const char *reason);

#endif
