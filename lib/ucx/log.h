#include "lib/ucx/library.h"
