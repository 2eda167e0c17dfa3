#include "src/cluster/message.h"
