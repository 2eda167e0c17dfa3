#include "src/transfer/io.h"
