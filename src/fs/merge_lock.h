#include "src/fs/partial_dir.h"
