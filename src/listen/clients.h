/* The supervisors that serve a listener's clients, and the queue in which they measure. */
#ifndef SRC_LISTEN_CLIENTS_H
#define SRC_LISTEN_CLIENTS_H

#include <sys/types.h>

#include "src/cluster/channel.h"
#include "src/cluster/turns.h"
#include "src/listen/listener.h"
#include "src/listen/listener_output.h"

struct client {
    pid_t pid;
    struct channel channel; /* to its process */
    uint64_t ticket;        /* its place in the queue; 0 when it wants no turn */
    /* Clients with the same token take turns among themselves, so they are admitted together. */
    char turn_token[TURN_TOKEN_SIZE];
    bool measuring;
    bool is_committing; /* its process may be renaming files, and is never killed */
    bool has_reported;
    int64_t kill_at; /* set while its process is stopped, or has been asked to end */
    char address[ADDRESS_TEXT_SIZE];
};

struct clients {
    const struct listener_options *options;
    struct listener_output output;
    uint64_t last_ticket;
    enum error_kind last_outcome;
    bool has_served, is_stopping;
    size_t count;
    struct client client[LISTENER_MAX_CLIENTS];
};

/* Asks every process to end. clients_expire() kills those that take long. */
void clients_stop(struct clients *clients);

/* Forks a supervisor, which takes the connection over and closes its own copy of `preauth`. */
int clients_add(struct clients *clients, struct channel *proven, struct preauth *preauth,
                struct error *err);

/* Reads what has come from the process of client `index`. */
void clients_read(struct clients *clients, size_t index);

/* Takes note of processes that have ended, stopped or gone on. It changes the clients' indexes. */
void clients_reap(struct clients *clients);

/* Kills processes whose time is up. Returns the next deadline. */
int64_t clients_expire(struct clients *clients);

/* Prints the report that no supervisor could. `address` is the client's, or NULL. */
void clients_publish_failure(struct clients *clients, const char *address,
                             const struct error *failure);

#endif
