/* Turns the messages of messages.h into JSON frames and back. */
#ifndef SRC_CLUSTER_MESSAGE_H
#define SRC_CLUSTER_MESSAGE_H

#include "lib/error.h"
#include "lib/histogram.h"
#include "src/base/json.h"
#include "src/base/text.h"
#include "src/cluster/messages.h"

typedef bool msg_FLAG;
typedef uint64_t msg_COUNT, msg_U64;
typedef double msg_REAL;
typedef const char *msg_TEXT, *msg_NAME;
typedef const cJSON *msg_OBJECT, *msg_ARRAY;

#define MSG_SKIP(...)
#define MSG_ENUM(type, ...) type,
#define MSG_STRUCT(type, stem, reply, ...) \
    struct msg_##stem {                    \
        __VA_ARGS__                        \
    };
#define MSG_MEMBER(kind, member, ...) msg_##kind member;
#define MSG_FLAGGED(kind, member, ...) \
    msg_##kind member;                 \
    bool has_##member;
#define MSG_NESTED(type, stem, member) \
    struct msg_##stem member;          \
    bool has_##member;
#define MSG_INLINE(type, stem) struct msg_##stem stem;
#define MSG_VARIANT(type, stem, ...) struct msg_##stem stem;
#define MSG_EACH(macro) MESSAGES(macro, MSG_SKIP, MSG_SKIP, MSG_SKIP, MSG_SKIP, MSG_SKIP)

enum msg_type {
    MSG_NONE,
    MSG_PART,
    MSG_EACH(MSG_ENUM)
};

MESSAGES(MSG_STRUCT, MSG_MEMBER, MSG_MEMBER, MSG_FLAGGED, MSG_NESTED, MSG_INLINE)

struct message {
    enum msg_type type;
    cJSON *frame; /* of a decoded message, whose strings and objects point into it */
    union {
        MSG_EACH(MSG_VARIANT)
    };
};

/* Returns a new frame, with copies of the strings and objects. */
cJSON *msg_encode(const struct message *message);

/* For example, MSG_ENCODE(MSG_STOP) or MSG_ENCODE(MSG_RESULT, .result.row = row). */
#define MSG_ENCODE(msg_type, ...) msg_encode(&(const struct message){.type = msg_type, __VA_ARGS__})

bool msg_is(const cJSON *frame, enum msg_type type);
enum msg_type msg_reply_type(enum msg_type type);

/*
 * Fails unless the frame is of that type, with every required member and none of a wrong kind. A
 * member that it does not know is passed over. The caller still owns the frame. NAME members are
 * decoded in place, so a frame that has one can be decoded only once.
 */
int msg_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err);

/* The same for a part, which has no type of its own. `object` may be NULL, which fails. */
int msg_decode_part(struct message *message, enum msg_type type, cJSON *object, struct error *err);

/* A row of a role's table: what it does with a type of message, in which of its states. */
struct msg_handler {
    enum msg_type type;
    unsigned states; /* a set of bits, whose meaning is the role's own */
    int (*handle)(void *role, const struct message *message, struct error *err);
};

/* Decodes the frame and calls its handler. The table ends with a row of MSG_NONE. */
int msg_dispatch(const struct msg_handler *table, unsigned state, void *role, cJSON *frame,
                 struct error *err);

/* Fails with the peer's own error if the frame is one, and else because it is out of turn. */
int msg_unexpected(const cJSON *frame, struct error *err);

/* An error, as a frame of its own. */
cJSON *msg_error_frame(const struct error *error);

/* Gives the frame the member "error", if there is an error. Returns the frame. */
cJSON *msg_with_error(cJSON *frame, const struct error *error);

/* These fail with the error in a frame: as its sender saw it, or as this end sees a peer's. */
int msg_fail_as_sender(const cJSON *frame, struct error *err);
int msg_fail_as_peer(const cJSON *frame, struct error *err);

/* A histogram is an array: its count, sum, min and max, and then each bucket's index and count. */
cJSON *msg_pack_histogram(const struct histogram *histogram);
void msg_read_histogram(struct histogram *histogram, const cJSON *packed);

/* In nanoseconds. */
int64_t msg_path_timeout(const struct msg_path *path);

#endif
