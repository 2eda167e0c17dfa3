/* The limits that the command line has, and that a server holds a client's messages to. */
#ifndef SRC_CLUSTER_LIMITS_H
#define SRC_CLUSTER_LIMITS_H

#include <stdint.h>

#include "src/report/report.h"

#define MAX_MESSAGE_SIZE (UINT64_C(64) << 30)
#define MAX_SLICE_NS UINT64_C(60000000000)

enum {
    MAX_WINDOW = 65536,
    MAX_RUNNERS = 256, /* on one node */
    MAX_RANKS = REPORT_MAX_RANKS,
    MAX_LINKS = MAX_RANKS / 2, /* that are measured at once */
};

/* What one end of a transfer asks for. Where two differ, the later one here wins. */
enum encryption {
    ENCRYPTION_DEFAULT, /* unless the data cannot leave the machine */
    ENCRYPTION_DIRECT,  /* none, so that GPU data can bypass the CPU */
    ENCRYPTION_OFF,
    ENCRYPTION_NO_KEY,
    ENCRYPTION_REQUIRED,
};

#endif
