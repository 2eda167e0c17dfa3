/* The settings and the devices that the user has named. Each is used, or the command fails. */
#ifndef SRC_CLUSTER_NAMED_SETTINGS_H
#define SRC_CLUSTER_NAMED_SETTINGS_H

#include "src/cluster/node.h"

/*
 * Call it once the nodes are surveyed. It fails for an option that some node's UCX would ignore,
 * and leaves what UCX ignores out of the report. It puts the lists of devices on the checklist, and
 * for a measurement the settings too; traffic.h has the evidence for the devices.
 */
int named_settings_confirm(const struct node_set *set, struct error *err);

/* Takes the transports out of UCX_TLS by which two ends of one machine would bypass a device. */
int named_settings_rule_out_shortcuts(struct node *node, struct error *err);

#endif
