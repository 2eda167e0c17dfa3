#include "src/host/settings.h"
