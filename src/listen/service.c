#include "src/listen/service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "src/base/units.h"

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
