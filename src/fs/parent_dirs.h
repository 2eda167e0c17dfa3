#include "src/fs/file_list.h"
