#include "src/fs/file_system.h"
