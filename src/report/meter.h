#include "src/report/progress.h"
