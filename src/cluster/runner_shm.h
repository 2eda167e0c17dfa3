#include "src/cluster/runner_set.h"
