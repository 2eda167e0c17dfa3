#include "src/cluster/launcher.h"
