/* `coll`: measures collectives among the ranks of a group. */
#ifndef SRC_MEASURE_COLLECTIVE_H
#define SRC_MEASURE_COLLECTIVE_H

#include "lib/coll/coll.h"
#include "src/cluster/coordinator.h"
#include "src/measure/plan.h"

struct collective_options {
    struct plan plan; /* its modes, tests and pairs are not used */
    enum coll_op ops[COLL_OPS];
    size_t op_count;
    const struct engine *engine;
    enum coll_type type;
    enum coll_reduce reduce;
    uint64_t root;
    const char *trace; /* a path, or NULL */
    bool shows_progress;
};

int collective_run(const struct collective_options *options, struct coordinator *coordinator,
                   struct error *err);

#endif
