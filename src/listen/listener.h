/* The listener: it accepts clients, gives each a process, and lets one measure at a time. */
#ifndef SRC_LISTEN_LISTENER_H
#define SRC_LISTEN_LISTENER_H

#include "src/base/json.h"
#include "src/cluster/address.h"
#include "src/cluster/preauth.h"
#include "src/listen/service.h"
#include "src/report/report.h"

enum {
    LISTENER_MAX_CLIENTS = 4096,
};

struct listener_options {
    struct address address;
    const char *port_file;
    const char *label; /* of the reports, or NULL */
    struct key_options key;
    cJSON *settings;  /* of UCX, for every client that does not choose otherwise */
    const char *cpus; /* or NULL */
    int64_t timeout;
    size_t max_clients;
    struct service *service;
    bool once;
    bool quiet;
};

/* Returns 0 on SIGINT or SIGTERM. With `once`, it returns 0 only if the one session succeeded. */
int listener_run(const struct listener_options *options, struct error *err);

/*
 * Waits for the one client of a `recv` or a `stream --listen`, and serves it in this process. It
 * closes the job, even if `err` is set.
 */
int listener_run_job(const struct listener_options *options, struct job *job, struct report *report,
                     struct error *err);

#endif
