/* Puts the links and the hosts of a mesh into its report, and decides how the run ends. */
#ifndef SRC_MESH_MESH_REPORT_H
#define SRC_MESH_MESH_REPORT_H

#include "src/mesh/fabric.h"

/* What the faults of links mean for the whole run. It starts zeroed. */
struct link_faults {
    struct error worst; /* one that is more serious than a suspect */
    bool has_gaps;      /* some link between two live ranks lacks figures */
};

/* Moves the rows of the current rail into the report. */
void mesh_report_links(struct fabric *fabric, struct link_faults *faults);

/* Adds the lost ranks as suspects, and each host's timeline. */
void mesh_report_hosts(struct fabric *fabric, struct link_faults *faults);

/* Fails for suspects, faults and missed limits. */
void mesh_report_conclude(const struct fabric *fabric, const struct link_faults *faults,
                          struct error *err);

#endif
