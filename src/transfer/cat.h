/* `cat`: joins stdin and stdout to the endpoint of any program that uses UCX, or probes one. */
#ifndef SRC_TRANSFER_CAT_H
#define SRC_TRANSFER_CAT_H

#include "lib/p2p/mode.h"
#include "src/cluster/node.h"
#include "src/cluster/runner.h"

struct cat_options {
    struct session_options session; /* its address is the one to connect to, or to bind */
    const struct mode *mode;
    struct msg_cat_open order; /* without the address */
    const char *port_file;     /* or NULL */
    bool quiet;
};

int cat_run(const struct cat_options *options, struct report *report, struct error *err);

void cat_runner_start(struct runner *runner);

#endif
