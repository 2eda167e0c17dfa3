#include "lib/ucx/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <ucs/debug/log_def.h>

/*
 * This is global because UCX passes no context to a log handler. It is set once, before UCX starts.
 */
static struct {
    log_sink *sink;
    void *context;
} redirection;

__attribute__((format(printf, 6, 0))) static ucs_log_func_rc_t
on_log(const char *file, unsigned line, const char *function, ucs_log_level_t level,
       const ucs_log_component_config_t *component, const char *format, va_list args)
{
    (void)file, (void)line, (void)function, (void)component;
    if (level > UCS_LOG_LEVEL_WARN)
        return UCS_LOG_FUNC_RC_CONTINUE;

    char text[512];
    va_list copy;
    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    text[strcspn(text, "\n")] = '\0';
    redirection.sink(text, redirection.context);

    /* If the user asked for a detailed UCX log, these lines stay in it too. */
    const bool detailed = ucs_global_opts.log_component.log_level > UCS_LOG_LEVEL_WARN;
    return detailed || level == UCS_LOG_LEVEL_FATAL ? UCS_LOG_FUNC_RC_CONTINUE
                                                    : UCS_LOG_FUNC_RC_STOP;
}

void log_redirect(log_sink *sink, void *context)
{
    redirection.sink = sink;
    redirection.context = context;
    ucs_log_push_handler(on_log);
}

bool log_is_allocation_failure(const char *line)
{
    return strstr(line, "Failed to allocate memory pool") != NULL;
}
