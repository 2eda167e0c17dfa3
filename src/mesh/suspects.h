/* Finds the slow and dead links of one rail, and the hosts whose links are mostly slow or dead. */
#ifndef SRC_MESH_SUSPECTS_H
#define SRC_MESH_SUSPECTS_H

#include "src/measure/plan.h"
#include "src/mesh/schedule.h"
#include "src/report/report.h"

struct suspect {
    enum suspect_cause cause;
    uint32_t rank;        /* of a host */
    struct link *link;    /* NULL for a host */
    int64_t first_bad_at; /* on clock_ns(), or 0 if that is not known */
    const char *reason;
};

/* The caller does the measuring and records the findings. Each callback gets `context` first. */
struct suspect_search {
    const struct plan *plan;
    double tolerance;
    bool ignores_speed;    /* only links that fail are looked at */
    uint32_t retests;      /* how many links may be measured again */
    struct report *report; /* for warnings */
    void *context;
    /* Measures one link while the others are idle. A lost rank leaves the reading empty. */
    int (*measure)(void *context, struct probe *probe, struct error *err);
    /* A rank may be lost during any measurement. */
    bool (*is_present)(void *context, uint32_t rank);
    /* Gives ranks that fail together, as those of one host do, the same number. */
    uint32_t (*site_of)(void *context, uint32_t rank);
    void (*add)(void *context, const struct suspect *suspect);
};

/* A number of retests that keeps their time linear in the number of ranks. */
uint32_t suspects_usual_retests(uint32_t ranks);

/* Sets each link's `severity` from its last reading. */
void suspects_flag(const struct suspect_search *search, const struct links *links);

/* Links that look slow or dead are measured again alone, and get new readings. */
int suspects_find(const struct suspect_search *search, const struct links *links,
                  struct error *err);

#endif
