#include "src/host/hardware.h"
