/* How every function reports failure: it returns -1 and fills the caller's error. */
#ifndef LIB_ERROR_H
#define LIB_ERROR_H

#include <stdbool.h>

enum error_kind {
    ERROR_NONE,
    ERROR_CHECK,
    ERROR_USAGE,
    ERROR_PEER,
    ERROR_REFUSED,
    ERROR_INTEGRITY,
    ERROR_SYSTEM,
    ERROR_INTERRUPTED,
};

enum side {
    SIDE_LOCAL,
    SIDE_PEER,
    SIDE_COUNT,
};

static inline enum side side_other(enum side side)
{
    return side == SIDE_LOCAL ? SIDE_PEER : SIDE_LOCAL;
}

/* Messages must name the ends in these words, which are swapped when one is passed on. */
static inline const char *side_name(enum side side)
{
    return side == SIDE_LOCAL ? "this end" : "the peer";
}

struct error {
    enum error_kind kind;
    enum side side;
    char message[1536];
    bool tells_state; /* the message says what has become of the files or the range */
};

/* The first error wins: these leave one that is already set alone. `%m` works in the format. */
void error_set(struct error *err, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
void error_set_on(struct error *err, enum side side, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));

#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_on(...) (error_set_on(__VA_ARGS__), -1)

/* Adds a cause or a remedy to the message. */
void error_append(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets an ERROR_CHECK, or adds to the one that is set, so that a message lists every miss. */
void error_add_miss(struct error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

const char *error_kind_name(enum error_kind kind);

/* An unknown name gives ERROR_SYSTEM. */
enum error_kind error_kind_named(const char *name);

#endif
