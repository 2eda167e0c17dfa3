#include "src/cluster/coordinator.h"
