#include "src/base/file.h"
