#include "src/cluster/incidents.h"
