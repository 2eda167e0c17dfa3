#include "src/listen/service.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/process.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/channel.h"
#include "src/cluster/message.h"

/* A first start of CUDA can take many seconds. */
#define HOLDER_START_NS (120 * NS_PER_S)

/* The process that holds the memory runs until the listener kills it, or the listener dies. */
static _Noreturn void hold(const struct region *region, struct channel *channel)
{
    struct error err = {0};
    struct memory memory;
    struct gpu_handle handle = {0};
    void *data = NULL;
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (memory_open(&memory, region->memory, &err) == 0 &&
        memory_allocate(&memory, region->size, &data, &err) == 0 &&
        gpu_zero(memory.gpu, data, region->size, &err) == 0)
        gpu_export(memory.gpu, data, &handle, &err);
    char hex[2 * sizeof(handle.bytes) + 1];
    text_to_hex(hex, handle.bytes, sizeof(handle.bytes));
    channel_send(channel,
                 err.kind == ERROR_NONE ? MSG_ENCODE(MSG_REGION, .region.handle = hex)
                                        : msg_error_frame(&err),
                 NEVER, &err);
    for (;;)
        pause();
}

static int start_holder(struct region *region, struct error *err)
{
    struct channel channel;
    struct error lost = {0};
    struct message message;
    cJSON *frame = NULL;
    int fd = -1;
    region->holder = process_fork(&fd, err);
    if (region->holder < 0)
        return -1;
    channel_open(&channel, fd, CHANNEL_LIMIT);
    if (region->holder == 0)
        hold(region, &channel);
    channel_await(&channel, clock_ns() + HOLDER_START_NS, &frame, &lost);
    if (lost.kind == ERROR_INTERRUPTED)
        *err = lost;
    else if (msg_decode(&message, MSG_ERROR, frame, &(struct error){0}) == 0)
        error_set(err, ERROR_SYSTEM, "cannot allocate the region '%s': %s", region->name,
                  message.error.message);
    else if (msg_decode(&message, MSG_REGION, frame, &lost) != 0 ||
             !text_from_hex(region->handle.bytes, sizeof(region->handle.bytes),
                            message.region.handle))
        error_set(err, ERROR_SYSTEM,
                  "cannot allocate the region '%s': the process for it died or hung", region->name);
    cJSON_Delete(frame);
    channel_close(&channel);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Allocates all of it, full of zeros, so that a put cannot run out of memory later. */
static int region_open(struct region *region, struct error *err)
{
    const bool on_gpu = memory_is_gpu(region->memory);
    struct error lack = {0};
    if (!on_gpu && memory_probe(&memory_host, region->size, &lack) != 0)
        return fail(err, ERROR_SYSTEM, "the region '%s' needs %s, more memory than is available",
                    region->name, units_size(region->size).text);
    region->fd = memfd_create("ucxtool-region", MFD_CLOEXEC);
    if (region->fd < 0 || (!on_gpu && fallocate(region->fd, 0, 0, (off_t)region->size) != 0))
        return fail(err, ERROR_SYSTEM, "cannot allocate the region '%s': %m", region->name);
    return on_gpu ? start_holder(region, err) : 0;
}

static void region_close(struct region *region)
{
    if (region->fd > 0)
        close(region->fd);
    /* If the process has died, the listener may already have reaped it. */
    if (region->holder > 0 && waitpid(region->holder, NULL, WNOHANG) == 0)
        process_reap(region->holder, 0);
}

/* Copies the NAME of NAME=VALUE, and returns the value. */
static const char *split(const char *text, char name[static SERVICE_NAME_SIZE], size_t count,
                         const char *example, struct error *err)
{
    const char *equals = strchr(text, '=');
    if (equals == NULL || equals == text || equals[1] == '\0' || equals - text >= SERVICE_NAME_SIZE)
        error_set(err, ERROR_USAGE, "'%.300s' is not like %s", text, example);
    else if (count == SERVICE_MAX_NAMES)
        error_set(err, ERROR_USAGE, "it can be given up to %d times", SERVICE_MAX_NAMES);
    else
        snprintf(name, SERVICE_NAME_SIZE, "%.*s", (int)(equals - text), text);
    return equals == NULL || err->kind != ERROR_NONE ? NULL : equals + 1;
}

static int given_twice(const char *name, struct error *err)
{
    return fail(err, ERROR_USAGE, "the name '%s' is given twice", name);
}

int service_add_region(struct service *service, const char *text, struct error *err)
{
    struct region region = {0};
    char size[64];
    const char *value = split(text, region.name, service->region_count, "NAME=1G", err);
    if (value == NULL)
        return -1;
    const char *colon = strchrnul(value, ':');
    snprintf(size, sizeof(size), "%.*s", (int)(colon - value), value);
    if (units_parse_size(size, &region.size, err) != 0 ||
        (*colon == ':' && memory_parse(colon + 1, &region.memory, err) != 0))
        return -1;
    if (region.memory.type == MEMORY_CUDA_MANAGED)
        return fail(err, ERROR_USAGE, "processes cannot share managed memory; choose cuda or host");
    if (region.size == 0)
        return fail(err, ERROR_USAGE, "a region cannot be empty");
    if (service_region(service, region.name) != NULL)
        return given_twice(region.name, err);
    service->regions[service->region_count++] = region;
    return 0;
}

int service_add_handler(struct service *service, const char *text, struct error *err)
{
    struct handler_command handler = {0};
    handler.command = split(text, handler.name, service->handler_count, "NAME=COMMAND", err);
    if (handler.command == NULL)
        return -1;
    if (service_handler(service, handler.name) != NULL)
        return given_twice(handler.name, err);
    service->handlers[service->handler_count++] = handler;
    return 0;
}

const struct region *service_region(const struct service *service, const char *name)
{
    for (size_t i = 0; i < service->region_count; i++)
        if (strcmp(service->regions[i].name, name) == 0)
            return &service->regions[i];
    return NULL;
}

const struct handler_command *service_handler(const struct service *service, const char *name)
{
    for (size_t i = 0; i < service->handler_count; i++)
        if (strcmp(service->handlers[i].name, name) == 0)
            return &service->handlers[i];
    return NULL;
}

int service_open(struct service *service, struct error *err)
{
    if (service->directory != NULL) {
        service->directory_fd = open(service->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (service->directory_fd < 0)
            return fail(err, ERROR_SYSTEM, "cannot open the directory %s: %m%s", service->directory,
                        errno == ENOENT ? "; make it first" : "");
    }
    for (size_t i = 0; i < service->region_count; i++)
        if (region_open(&service->regions[i], err) != 0)
            return -1;
    return 0;
}

void service_close(struct service *service)
{
    if (service->directory_fd > 0)
        close(service->directory_fd);
    for (size_t i = 0; i < service->region_count; i++)
        region_close(&service->regions[i]);
}
