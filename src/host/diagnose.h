#include "src/host/capabilities.h"
