/* The stalls of a report's rows and the outages of its hosts, in the order of their starts. */
#ifndef SRC_REPORT_STALL_LIST_H
#define SRC_REPORT_STALL_LIST_H

#include "src/report/rank_names.h"

struct listed_stall {
    const cJSON *stall;
    const cJSON *owner; /* a row, or for an outage a host */
    bool is_outage;
};

struct stall_list {
    struct listed_stall *each;
    size_t count;
    uint64_t dropped; /* stalls that were counted, and not kept in the report */
};

struct stall_list stall_list_open(const cJSON *report);
void stall_list_close(const struct stall_list *list);

/* Says what stalled, or which host was cut off. */
struct phrase stall_list_describe(const struct listed_stall *stall, const struct rank_names *names);

#endif
