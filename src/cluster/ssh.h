/* Another host's ucxtool, started through ssh. The control connection is its stdin and stdout. */
#ifndef SRC_CLUSTER_SSH_H
#define SRC_CLUSTER_SSH_H

#include <sys/types.h>

#include "lib/clock.h"
#include "src/cluster/channel.h"
#include "src/cluster/interface.h"

#define SSH_PEER_COMMAND "--peer"

/* The first byte occurs only once in the greeting, so a failed match never has to backtrack. */
#define SSH_GREETING "\001ucxtool is ready\n"

/* For this long, the other end waits for its first frame. */
#define SSH_FIRST_FRAME_NS (600 * NS_PER_S)

enum {
    SSH_ENVIRONMENT_SIZE = 8192,
    /* Of the other end. A terminal mixes its stderr into its stdout, so its message is lost. */
    SSH_STATUS_HAS_TERMINAL = 98,
};

struct ssh_options {
    bool enabled;
    bool stays_here;                 /* the other end is started in the same way, but without ssh */
    const char *program, *directory; /* NULL for the defaults */
    char environment[SSH_ENVIRONMENT_SIZE]; /* one line for sh, which sets variables; or "" */
};

struct ssh {
    pid_t pid;  /* 0 if there is none */
    int errors; /* a file that gets its stderr */
    struct address address;
    const struct ssh_options *options;
    bool unattended;
    bool is_ready;       /* the other end has said so */
    bool may_be_merging; /* the other end, which must then not be killed */
    unsigned retries;
    int64_t started_at;      /* of the current try */
    size_t matched, skipped; /* bytes of the greeting, and of what a login printed before it */
    /* Set once the other end is ready. An unknown interface has an empty name. */
    struct interface own_interface, peer_interface;
};

/*
 * A login that has no session: it was begun early, so that it overlaps other work, or it was kept
 * when its session failed. It starts zeroed.
 */
struct spare_login {
    struct ssh ssh;
    struct channel channel;
};

/* Has the other end start with this variable. Returns false if there is no room for it. */
bool ssh_add_variable(struct ssh_options *options, const char *name, const char *value);

/* With `unattended`, which is for many hosts at once, ssh asks no questions. */
int ssh_start(struct ssh *ssh, struct channel *channel, const struct ssh_options *options,
              const struct address *address, bool unattended, struct error *err);

/* Moves the login to `ssh` and `channel`, unless there is none that is still of use. */
bool ssh_take_spare(struct spare_login *spare, struct ssh *ssh, struct channel *channel);

/* Moves the login the other way, once the other end has sent MSG_READY_AGAIN. */
void ssh_keep_spare(struct spare_login *spare, struct ssh *ssh, struct channel *channel);

/* Ends a login that has not been taken. */
void ssh_drop_spare(struct spare_login *spare);

/*
 * Never blocks. Returns 1 once the other end is ready, 0 until then, or -1. If a busy sshd has
 * dropped the login, it tries again, and the channel gets a new descriptor.
 */
int ssh_read_ready(struct ssh *ssh, struct channel *channel, int64_t timeout, struct error *err);

/* The time at which ssh_read_ready() gives up. */
int64_t ssh_deadline(const struct ssh *ssh, int64_t timeout);

/*
 * Close the channel before calling this. If `outcome` is a lost peer, ssh's messages are added to
 * it. Otherwise they go to stderr.
 */
void ssh_close(struct ssh *ssh, int64_t deadline, struct error *outcome);

/* Runs on the remote end. Returns the first frame, which is "serve" or "enlist", or NULL. */
cJSON *ssh_answer(struct channel *channel, struct error *err);

/* The same after a session that has failed, for a client that may want another. */
cJSON *ssh_answer_again(struct channel *channel, struct error *err);

#endif
