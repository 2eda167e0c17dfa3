/* What the hosts' network devices say about them: odd settings, and error counters that rose. */
#ifndef SRC_MESH_DEVICE_FINDINGS_H
#define SRC_MESH_DEVICE_FINDINGS_H

#include "src/mesh/fabric.h"

/*
 * Lists each host's "devices" in the report, with those of `rails`, which may be NULL. A device
 * whose MTU or rate is not that of most hosts gives its host a finding, and the report a warning.
 */
void device_findings_compare(const struct fabric *fabric, const cJSON *rails);

/*
 * Gives each suspect the "counters" that rose on its hosts. A host that is no suspect becomes one
 * if its counters show a faulty cable or port.
 */
void device_findings_use_counters(struct fabric *fabric);

#endif
