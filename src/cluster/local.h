#include "src/cluster/address.h"
