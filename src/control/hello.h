/* The frame in which an end or a rank introduces itself. */
#ifndef SRC_CONTROL_HELLO_H
#define SRC_CONTROL_HELLO_H

#include "src/base/json.h"
#include "src/net/address.h"

cJSON *hello_new(const char *type, const struct interface *interface, const cJSON *host,
                 int64_t timeout);

/* The part of it that other frames have too. */
void hello_tell_way(cJSON *frame, const struct interface *interface, int64_t timeout);
struct interface hello_interface(const cJSON *frame);
int64_t hello_timeout(const cJSON *frame);

#endif
