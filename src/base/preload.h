/* Settings that UCX reads as it loads, and which so take effect only through an exec. */
#ifndef SRC_BASE_PRELOAD_H
#define SRC_BASE_PRELOAD_H

#include <stdbool.h>

/* These two call nothing that needs the C library to be initialised. */
bool preload_is_done(char *const *environment);

/* Executes this program with them added to `environment`. Returns only on failure. */
void preload_exec(char *const *arguments, char *const *environment);

/* Takes out of this process's environment what preload_exec() added. */
void preload_forget(void);

#endif
