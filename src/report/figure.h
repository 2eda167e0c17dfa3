#include "src/report/result.h"
