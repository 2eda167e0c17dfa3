/* The user's options for the nodes of a command. In a group, every rank uses the local side. */
#ifndef SRC_CLUSTER_SESSION_OPTIONS_H
#define SRC_CLUSTER_SESSION_OPTIONS_H

#include "lib/mem/memory.h"
#include "lib/ucx/params.h"
#include "src/cluster/channel.h"
#include "src/cluster/message.h"
#include "src/cluster/ssh.h"

enum peer_kind {
    PEER_NONE,
    PEER_LOCAL,  /* a child process, reached through a private socket */
    PEER_REMOTE, /* a listener, or with ssh.enabled a process that is started there */
};

struct expectations {
    const char *transport; /* or NULL */
    bool direct;
    uint64_t rails; /* or 0 */
};

struct session_options {
    enum peer_kind peer;
    struct address address;
    struct ssh_options ssh;
    struct spare_login *early_login; /* or NULL */
    struct key_options key;
    int64_t timeout;
    bool timeout_given;              /* if not, some waits use a shorter timeout */
    cJSON *settings;                 /* for both ends */
    cJSON *own_settings[SIDE_COUNT]; /* for one end: devices and ports */
    const char *cpus[SIDE_COUNT];    /* NULL leaves the affinity alone */
    struct memory_choice memory[SIDE_COUNT];
    bool memory_given[SIDE_COUNT];
    bool staged;                /* even where UCX could reach the GPU */
    bool lists_gpus;            /* in the capabilities */
    enum encryption encryption; /* as --encrypt or --no-encrypt gives it */
    struct ucx_params params;
    bool moves_chunks;
    bool is_small;       /* the transfer has so little data that only its start takes time */
    bool has_many_hosts; /* so ssh asks no questions, and a host whose disk hangs is dropped */
    const struct profile *profile; /* the library to measure like, or NULL */
    bool error_handling_given;
    struct expectations expected;
};

#endif
