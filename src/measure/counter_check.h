#include "src/measure/checks.h"
