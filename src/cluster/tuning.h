#include "src/cluster/negotiate.h"
