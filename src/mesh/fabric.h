/* The state of a mesh while it runs, and the measuring that all its parts share. */
#ifndef SRC_MESH_FABRIC_H
#define SRC_MESH_FABRIC_H

#include "src/mesh/mesh.h"
#include "src/mesh/probe.h"
#include "src/mesh/suspects.h"
#include "src/report/progress.h"

/* What is known of a rank, apart from its links. */
struct host {
    uint32_t stack;  /* the first rank that has the same network stack */
    uint32_t site;   /* the same, or the rank itself if all have one stack; a fault has one site */
    bool is_local;   /* that stack is the coordinator's */
    bool is_suspect; /* on the current rail */
    struct timeline timeline; /* of a soak's bandwidth, and of the outages */
    struct spans recent;      /* outages */
    struct evidence evidence;
    bool
        has_confirmed_outage; /* which also held up a link to a host other than the coordinator's */
};

struct fabric {
    const struct mesh_options *options;
    struct coordinator *coordinator;
    struct plan plan; /* of one reading of a link */
    struct prober prober;
    struct progress progress;
    struct time_origin origin;
    uint32_t ranks;
    size_t rail, rails;
    struct links links;     /* of the current rail */
    struct host *hosts;     /* by rank */
    struct host own;        /* the coordinator's, for the outages that all ranks share */
    uint32_t remote_stacks; /* whose outages are watched */
    size_t stalls_of_link, intervals_of_row; /* that each one keeps */
    cJSON *suspects;                         /* in the report */
    bool is_congested;
    int64_t general_failure_at; /* the first that points to no host or link, or 0 */
};

void fabric_open(struct fabric *fabric, const struct mesh_options *options,
                 struct coordinator *coordinator);
void fabric_close(struct fabric *fabric);

bool fabric_is_present(const struct fabric *fabric, uint32_t rank);

/* Whether the rank is present, and no suspect. */
bool fabric_is_trusted(const struct fabric *fabric, uint32_t rank);

const char *fabric_name(const struct fabric *fabric, uint32_t rank);

/* Returns room for one probe for each rank, which the caller frees with free(). */
struct probe *fabric_new_probes(const struct fabric *fabric);

/* How the pattern's own rows are measured. */
struct probe_method fabric_method(const struct fabric *fabric);

/*
 * Does what probe_links() does, and keeps the stalls and failures as evidence. The caller records
 * or closes the readings.
 */
int fabric_probe(struct fabric *fabric, struct probe_method method, struct probe *probes,
                 size_t count, struct error *err);

/* The settings for suspects.h. */
struct suspect_search fabric_search(struct fabric *fabric);

/* Returns its entry in the report. */
cJSON *fabric_add_suspect(struct fabric *fabric, const struct suspect *suspect);

#endif
