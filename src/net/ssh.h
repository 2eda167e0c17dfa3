/* Another host's ucxtool, started through ssh. The control connection is its stdin and stdout. */
#ifndef SRC_NET_SSH_H
#define SRC_NET_SSH_H

#include <sys/types.h>

#include "src/net/address.h"
#include "src/net/channel.h"

#define SSH_PEER_COMMAND "--peer"

enum {
    SSH_ENVIRONMENT_SIZE = 8192
};

struct ssh_options {
    bool enabled;
    bool stays_here;                 /* the other end is started in the same way, but without ssh */
    const char *program, *directory; /* NULL for the defaults */
    char environment[SSH_ENVIRONMENT_SIZE]; /* quoted words of NAME=VALUE, each after a space */
};

struct ssh {
    pid_t pid;  /* 0 if there is none */
    int errors; /* a file that gets its stderr */
    char host[256];
    size_t matched, skipped; /* bytes of the greeting, and of what a login printed before it */
    /* Set once the other end is ready. An unknown interface has an empty name. */
    struct interface own_interface, peer_interface;
    struct address peer_address;
    const char *needs; /* a feature that the other end must have, or NULL */
};

/* With `unattended`, ssh asks no questions. */
int ssh_start(struct ssh *ssh, struct channel *channel, const struct ssh_options *options,
              const struct address *address, bool unattended, struct error *err);

/* Never blocks. Returns 1 once the other end is ready, 0 until then, or -1. */
int ssh_read_ready(struct ssh *ssh, struct channel *channel, int64_t deadline, struct error *err);

/*
 * Close the channel before calling this. If `outcome` is a lost peer, ssh's messages are added to
 * it. Otherwise they go to stderr.
 */
void ssh_close(struct ssh *ssh, int64_t deadline, struct error *outcome);

/* Runs on the remote end. Returns the first frame, which is "serve" or "enlist", or NULL. */
cJSON *ssh_answer(struct channel *channel, struct error *err);

#endif
