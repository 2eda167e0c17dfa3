/* The processes that attend to a listener's clients, and the queue in which they measure. */
#ifndef SRC_SERVE_CLIENTS_H
#define SRC_SERVE_CLIENTS_H

#include <sys/types.h>

#include "src/peer/channel.h"
#include "src/serve/listener.h"

struct client {
    pid_t pid;
    int desk;        /* the socket to its process; -1 once that has closed */
    uint64_t ticket; /* its place in the queue; 0 when it wants no turn */
    bool measuring;
    int64_t kill_at; /* set while its process is stopped */
    char address[ADDRESS_TEXT_SIZE];
};

struct clients {
    const struct listener_options *options;
    int print_lock;
    uint64_t last_ticket;
    enum error_kind last_outcome;
    size_t count;
    struct client client[LISTENER_MAX_CLIENTS];
};

int clients_open(struct clients *clients, const struct listener_options *options,
                 struct error *err);

/* Asks every process to end, and waits for them. */
void clients_close(struct clients *clients);

/* Takes `channel` over if it succeeds. The new process first calls `drop_rest` with `context`. */
int clients_add(struct clients *clients, struct channel *channel, void (*drop_rest)(void *),
                void *context, struct error *err);

/* Reads a note from the process of client `index`. */
void clients_hear(struct clients *clients, size_t index);

/* Takes note of processes that have ended, stopped or gone on. It changes the clients' indexes. */
void clients_reap(struct clients *clients);

/* Kills processes that have been stopped for the timeout. Returns the next deadline. */
int64_t clients_expire(const struct clients *clients);

/* Prints the report that no attending process could. `address` is the client's, or NULL. */
void clients_publish_failure(const struct clients *clients, const char *address,
                             const struct error *failure);

#endif
