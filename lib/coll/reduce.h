/* Element-wise reduction in host memory. */
#ifndef LIB_COLL_REDUCE_H
#define LIB_COLL_REDUCE_H

#include "lib/coll/coll.h"

/* Combines `from` into `into`. Both are aligned for the type, and they do not overlap. */
typedef void reducer(void *restrict into, const void *restrict from, size_t bytes);

/* NULL for the 16-bit types. */
reducer *reduce_find(enum coll_type type, enum coll_reduce reduce);

#endif
