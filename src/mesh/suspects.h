/* Finds the slow and dead links of one rail, and the hosts whose links are mostly slow or dead. */
#ifndef SRC_MESH_SUSPECTS_H
#define SRC_MESH_SUSPECTS_H

#include "src/mesh/probe.h"

/* The caller does the measuring and records the findings. Each callback gets `context` first. */
struct suspect_search {
    uint32_t ranks;
    const struct plan *plan;
    double tolerance;
    struct report *report; /* for warnings */
    void *context;
    /* Measures one link while the others are idle. A lost rank leaves the reading empty. */
    int (*measure)(void *context, struct probe *probe, struct error *err);
    /* A rank may be lost during any measurement. */
    bool (*is_present)(void *context, uint32_t rank);
    void (*add_host)(void *context, uint32_t rank, const char *reason);
    void (*add_link)(void *context, uint32_t from, uint32_t to, const char *reason);
};

/*
 * `readings` has one entry for each link, at from * ranks + to. Links that look slow or dead are
 * measured again alone, and their readings are replaced.
 */
int suspects_find(const struct suspect_search *search, struct reading *readings, struct error *err);

#endif
