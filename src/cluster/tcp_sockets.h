#include "src/cluster/interface.h"
