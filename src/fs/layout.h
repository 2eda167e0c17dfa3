#include "src/fs/merge_plan.h"
