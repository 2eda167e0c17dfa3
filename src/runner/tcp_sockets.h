/* What a runner does to the sockets of UCX's tcp transport, for which UCX has no settings. */
#ifndef SRC_RUNNER_TCP_SOCKETS_H
#define SRC_RUNNER_TCP_SOCKETS_H

#include "src/fs/job.h"

/* Call it once the runner's endpoints are connected. It leaves the job's own descriptors alone. */
void tcp_sockets_after_connect(const struct job *job);

#endif
