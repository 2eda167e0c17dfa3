/* Measures links of a mesh, many at once, each as a pair of two ranks. */
#ifndef SRC_MESH_PROBE_H
#define SRC_MESH_PROBE_H

#include "src/mesh/mesh.h"

/* With neither rows nor a fault, it was not measured. */
struct reading {
    cJSON *rows;
    cJSON *fault;     /* a "kind" and a "message" */
    bool is_internal; /* to one network stack, whatever the transport */
};

struct probe {
    uint32_t from, to;
    struct reading reading;
};

struct prober {
    struct coordinator *coordinator;
    const struct plan *plan;
    cJSON *hosts;      /* by rank, as they were before any link added its settings */
    const cJSON *rail; /* each rank's device, or NULL */
    cJSON *warned;     /* the warnings that have been passed on */
};

/* Runs them all at once; no rank may be in two. A rank that is lost leaves its link unmeasured. */
int probe_links(const struct prober *prober, struct probe *probes, size_t count, struct error *err);

/* NULL without a rail. */
const char *probe_device(const struct prober *prober, uint32_t rank);

void reading_close(struct reading *reading);

#endif
