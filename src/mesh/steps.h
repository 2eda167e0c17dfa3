/* Measures the steps of a pattern: once, or over and over for a soak. */
#ifndef SRC_MESH_STEPS_H
#define SRC_MESH_STEPS_H

#include "src/mesh/fabric.h"

/* Sets how long one reading takes, and how much of its timeline each link and host keeps. */
void steps_plan(struct fabric *fabric);

/* Gives the links of the current rail their readings. */
int steps_run(struct fabric *fabric, struct error *err);

#endif
