#include "lib/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *const kind_names[] = {
    [ERROR_NONE] = "none",       [ERROR_CHECK] = "check",
    [ERROR_USAGE] = "usage",     [ERROR_PEER] = "peer",
    [ERROR_REFUSED] = "refused", [ERROR_INTEGRITY] = "integrity",
    [ERROR_SYSTEM] = "system",   [ERROR_INTERRUPTED] = "interrupted",
};

__attribute__((format(printf, 4, 0))) static void
fill(struct error *err, enum side side, enum error_kind kind, const char *format, va_list args)
{
    if (err->kind != ERROR_NONE)
        return;
    const bool is_out_of_descriptors = errno == EMFILE && strstr(format, "%m") != NULL;
    err->kind = kind;
    err->side = side;
    vsnprintf(err->message, sizeof(err->message), format, args);
    if (is_out_of_descriptors)
        error_append(err, "; the limit is %ld, so raise 'ulimit -n'", sysconf(_SC_OPEN_MAX));
}

void error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, kind == ERROR_PEER ? SIDE_PEER : SIDE_LOCAL, kind, format, args);
    va_end(args);
}

void error_set_on(struct error *err, enum side side, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, side, kind, format, args);
    va_end(args);
}

void error_append(struct error *err, const char *format, ...)
{
    const size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof(err->message) - used, format, args);
    va_end(args);
}

void error_add_miss(struct error *err, const char *format, ...)
{
    char miss[sizeof(err->message)];
    va_list args;
    va_start(args, format);
    vsnprintf(miss, sizeof(miss), format, args);
    va_end(args);
    if (err->kind == ERROR_NONE)
        error_set(err, ERROR_CHECK, "%s", miss);
    else
        error_append(err, "; %s", miss);
}

const char *error_kind_name(enum error_kind kind)
{
    return kind_names[kind];
}

enum error_kind error_kind_named(const char *name)
{
    for (enum error_kind kind = ERROR_CHECK; kind <= ERROR_INTERRUPTED; kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    return ERROR_SYSTEM;
}
