/*
 * Sends to many hosts, through a chain. When a host fails, the chain is made again without it, and
 * the others resume. When it is not known which has failed, each half gets a chain of its own.
 */
#ifndef SRC_TRANSFER_MANY_HOSTS_H
#define SRC_TRANSFER_MANY_HOSTS_H

#include "src/transfer/transfer_run.h"

/* Like transfer_run(). `hosts` is a list, or @FILE. Each host that has everything gets a row. */
int many_hosts_run(struct transfer *transfer, const char *hosts,
                   const struct session_options *options, struct report *report, struct error *err);

#endif
