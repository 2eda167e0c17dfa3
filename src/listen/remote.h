#include "src/listen/server.h"
