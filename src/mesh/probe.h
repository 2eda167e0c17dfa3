/* Measures links of a mesh, many at once, each as a pair of two ranks. */
#ifndef SRC_MESH_PROBE_H
#define SRC_MESH_PROBE_H

#include "src/cluster/coordinator.h"
#include "src/measure/plan.h"
#include "src/mesh/schedule.h"

struct prober {
    struct coordinator *coordinator;
    int64_t least_stall;
    cJSON **hosts;            /* by rank, as they were before any link added its settings */
    const char **devices;     /* by rank, on the current rail; NULL without rails */
    cJSON *warned;            /* the warnings that have been passed on */
    uint64_t largest_passing; /* on the last link that lost large messages, or 0 */
};

/* How links are measured. */
struct probe_method {
    const struct plan *plan;
    bool shares_span; /* see common_span.h */
};

void prober_open(struct prober *prober, struct coordinator *coordinator, int64_t least_stall);
void prober_close(struct prober *prober);

/* `rail` has each rank's device, and must outlast its use. */
void prober_set_rail(struct prober *prober, const cJSON *rail);

/*
 * Runs them all at once. No rank may be in two, unless all lead to the same one; then all fail if
 * one does. A rank that is lost leaves its link unmeasured.
 */
int probe_links(struct prober *prober, struct probe_method method, struct probe *probes,
                size_t count, struct error *err);

/* NULL without a rail. */
const char *probe_device(const struct prober *prober, uint32_t rank);

#endif
