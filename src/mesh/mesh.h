/* `mesh`: measures the link between every two ranks of a group, both ways, and names suspects. */
#ifndef SRC_MESH_MESH_H
#define SRC_MESH_MESH_H

#include "src/control/coordinator.h"
#include "src/measure/plan.h"

enum {
    MESH_MAX_RANKS = 2 * MAX_LINKS
};

struct mesh_options {
    struct plan plan;
    double tolerance; /* the fraction by which a healthy link may be below the reference */
    bool per_device, shows_progress;
};

int mesh_run(const struct mesh_options *options, struct coordinator *coordinator,
             struct error *err);

#endif
