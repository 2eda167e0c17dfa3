/*
 * Connects a coordinator to its members, all at once: by a fork, over TCP or through ssh. It also
 * receives those that come by themselves. All of it waits in the event loop, so the members that
 * are there already get their heartbeats.
 */
#ifndef SRC_CLUSTER_DIAL_H
#define SRC_CLUSTER_DIAL_H

#include "src/cluster/coordinator.h"

/* What a session or a group does at each step of meeting a member. */
struct meeting {
    enum msg_type hello; /* with which a member introduces itself */
    bool is_unattended;  /* ssh asks no questions, and a slow connection is not mentioned */
    void *context;
    /* Runs in a member that was forked. It exits when this returns. */
    void (*serve)(const struct coordinator *coordinator, size_t index, struct error *outcome);
    /* Sends the first frames to a member that is connected. */
    void (*greet)(void *context, size_t index, struct error *failure);
    /* Makes the member present or lost. Its node's reply is its hello. */
    void (*admit)(void *context, size_t index);
    /* Takes over a connection that the event loop has accepted. NULL if it accepts none. */
    void (*receive)(void *context, struct channel *proven);
};

/*
 * Dials each absent member in its own way, and returns when all are present or lost. Unless it has
 * members to reach over TCP, it may be given a deadline, and be called again after that.
 */
int dial_members(struct coordinator *coordinator, const struct meeting *meeting, int64_t deadline,
                 struct error *err);

/*
 * Connects to one port within `timeout`, and proves the key, for a process that has no event loop
 * yet. Fails as handshake_decode() does.
 */
int dial_tcp(struct channel *channel, const struct address *address, struct key *key,
             int64_t timeout, int64_t handshake_timeout, struct error *err);

#endif
