#ifndef SRC_MEASURE_INFO_H
#define SRC_MEASURE_INFO_H

#include "src/cluster/node.h"

/* Describes this end and, if there is a peer, that too and the paths to it. */
int info_run(const struct session_options *options, struct report *report, struct error *err);

#endif
