#include "src/base/log.h"
