/* What `mesh --duration` does with each reading: the timelines, the live lines, and the dates. */
#ifndef SRC_MESH_SOAK_H
#define SRC_MESH_SOAK_H

#include "src/mesh/baseline.h"
#include "src/mesh/fabric.h"

/* It starts zeroed, but for `fabric`. */
struct soak {
    struct fabric *fabric;
    struct baselines baselines; /* of the last whole pass */
    bool has_measured;          /* some link, in this pass */
};

/* Takes note of the readings of one step, and leaves them as they are. */
void soak_note(struct soak *soak, const struct probe *probes, size_t count);

/* Returns whether another pass is of use. */
bool soak_end_pass(struct soak *soak, struct error *err);

#endif
