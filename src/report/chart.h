#include "src/report/plot.h"
