#include "lib/coll/coll.h"

const struct collective *const collectives[COLL_OPS] = {
    [COLL_ALL_REDUCE] = &collective_all_reduce, [COLL_BROADCAST] = &collective_broadcast,
    [COLL_ALL_GATHER] = &collective_all_gather, [COLL_REDUCE_SCATTER] = &collective_reduce_scatter,
    [COLL_ALL_TO_ALL] = &collective_all_to_all,
};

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
    const bool has_shares = collectives[op]->gathers || collectives[op]->out_is_share;
    const uint64_t unit = coll_type_size(type) * (has_shares ? ranks : 1);
    return bytes < unit ? unit : bytes - bytes % unit;
}

double coll_others_share(uint32_t ranks)
{
    return (double)(ranks - 1) / ranks;
}
