#include "lib/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/compiler.h"

enum {
    LONGEST_FORMAT = 1024
};

static const char *const kind_names[] = {
    [ERROR_NONE] = "none",     [ERROR_CHECK] = "check",         [ERROR_USAGE] = "usage",
    [ERROR_PEER] = "peer",     [ERROR_REFUSED] = "refused",     [ERROR_INTEGRITY] = "integrity",
    [ERROR_SYSTEM] = "system", [ERROR_UNSETTLED] = "unsettled", [ERROR_INTERRUPTED] = "interrupted",
};

static const char *const cause_names[] = {
    [CAUSE_OTHER] = "other",         [CAUSE_SIGNAL] = "signal",   [CAUSE_CLOSED] = "closed",
    [CAUSE_TIMED_OUT] = "timed_out", [CAUSE_STALLED] = "stalled", [CAUSE_UCX] = "ucx",
    [CAUSE_CRASHED] = "crashed",     [CAUSE_KILLED] = "killed",   [CAUSE_PORT_TAKEN] = "port_taken",
    [CAUSE_OVERDUE] = "overdue",     [CAUSE_MTU] = "mtu",         [CAUSE_LARGE_LOST] = "large_lost",
};

static void note_mention(struct error *err, size_t offset, enum side side)
{
    if (err->mention_count < ERROR_MAX_MENTIONS &&
        offset + strlen(side_name(side)) < sizeof(err->message))
        err->mentions[err->mention_count++] = (struct error_mention){(uint16_t)offset, side};
}

/* Only the format is searched for the marks of the ends, so no argument can pass for one. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
__attribute__((format(printf, 2, 0))) static void append(struct error *err, const char *format,
                                                         va_list args)
{
    const size_t used = strlen(err->message);
    char plain[LONGEST_FORMAT] = "";
    for (;;) {
        const size_t length = strcspn(format, THIS_END THE_PEER ITS_END);
        snprintf(plain + strlen(plain), sizeof(plain) - strlen(plain), "%.*s", (int)length, format);
        if (format[length] == '\0')
            break;
        const enum side side = format[length] == ITS_END[0]    ? err->side
                               : format[length] == THIS_END[0] ? SIDE_LOCAL
                                                               : SIDE_PEER;
        va_list copy;
        va_copy(copy, args);
        note_mention(err, used + (size_t)vsnprintf(NULL, 0, plain, copy), side);
        va_end(copy);
        snprintf(plain + strlen(plain), sizeof(plain) - strlen(plain), "%s", side_name(side));
        format += length + 1;
    }
    vsnprintf(err->message + used, sizeof(err->message) - used, plain, args);
}
#pragma GCC diagnostic pop

__attribute__((format(printf, 5, 0))) static void fill(struct error *err, enum side side,
                                                       enum error_kind kind, enum error_cause cause,
                                                       const char *format, va_list args)
{
    const bool is_out_of_descriptors = errno == EMFILE && strstr(format, "%m") != NULL;
    if (err->kind != ERROR_NONE)
        return;
    *err = (struct error){.kind = kind, .cause = cause, .side = side};
    append(err, format, args);
    if (is_out_of_descriptors)
        error_hint(err, "the limit is %ld, so raise 'ulimit -n'", sysconf(_SC_OPEN_MAX));
}

static enum side usual_side(enum error_kind kind)
{
    return kind == ERROR_PEER ? SIDE_PEER : SIDE_LOCAL;
}

void error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, usual_side(kind), kind, CAUSE_OTHER, format, args);
    va_end(args);
}

void error_set_on(struct error *err, enum side side, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, side, kind, CAUSE_OTHER, format, args);
    va_end(args);
}

void error_set_because(struct error *err, enum error_kind kind, enum error_cause cause,
                       const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fill(err, usual_side(kind), kind, cause, format, args);
    va_end(args);
}

int error_copy(struct error *err, const struct error *from)
{
    if (err->kind == ERROR_NONE)
        *err = *from;
    return -1;
}

void error_append(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append(err, format, args);
    va_end(args);
}

void error_hint(struct error *err, const char *format, ...)
{
    va_list args;
    error_append(err, "; ");
    va_start(args, format);
    append(err, format, args);
    va_end(args);
    err->has_hint = true;
}

void error_append_from(struct error *err, const struct error *from, const char *const *names)
{
    size_t done = 0;
    for (size_t i = 0; i < from->mention_count; i++) {
        const struct error_mention *mention = &from->mentions[i];
        error_append(err, "%.*s", (int)(mention->offset - done), from->message + done);
        if (names != NULL)
            error_append(err, "%s", names[mention->side]);
        else if (mention->side == SIDE_LOCAL)
            error_append(err, THE_PEER);
        else
            error_append(err, THIS_END);
        done = mention->offset + strlen(side_name(mention->side));
    }
    error_append(err, "%s", from->message + done);
    err->cause = from->cause;
    err->tells_state = from->tells_state;
    err->has_hint = from->has_hint;
}

const char *error_kind_name(enum error_kind kind)
{
    return kind_names[kind];
}

enum error_kind error_kind_named(const char *name)
{
    for (enum error_kind kind = ERROR_CHECK; kind < COUNT_OF(kind_names); kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    return ERROR_SYSTEM;
}

const char *error_cause_name(enum error_cause cause)
{
    return cause_names[cause];
}

enum error_cause error_cause_named(const char *name)
{
    for (enum error_cause cause = CAUSE_OTHER; cause < COUNT_OF(cause_names); cause++)
        if (strcmp(name, cause_names[cause]) == 0)
            return cause;
    return CAUSE_OTHER;
}
