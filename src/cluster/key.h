#include "src/cluster/channel.h"
