/* Numbers names from 0, in the order in which they are first seen. */
#ifndef SRC_BASE_NAME_INDEX_H
#define SRC_BASE_NAME_INDEX_H

#include <stddef.h>

/* It starts zeroed. */
struct name_index {
    void *tree;
    size_t count;
};

struct indexed_name {
    const char *name; /* a copy, which lasts until the index is closed */
    size_t number;
};

/* The first returns NULL for a name that is new, and the second adds it. */
const struct indexed_name *name_index_find(const struct name_index *index, const char *name);
struct indexed_name name_index_get(struct name_index *index, const char *name);
void name_index_close(struct name_index *index);

#endif
