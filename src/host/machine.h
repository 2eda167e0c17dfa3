/*
 * A brief probe of this machine's own speed. On a shared machine it changes from run to run, and
 * `compare` must not take that for a regression.
 */
#ifndef SRC_HOST_MACHINE_H
#define SRC_HOST_MACHINE_H

#include "src/report/result.h"

/*
 * Takes well under a millisecond on an idle machine, and a few on a busy one. The time to pass a
 * cache line from one CPU to another is absent if no second CPU answered.
 */
struct result_machine machine_probe(void);

#endif
