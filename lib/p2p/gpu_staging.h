#include "lib/p2p/chunk_ring.h"
