/* UCX reads some settings while it loads, so the program must exec itself to change them. */
#ifndef SRC_BASE_PRELOAD_H
#define SRC_BASE_PRELOAD_H

#include <stdbool.h>

/* These two call nothing that needs the C library to be initialised. */
bool preload_is_done(char *const *environment);

/* Executes this program with the settings added to `environment`. Returns only on failure. */
void preload_exec(char *const *arguments, char *const *environment);

/* Removes the variables that preload_exec() added from this process's environment. */
void preload_forget(void);

#endif
