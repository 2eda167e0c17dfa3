#include "src/cluster/group.h"
