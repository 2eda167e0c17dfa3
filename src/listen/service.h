/* What a listener's owner has made available to transfers: a directory, regions and handlers. */
#ifndef SRC_LISTEN_SERVICE_H
#define SRC_LISTEN_SERVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/clock.h"
#include "lib/mem/memory.h"
#include "src/cluster/message.h"
#include "src/cluster/preauth.h"
#include "src/fs/job.h"

#define DEFAULT_HANDLER_TIMEOUT (60 * NS_PER_S)

enum {
    SERVICE_MAX_NAMES = 256, /* of regions, and of handlers */
    SERVICE_NAME_SIZE = 256,
    HEADER_LIMIT = 8000, /* in bytes, of a message to a handler */
};

/* Named memory that outlives a listener's clients. */
struct region {
    char name[SERVICE_NAME_SIZE];
    uint64_t size;
    struct memory_choice memory;
    int fd; /* the memory itself; for GPU memory, an empty file used only for locks */
    /* A GPU's runtime does not survive fork(2), so a process of its own holds that memory. */
    pid_t holder;
    struct gpu_handle handle;
};

struct handler_command {
    char name[SERVICE_NAME_SIZE];
    const char *command;
};

struct service {
    const char *directory; /* or NULL */
    int directory_fd;
    bool read_only;
    enum encryption encryption;
    bool is_login; /* ssh has started it, so the client may name any path of this user */
    /* The only job of `recv` or `stream --listen`, until a client takes it and closes the port. */
    struct job *awaited;
    struct preauth *port;
    int64_t handler_timeout;
    size_t region_count, handler_count;
    struct region regions[SERVICE_MAX_NAMES];
    struct handler_command handlers[SERVICE_MAX_NAMES];
};

/* These take NAME=SIZE[:MEM] and NAME=COMMAND. The second text must outlive the service. */
int service_add_region(struct service *service, const char *text, struct error *err);
int service_add_handler(struct service *service, const char *text, struct error *err);

/* Opens the directory, and allocates the regions, full of zeros. */
int service_open(struct service *service, struct error *err);
void service_close(struct service *service);

/* These give a job its role and what a client has named, or refuse. The first is for a send. */
int service_hold_directory(const struct service *service, struct job *job, struct error *err);
int service_hold_get(const struct service *service, struct job *job,
                     const struct msg_transfer *request, struct error *err);
int service_hold_handler(const struct service *service, struct job *job,
                         const struct msg_transfer *request, struct error *err);

/* `*no_such_region` tells whether it makes a new file whose name may have been a region's. */
int service_hold_put(const struct service *service, struct job *job,
                     const struct msg_transfer *request, bool *no_such_region, struct error *err);

/* Gives the job the directory that holds a source, and gives the source's name there. */
int service_hold_tree(const struct service *service, struct job *job, const char *given,
                      char name[static NAME_MAX + 1], struct error *err);

#endif
