#include "src/measure/driver.h"
