#include "src/base/process.h"
