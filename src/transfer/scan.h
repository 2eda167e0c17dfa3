/* Turns the sources of `send` into a job's file list, before anything is connected. */
#ifndef SRC_TRANSFER_SCAN_H
#define SRC_TRANSFER_SCAN_H

#include "src/fs/job.h"
#include "src/report/report.h"

struct sources {
    const char *const *paths; /* "-" is stdin */
    size_t count;
    const char *as;       /* the name for the one source, or for the one pipe; or NULL */
    const char *manifest; /* or NULL */
};

/* What the receiver needs to know before it accepts the sources. */
struct scan_result {
    uint64_t names_hash; /* see partial_dir.h */
    bool unnamed;        /* the source is a pipe and `as` gave it no name */
    bool has_pipe;
};

/* Sets the job's role, file list, size and counts, and its input and manifest if there are any. */
int scan_sources(const struct sources *sources, struct job *job, struct scan_result *scanned,
                 struct report *report, struct error *err);

#endif
