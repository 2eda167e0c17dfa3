/* The client side of the transfer commands. Each builds its job and request, and runs them. */
#ifndef SRC_TRANSFER_TRANSFER_H
#define SRC_TRANSFER_TRANSFER_H

#include "src/cluster/session_options.h"
#include "src/transfer/scan.h"

struct transfer_options {
    struct session_options session;
    struct policy policy;
    struct sources sources;     /* of send and sync */
    const char *name;           /* of a region, a file or a handler */
    const char *input, *output; /* paths; NULL and "-" are stdin and stdout */
    const char *data, *header;  /* of am, or NULL */
    uint64_t tag, offset, length;
    uint32_t stripes;        /* 0 if none were asked for */
    double most_bytes_per_s; /* or 0 */
    const char *hosts;       /* LIST or @FILE, in the place of the session's address; or NULL */
    const char *directory;   /* into which get pulls a tree, or NULL */
    /* Of sync. It pulls if the sources are remote; those are then one on each line. */
    const char *destination, *remote_sources;
    bool has_offset, has_length, shows_progress;
};

typedef int transfer_command(const struct transfer_options *options, struct report *report,
                             struct error *err);

transfer_command transfer_send, transfer_stream, transfer_am, transfer_put, transfer_get,
    transfer_sync;

#endif
