#include "src/measure/turns.h"
