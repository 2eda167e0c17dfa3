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

#define DEFAULT_HANDLER_TIMEOUT (60 * NS_PER_S)

enum {
    SERVICE_MAX_NAMES = 256, /* of regions, and of handlers */
    SERVICE_NAME_SIZE = 256,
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
    int64_t handler_timeout;
    size_t region_count, handler_count;
    struct region regions[SERVICE_MAX_NAMES];
    struct handler_command handlers[SERVICE_MAX_NAMES];
};

/* These take NAME=SIZE[:MEM] and NAME=COMMAND. The second text must outlive the service. */
int service_add_region(struct service *service, const char *text, struct error *err);
int service_add_handler(struct service *service, const char *text, struct error *err);

/* NULL for an unknown name. */
const struct region *service_region(const struct service *service, const char *name);
const struct handler_command *service_handler(const struct service *service, const char *name);

/* Opens the directory, and allocates the regions, full of zeros. */
int service_open(struct service *service, struct error *err);
void service_close(struct service *service);

#endif
