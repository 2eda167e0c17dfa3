/* Turns the sources of `send` into a job's catalog, before anything is connected. */
#ifndef SRC_TRANSFER_GATHER_H
#define SRC_TRANSFER_GATHER_H

#include "src/report/report.h"
#include "src/transfer/job.h"

struct sources {
    const char *const *paths; /* "-" is stdin */
    size_t count;
    const char *as;       /* the name for the one source, or for the one pipe; or NULL */
    const char *manifest; /* or NULL */
};

/* What the receiver must know to admit them. */
struct haul {
    uint64_t names_hash; /* see partial_dir.h */
    bool unnamed;        /* a pipe has no name without `as` */
    bool has_pipe;
};

/* Sets the job's role, catalog, size and counts, and its input and manifest if there are any. */
int gather(const struct sources *sources, struct job *job, struct haul *haul, struct report *report,
           struct error *err);

#endif
