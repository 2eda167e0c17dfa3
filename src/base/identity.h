#include "src/host/host.h"
