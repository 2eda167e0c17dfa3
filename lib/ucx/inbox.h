#include "lib/ucx/mailbox.h"
