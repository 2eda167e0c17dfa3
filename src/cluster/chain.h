#include "src/cluster/session.h"
