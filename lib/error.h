/* How every function reports failure: it returns -1 and fills the caller's error. */
#ifndef LIB_ERROR_H
#define LIB_ERROR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kind gives the exit status. */
enum error_kind {
    ERROR_NONE,
    ERROR_CHECK,
    ERROR_USAGE,
    ERROR_PEER,
    ERROR_REFUSED,
    ERROR_INTEGRITY,
    ERROR_SYSTEM,
    ERROR_UNSETTLED, /* another try may succeed */
    ERROR_INTERRUPTED,
};

/* Code that must tell failures apart tests the cause, and never the message. */
enum error_cause {
    CAUSE_OTHER,
    CAUSE_SIGNAL,
    CAUSE_CLOSED,    /* the control connection */
    CAUSE_TIMED_OUT, /* the other end of it was silent */
    CAUSE_STALLED,   /* it works, but UCX makes no progress */
    CAUSE_UCX,       /* an operation of UCX failed */
    CAUSE_CRASHED,   /* a runner, by a fault of its own */
    CAUSE_KILLED,    /* a runner, from outside */
    CAUSE_PORT_TAKEN,
    CAUSE_OVERDUE, /* an order had a deadline, and missed it */
    CAUSE_MTU,     /* a message passes only if it fits in a packet, and the packets are too small */
    CAUSE_LARGE_LOST, /* large messages are lost, though full packets pass */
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

static inline const char *side_name(enum side side)
{
    return side == SIDE_LOCAL ? "this end" : "the peer";
}

/*
 * Put these in a format to name an end. They print as side_name() does, and the error notes where,
 * so that another process can print its own name for that end. ITS_END is the error's own side.
 */
#define THIS_END "\001"
#define THE_PEER "\002"
#define ITS_END "\003"

enum {
    ERROR_MAX_MENTIONS = 8
};

struct error {
    enum error_kind kind;
    enum error_cause cause;
    enum side side;
    uint32_t node;    /* in a group or a chain: the member on which it happened */
    bool tells_state; /* the message says what has become of a transfer's files or range */
    bool has_hint;    /* the message says what to do */
    size_t mention_count;
    struct error_mention {
        uint16_t offset;
        enum side side;
    } mentions[ERROR_MAX_MENTIONS];
    char message[1536];
};

/* The first error wins: these leave one that is already set alone. `%m` works in the format. */
void error_set(struct error *err, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
void error_set_on(struct error *err, enum side side, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));
void error_set_because(struct error *err, enum error_kind kind, enum error_cause cause,
                       const char *format, ...) __attribute__((format(printf, 4, 5), cold));

/* Does the same with a whole error, and returns -1. */
int error_copy(struct error *err, const struct error *from);

#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_on(...) (error_set_on(__VA_ARGS__), -1)
#define fail_because(...) (error_set_because(__VA_ARGS__), -1)

/* Adds to the message. */
void error_append(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds what the user should do, after a semicolon. */
void error_hint(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/*
 * Adds the message of `from`, and takes its cause and flags over. `names` has what to call its two
 * ends. If it is NULL, the error comes from the peer, so the two change places.
 */
void error_append_from(struct error *err, const struct error *from, const char *const *names);

/* An unknown name gives ERROR_SYSTEM, or CAUSE_OTHER. */
const char *error_kind_name(enum error_kind kind);
enum error_kind error_kind_named(const char *name);
const char *error_cause_name(enum error_cause cause);
enum error_cause error_cause_named(const char *name);

#endif
