/* What a stripe does at each step of a transfer, for each role. */
#ifndef SRC_TRANSFER_ROLES_H
#define SRC_TRANSFER_ROLES_H

#include "src/transfer/stripe.h"

typedef int role_step(struct stripe *stripe, struct error *err);

/* A step that is NULL has nothing to do. */
struct role_steps {
    bool sends, receives; /* whether the role sends and receives payload */
    role_step *prepare;   /* stripe 0 alone, before any payload moves */
    role_step *compare;   /* only when resuming */
    role_step *move;
    role_step *commit; /* stripe 0 alone, once every stripe has moved and checked its share */
};

extern const struct role_steps role_read, role_write, role_stream, role_read_range,
    role_write_range, role_pack, role_unpack, role_request, role_handle, role_echo;

#endif
