#include "src/measure/bench.h"
