#include "src/compare/tune.h"
