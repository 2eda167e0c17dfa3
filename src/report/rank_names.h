/* The host of each rank of a report. */
#ifndef SRC_REPORT_RANK_NAMES_H
#define SRC_REPORT_RANK_NAMES_H

#include "src/report/figure.h"

struct rank_names {
    size_t count;
    const char **hostnames; /* they point into the report */
};

struct rank_names rank_names_open(const cJSON *report);
void rank_names_close(const struct rank_names *names);

/* Returns "" for a rank that is unknown, or never came. */
const char *rank_names_host(const struct rank_names *names, uint64_t rank);

/* Such as "rank 3 (node3)". */
struct phrase rank_names_describe(const struct rank_names *names, uint64_t rank);

#endif
