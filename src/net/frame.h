/* The messages of a control connection: JSON objects whose "type" says what they are. */
#ifndef SRC_NET_FRAME_H
#define SRC_NET_FRAME_H

#include "lib/error.h"
#include "src/base/json.h"

cJSON *frame_new(const char *type);
bool frame_is(const cJSON *frame, const char *type);

/* An "error" frame, and the error that one stands for, seen from the other end. */
cJSON *frame_of_error(const struct error *error);
int frame_fail(const cJSON *frame, struct error *err);

/* Puts these names in the place of "this end" and "the peer". */
void frame_name_sides(char *named, size_t size, const char *message,
                      const char *const names[static SIDE_COUNT]);

/* The other end's "this end" is our "the peer", and the other way round. */
void frame_swap_sides(char *swapped, size_t size, const char *message);

/* Fails because `frame` is not what the protocol allows here. */
int frame_unexpected(const cJSON *frame, struct error *err);

#endif
