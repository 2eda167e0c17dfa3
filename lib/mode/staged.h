/*
 * Measures a mode for GPU memory that UCX cannot reach. Each message crosses in pieces, through
 * pinned host buffers, and the copies of some pieces overlap the sending of others. A message has
 * arrived when its last piece is in the receiver's own memory.
 */
#ifndef LIB_MODE_STAGED_H
#define LIB_MODE_STAGED_H

#include "lib/mode/rig.h"

/* Opens the rig's conveyor, for messages up to `largest`. */
int staged_open(struct rig *rig, size_t largest, struct error *err);

/* Its entry points take the place of the mode's own. */
extern const struct mode mode_staged;

#endif
