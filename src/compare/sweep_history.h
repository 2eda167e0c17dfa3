#include "src/compare/trend.h"
