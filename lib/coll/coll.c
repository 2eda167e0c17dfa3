#include "lib/coll/coll.h"

const char *const coll_op_names[COLL_OPS] = {"all_reduce", "broadcast", "all_gather",
                                             "reduce_scatter"};
const char *const coll_type_names[COLL_TYPES] = {"float32", "float64", "int32",
                                                 "int64",   "float16", "bfloat16"};
const char *const coll_reduce_names[COLL_REDUCES] = {"sum", "min", "max", "prod"};

size_t coll_type_size(enum coll_type type)
{
    static const size_t sizes[COLL_TYPES] = {4, 8, 4, 8, 2, 2};
    return sizes[type];
}

uint64_t coll_fit_size(enum coll_op op, enum coll_type type, uint32_t ranks, uint64_t bytes)
{
    const bool has_shares = op == COLL_ALL_GATHER || op == COLL_REDUCE_SCATTER;
    const uint64_t unit = coll_type_size(type) * (has_shares ? ranks : 1);
    return bytes < unit ? unit : bytes - bytes % unit;
}

double coll_bus_factor(enum coll_op op, uint32_t ranks)
{
    const double others = (double)(ranks - 1) / ranks;
    if (op == COLL_BROADCAST)
        return 1;
    return op == COLL_ALL_REDUCE ? 2 * others : others;
}
