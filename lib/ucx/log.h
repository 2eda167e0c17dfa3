/* Takes UCX's warnings and errors out of its log, so that they can go into reports. */
#ifndef LIB_UCX_LOG_H
#define LIB_UCX_LOG_H

#include <stdbool.h>

/* May be called from UCX's own thread. */
typedef void log_sink(const char *line, void *context);

/* Sends warnings and errors to `sink`. Other lines stay in UCX's log. Call it once in a process. */
void log_redirect(log_sink *sink, void *context);

/* Whether the line says that UCX could not allocate its buffers, as under a low memlock limit. */
bool log_is_allocation_failure(const char *line);

#endif
