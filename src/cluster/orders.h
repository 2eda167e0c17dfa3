#include "src/cluster/runner.h"
