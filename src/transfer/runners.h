/* The runners that move data. */
#ifndef SRC_TRANSFER_RUNNERS_H
#define SRC_TRANSFER_RUNNERS_H

#include "src/cluster/runner.h"

void transfer_runner_start(struct runner *runner);
void cat_runner_start(struct runner *runner);

#endif
