/* The settings that the UCX in use has, with the modules that it has loaded so far. */
#ifndef LIB_UCX_CATALOG_H
#define LIB_UCX_CATALOG_H

#include <stdbool.h>

/* It starts zeroed, and asks UCX when it is first used. */
struct catalog {
    char *listing;    /* as `ucx_info -f` prints it */
    char *complaints; /* what UCX logs as it reads the values of all its settings */
};

/* `name` is a full one, such as UCX_MM_SEG_SIZE. */
bool catalog_has(struct catalog *catalog, const char *name);

/* Whether UCX finds that value invalid, which this process's environment or files give it. */
bool catalog_rejects(struct catalog *catalog, const char *name, const char *value);

void catalog_close(const struct catalog *catalog);

#endif
