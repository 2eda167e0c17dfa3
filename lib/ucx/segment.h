#include "lib/ucx/overrides.h"
