#include "src/listen/service.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/channel.h"
#include "src/cluster/message.h"
#include "src/fs/walk.h"
#include "src/transfer/receiver.h"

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

static const struct region *find_region(const struct service *service, const char *name)
{
    for (size_t i = 0; i < service->region_count; i++)
        if (strcmp(service->regions[i].name, name) == 0)
            return &service->regions[i];
    return NULL;
}

static const struct handler_command *find_handler(const struct service *service, const char *name)
{
    for (size_t i = 0; i < service->handler_count; i++)
        if (strcmp(service->handlers[i].name, name) == 0)
            return &service->handlers[i];
    return NULL;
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
    if (find_region(service, region.name) != NULL)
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
    if (find_handler(service, handler.name) != NULL)
        return given_twice(handler.name, err);
    service->handlers[service->handler_count++] = handler;
    return 0;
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

static int check_length(const char *noun, const char *given, size_t most, struct error *err)
{
    if (given != NULL && strlen(given) <= most)
        return 0;
    return fail(err, ERROR_REFUSED, "the %s is not valid, or has more than %zu bytes", noun, most);
}

static int check_writable(const struct service *service, struct error *err)
{
    return service->read_only ? fail(err, ERROR_REFUSED, "the listener's directory is --read-only")
                              : 0;
}

int service_hold_directory(const struct service *service, struct job *job, struct error *err)
{
    if (service->directory == NULL)
        return fail(err, ERROR_REFUSED,
                    "the listener takes no files; start it with --dir DIR, or run 'ucxtool recv'");
    job->role = ROLE_UNPACK;
    if (check_writable(service, err) != 0)
        return -1;
    return job_hold(job, JOB_TARGET, dup(service->directory_fd), service->directory, err);
}

int service_hold_tree(const struct service *service, struct job *job, const char *given,
                      char name[static NAME_MAX + 1], struct error *err)
{
    char path[PATH_MAX];
    struct stat status;
    if (service->directory == NULL)
        return fail(err, ERROR_REFUSED, "the listener has no files; start it with --dir DIR");
    if (check_length("name", given, sizeof(path) - 1, err) != 0)
        return -1;
    snprintf(path, sizeof(path), "%s", given);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    const int parent = safe_path_open_parent(service->directory_fd, path, name, err);
    if (parent < 0 || job_hold(job, JOB_SOURCE, parent, path, err) != 0)
        return -1;
    if (fstatat(job->fd[JOB_SOURCE], name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return fail(err, ERROR_REFUSED, "cannot open '%.600s': %m", path);
    if (strcmp(path, given) != 0 && !S_ISDIR(status.st_mode))
        return fail(err, ERROR_REFUSED, "'%.600s' is %s", path,
                    S_ISLNK(status.st_mode) ? "a symlink, and symlinks are not followed"
                                            : "not a directory");
    return 0;
}

static int no_such_name(const struct service *service, const char *path, struct error *err)
{
    error_set(err, ERROR_REFUSED, "there is no region '%.300s', and the listener has no --dir",
              path);
    for (size_t i = 0; i < service->region_count; i++)
        error_append(err, "%s%s", i == 0 ? "; its regions: " : ", ", service->regions[i].name);
    return -1;
}

/* Returns the descriptor, or -1. */
static int open_served_file(struct job *job, const struct service *service, const char *path,
                            int flags, struct error *err)
{
    if (service->directory == NULL)
        return no_such_name(service, path, err);
    if (flags != O_RDONLY && check_writable(service, err) != 0)
        return -1;
    if (receiver_hold_parent(job, service->directory_fd, path, job->target_name, err) != 0)
        return -1;
    return safe_path_open_file(job->fd[JOB_TARGET], job->target_name, flags, path, err);
}

/* Gives the job the region or file that is read or written in place, and gives its size. */
static int hold_in_place(struct job *job, const struct service *service, const char *path,
                         int flags, uint64_t *size, struct error *err)
{
    const bool reads = flags == O_RDONLY;
    const enum job_file file = reads ? JOB_INPUT : JOB_OUTPUT;
    const struct region *region = find_region(service, path);
    struct stat status = {0};
    job->role = reads ? ROLE_READ_RANGE : ROLE_WRITE_RANGE;
    job->in_region = job->fixes_memory = region != NULL;
    if (region != NULL) {
        job->memory = region->memory;
        job->region = region->handle;
        job->region_size = region->size;
    }
    const int fd = region != NULL ? fd_reopen(region->fd, O_RDWR)
                                  : open_served_file(job, service, path, flags, err);
    if (err->kind != ERROR_NONE)
        return -1;
    snprintf(reads ? job->input_label : job->output_label, JOB_LABEL_SIZE, "the %s '%.400s'",
             region != NULL ? "region" : "file", path);
    if (job_hold(job, file, fd, path, err) != 0)
        return -1;
    fstat(job->fd[file], &status);
    if (!fd_has_true_size(job->fd[file], &status))
        return fail(err, ERROR_REFUSED, "'%.600s' is made up as it is read, so it has no ranges",
                    path);
    *size = region != NULL ? region->size : (uint64_t)status.st_size;
    return 0;
}

/* If `length` is UNKNOWN_SIZE, only the offset is checked against the size. */
static int check_range(const char *label, uint64_t offset, uint64_t length, uint64_t size,
                       struct error *err)
{
    if (offset > size)
        return fail(err, ERROR_REFUSED,
                    "out of range: the offset is %" PRIu64 ", and %s has %" PRIu64 " bytes", offset,
                    label, size);
    if (length != UNKNOWN_SIZE && length > size - offset)
        return fail(err, ERROR_REFUSED,
                    "out of range: %" PRIu64 " bytes from the offset %" PRIu64
                    " go past the end of %s, which has %" PRIu64 " bytes",
                    length, offset, label, size);
    return 0;
}

int service_hold_get(const struct service *service, struct job *job,
                     const struct msg_transfer *request, struct error *err)
{
    uint64_t size = 0;
    job->offset = request->offset;
    if (check_length("name", request->name, PATH_MAX - 1, err) != 0 ||
        hold_in_place(job, service, request->name, O_RDONLY, &size, err) != 0 ||
        check_range(job->input_label, job->offset, job->size, size, err) != 0)
        return -1;
    const bool to_end = job->size == UNKNOWN_SIZE;
    if (to_end)
        job->size = size - job->offset;
    job->limit = to_end && !job->in_region ? UNKNOWN_SIZE : job->offset + job->size;
    return 0;
}

static bool is_absent(const struct service *service, const char *path)
{
    struct error ignored = {0};
    char name[NAME_MAX + 1];
    const int parent = safe_path_open_parent(service->directory_fd, path, name, &ignored);
    if (parent < 0)
        return false;
    const int found = safe_path_check_file(parent, name, path, &ignored);
    close(parent);
    return found == 0;
}

static int hold_to_replace(struct job *job, const struct service *service, const char *path,
                           struct error *err)
{
    job->role = ROLE_UNPACK;
    if (check_writable(service, err) != 0 ||
        receiver_hold_parent(job, service->directory_fd, path, job->target_name, err) != 0)
        return -1;
    return safe_path_check_file(job->fd[JOB_TARGET], job->target_name, path, err) < 0 ? -1 : 0;
}

int service_hold_put(const struct service *service, struct job *job,
                     const struct msg_transfer *request, bool *no_such_region, struct error *err)
{
    const char *path = request->name;
    uint64_t size = 0;
    job->offset = request->offset;
    if (check_length("name", path, PATH_MAX - 1, err) != 0)
        return -1;
    const bool is_file = find_region(service, path) == NULL && service->directory != NULL;
    const bool is_new = is_file && job->offset == 0 && is_absent(service, path);
    *no_such_region = is_new && service->region_count > 0 && strpbrk(path, "./") == NULL;
    if (is_new || (is_file && !request->has_offset))
        return hold_to_replace(job, service, path, err);
    if (hold_in_place(job, service, path, O_WRONLY, &size, err) != 0)
        return -1;
    /* A file may grow, but a write must not leave a hole. */
    job->limit = job->in_region ? size : INT64_MAX;
    return check_range(job->output_label, job->offset, job->in_region ? job->size : UNKNOWN_SIZE,
                       size, err);
}

/* The command gets the listener's environment, not a runner's, which a client can influence. */
static int write_handler(struct job *job, const char *command, const char *header,
                         struct error *err)
{
    if (job_hold_scratch(job, JOB_HANDLER, err) != 0)
        return -1;
    FILE *file = fd_reopen_stream(job->fd[JOB_HANDLER], "w");
    if (file != NULL) {
        fprintf(file, "%s%cUCXTOOL_HEADER=%s%c", command, '\0', header, '\0');
        for (char *const *variable = environ; *variable != NULL; variable++)
            if (!text_starts(*variable, "UCXTOOL_HEADER=") &&
                !text_starts(*variable, "UCXTOOL_KEY="))
                fprintf(file, "%s%c", *variable, '\0');
    }
    return file == NULL || fclose(file) != 0
               ? fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m")
               : 0;
}

int service_hold_handler(const struct service *service, struct job *job,
                         const struct msg_transfer *request, struct error *err)
{
    if (check_length("name", request->name, sizeof(job->input_label) - 1, err) != 0 ||
        check_length("header", request->header, HEADER_LIMIT, err) != 0)
        return -1;
    const struct handler_command *handler = find_handler(service, request->name);
    snprintf(job->input_label, sizeof(job->input_label), "%s", request->name);
    job->role = handler == NULL ? ROLE_ECHO : ROLE_HANDLE;
    job->handler_timeout = service->handler_timeout;
    if (handler != NULL)
        return write_handler(job, handler->command, request->header, err);
    if (strcmp(request->name, "echo") == 0)
        return 0;
    error_set(err, ERROR_REFUSED, "there is no handler '%s'; the listener has: echo",
              request->name);
    for (size_t i = 0; i < service->handler_count; i++)
        error_append(err, ", %s", service->handlers[i].name);
    return -1;
}
