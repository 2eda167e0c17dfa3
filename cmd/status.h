/* How a command ends. Scripts depend on these numbers. */
#ifndef CMD_STATUS_H
#define CMD_STATUS_H

#include "lib/error.h"

enum status {
    STATUS_OK = 0,
    STATUS_CHECK = 1,
    STATUS_USAGE = 2,
    STATUS_PEER = 3,
    STATUS_REFUSED = 4,
    STATUS_INTEGRITY = 5,
    STATUS_SYSTEM = 6,
    STATUS_UNSETTLED = 7,
};

/* Prints the error, if any, and returns its status. An interrupted command ends by its signal. */
int status_of(const struct error *outcome);

/* Fails if any output to stdout could not be written. */
int status_flush_stdout(struct error *err);

#endif
