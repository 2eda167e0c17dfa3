#include "src/fs/walk.h"
