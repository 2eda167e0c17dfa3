#include "src/base/name_index.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/alloc.h"

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct indexed_name *)left)->name,
                  ((const struct indexed_name *)right)->name);
}

const struct indexed_name *name_index_find(const struct name_index *index, const char *name)
{
    struct indexed_name *const *found =
        tfind(&(const struct indexed_name){.name = name}, &index->tree, by_name);
    return found == NULL ? NULL : *found;
}

struct indexed_name name_index_get(struct name_index *index, const char *name)
{
    const struct indexed_name *found = name_index_find(index, name);
    if (found != NULL)
        return *found;
    struct indexed_name *added = xmalloc(sizeof(*added) + strlen(name) + 1);
    *added = (struct indexed_name){memcpy(added + 1, name, strlen(name) + 1), index->count++};
    or_abort(tsearch(added, &index->tree, by_name));
    return *added;
}

void name_index_close(struct name_index *index)
{
    tdestroy(index->tree, free);
    *index = (struct name_index){0};
}
