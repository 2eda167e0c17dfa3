#include "lib/coll/coll.h"
