/* The client's run of a transfer, whose command has set up the job and the request. */
#ifndef SRC_TRANSFER_CLIENT_H
#define SRC_TRANSFER_CLIENT_H

#include "src/cluster/session.h"
#include "src/transfer/scan.h"

struct transfer_options {
    struct policy policy;
    struct sources sources;     /* of send and sync */
    const char *name;           /* of a region, a file or a handler */
    const char *input, *output; /* paths; NULL and "-" are stdin and stdout */
    const char *data, *header;  /* of am, or NULL */
    uint64_t tag, offset, length;
    uint64_t tag_mask;       /* of recv */
    uint32_t stripes;        /* 0 if none were asked for */
    double most_bytes_per_s; /* or 0 */
    const char *hosts;       /* LIST or @FILE, in the place of the session's address; or NULL */
    const char *directory;   /* into which get or recv puts a tree, or NULL */
    /* Of sync. It pulls if the sources are remote; those are then one on each line. */
    const char *destination, *remote_sources;
    bool has_offset, has_length;
};

struct transfer {
    const struct transfer_options *options;
    struct session_options *session;
    struct report *report;
    struct job job;              /* the caller closes it */
    struct msg_transfer request; /* it gets its size and its policy from the job */
    struct live_tree *live;      /* while this end sends files */
    bool shows_progress;
};

/* Runs the transfer with the session's peer, and adds the row to the report. */
int client_run(struct transfer *transfer, struct error *err);

/* The same for the options' sources, which it lists first. They may go to many hosts. */
int client_push(struct transfer *transfer, struct error *err);

/*
 * For many_hosts.c: sends to the hosts of a chain. Each host gets a row, which the caller frees, or
 * a failure. It gets neither if it is deferred or the transfer broke off. `err` has the reason for
 * that.
 */
int client_run_chain(struct transfer *transfer, struct chain *chain, struct report *report,
                     struct error *err);

#endif
