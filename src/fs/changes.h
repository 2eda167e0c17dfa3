#include "src/fs/selection.h"
